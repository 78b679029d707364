// Package webhooks keeps the jobs of multi-cluster queues from running on the management cluster.
//
// The handlers read the few fields that they need from raw JSON and answer with patches of just
// those, so a field that this build does not know is never touched. A mutating handler also does
// the refusing for its kind, since each further webhook would cost every job another call.
//
// The chart registers them to fail closed for every queue. The exemptions controller then narrows
// them to the queues that may be multi-cluster, so that local ones do not depend on this service.
package webhooks
