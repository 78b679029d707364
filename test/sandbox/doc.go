// Package sandbox runs a fleet of real Kubernetes control planes on loopback, without root or a
// container engine. The demo, the test suites and the benchmark all stand on it.
//
// Each cluster is a kube-apiserver with stock Kueue, and all share one etcd. The rest is optional
// and can be started later, because every process costs start-up time. Only the kubelets are
// simulated, by KWOK.
//
// The dispatcher runs as its own process, with the identities and webhooks that the chart renders,
// and reaches each worker through a Relay that a test can cut or stall.
package sandbox
