// Package placement decides which workers should hold an offer of each waiting job.
//
// One planner owns the backlog and the ledger of promised room, because a reconcile per job could
// neither keep order nor avoid promising the same room twice. It does no I/O. Its core, state, is a
// deterministic function of the events and times that it is given, and Planner adds the lock, the
// clock and the goroutine.
//
// What it knows of a worker is an estimate that follows Kueue's quota rules (quota.go, fit.go,
// preempt.go), and the worker has the last word (review.go, probe.go). Equal jobs wait in classes
// (backlog.go), and a pass (pass.go) looks only at the heads of those, so that its cost follows the
// variety of the backlog and not its length.
package placement
