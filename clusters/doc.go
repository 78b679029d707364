// Package clusters keeps one connection per worker: its credentials, its health, and mirrors
// of its Workloads, its queues and our copies of jobs.
//
// Every Workload on a worker is mirrored, not only ours, trimmed to its resource requests. A
// queue's status lags by a second, which is enough to preempt beside free room; the sum over
// its Workloads does not lag, and it tells who could be preempted and who did preempt.
//
// Nothing here waits on a worker for the caller. Writes go through the worker's own lane, and
// an Observer hears of every change.
package clusters
