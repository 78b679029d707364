// Package adoption lets a Deployment or StatefulSet that is serving be given its first queue name.
//
// Kueue refuses that update, so two of its webhooks are narrowed to skip it (kueue.go) and ours
// makes their other checks (validate.go). Kueue then stamps the Pod template, which starts a
// rollout. Where that rollout would stop old Pods before new ones have quota, it is held by
// another update strategy (hold.go) until they have (release.go). The new Pods of a Recreate
// Deployment are also gated until the old ones are gone (pods.go).
//
// The hold waits for the quota of the real Pods. A placeholder Workload would have to give its
// quota up first, and a job that had queued behind it would take it from the service.
package adoption
