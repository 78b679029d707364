// Package clusterapi gives each selected Cluster API Cluster a MultiKueueCluster.
//
// What it makes is an ordinary MultiKueueCluster with a kubeconfig Secret, so nothing else knows
// of Cluster API. The admin kubeconfig stays in this package: it is read when a token is due, and
// neither cached nor copied.
//
// There is no finalizer on the Cluster. Cluster API tears the machines down whatever finalizers
// there are, so one would buy the jobs no time, and would block deletions while we are down.
package clusterapi
