package decision_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// row is a situation, told as changes to a new job that has quota, and the whole plan for it.
// A step may leave out the end of its message.
type row struct {
	name  string
	given []given
	want  []string
}

func when(changes ...given) []given { return changes }
func then(steps ...string) []string { return steps }

func check(t *testing.T, base func() *situation, rows []row) {
	t.Helper()
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			s := base().with(r.given...)
			before := must(json.Marshal([]any{s.Jobs, s.Workloads, s.Holdings}))
			if got := describe(decision.Decide(&s.Snapshot, s.now)); !slices.EqualFunc(got, r.want, strings.HasPrefix) {
				t.Errorf("\n got %q\nwant %q", got, r.want)
			}
			if after := must(json.Marshal([]any{s.Jobs, s.Workloads, s.Holdings})); !slices.Equal(before, after) {
				t.Error("Decide changed objects that it shares with the caches")
			}
		})
	}
}

func TestPlacing(t *testing.T) {
	check(t, aJob, []row{
		{"without quota nothing is offered", when(noQuota, nominated("a")), nil},
		{"before the planner answers, offers stay", when(offered("a")), nil},
		{"the offer and the record are made at once", when(tracked, nominated("a")), then("record Assigned a", "create offer on a")},
		{"the record keeps out of the way of Kueue's first writes", when(nominated("a")), then("create offer on a")},
		{"a job that may not move is not recorded before it is admitted", when(tracked, neverMoves, nominated("a")), then("create offer on a")},
		{"an old offer goes before a new one is made", when(neverMoves, offered("a"), nominated("b")), then("withdraw offer on a")},
		{"a call that is under way holds a new offer back", when(neverMoves, busy("a"), nominated("b")), nil},
		{"a silent worker holds nothing back", when(neverMoves, offered("a"), down("a"), nominated("b")), then("create offer on b")},
		{"an admission is recorded first", when(admittedOn("a")), then("record Assigned a")},
		{"and then the worker is named", when(admittedOn("a"), recorded("a", api.Assigned)), then(`check Ready: The workload was admitted on "a"`)},
		{"of two admissions the recorded one wins", when(admittedOn("a"), admittedOn("b"), recorded("b", api.Assigned)), then(`check Ready: The workload was admitted on "b"`)},
		{"an admission waits while its withdrawal may be under way", when(admittedOn("a"), busy("a"), nominated("b")), nil},
		{"a draining worker cannot win", when(admittedOn("a"), draining("a")), nil},
		{"a job that has run and may not move ignores other workers", when(neverMoves, recorded("a", api.Stopped), admittedOn("b")), nil},
		{"it is free if it never started", when(neverMoves, recorded("a", api.NeverStarted), admittedOn("b")), then("record Assigned b")},
		{"a wait is explained in its turn", when(waiting, func(s *situation) { s.MayExplain = true }), then("check Pending: Waiting for a worker: no room", "event WaitingForWorker")},
		{"and not before", when(waiting), nil},
		{"a job that would run locally is rejected", when(func(s *situation) { s.Jobs[0].Spec = []byte(stoppedCopy) }, offered("a")),
			then("check Rejected: The Job does not have spec.managedBy", "event RejectedByDispatcher", "delete offer on a")},
	})
}

func TestRunning(t *testing.T) {
	check(t, aJob, []row{
		{"the copy goes to the named worker", when(assignedTo("a")), then("create train on a")},
		{"the losers' offers go", when(assignedTo("a"), admittedOn("b")), then("delete offer on b", "create train on a")},
		{"a copy elsewhere goes first", when(assignedTo("a"), copyOn("b", running)), then("withdraw train on b")},
		{"nothing is created twice", when(assignedTo("a"), busy("a")), nil},
		{"the status is mirrored", when(assignedTo("a"), copyOn("a", running)), then("show train running")},
		{"once", when(runningOn("a")), nil},
		{"but not to a job that Kueue has yet to resume", when(assignedTo("a"), copyOn("a", running), func(s *situation) { s.Jobs[0].Spec = []byte(suspendedJob) }), nil},
		{"a started copy that is on no record is taken over", when(admittedOn("a"), copyOn("a", running), nominated("b")), then("record Assigned a")},
		{"a namesake's copy goes, and its result stays out", when(assignedTo("a"), copyOn("a", succeeded), func(s *situation) {
			s.Holdings["a"].Jobs[0].Annotations[api.MainJobUIDAnnotation] = "earlier"
		}), then("delete train on a", "verify on a")},
		{"a deleted job's copies go", when(runningOn("a"), func(s *situation) { s.Jobs = nil }), then("delete train on a", "delete offer on a")},
	})
}

func TestLeaving(t *testing.T) {
	preempted := offerIs("a", kueue.WorkloadEvicted, kueue.WorkloadEvictedByPreemption)
	unstarted := refusedBy("a", decision.Refusal{Message: "forbidden", Unstarted: true})
	check(t, func() *situation { return aJob().with(runningOn("a")) }, []row{
		{"a preemption is recorded before its evidence goes", when(preempted), then("record PreemptedOnWorker")},
		{"and then the job is requeued", when(preempted, preemptionRecorded("a")), then("check Retry: Preempted", "event PreemptedOnWorker")},
		{"out of sync is no result", when(offerIs("a", kueue.WorkloadFinished, kueue.WorkloadFinishedReasonOutOfSync)),
			then("pass over a", "check Retry: a: its copy of the job no longer matches", "event RequeuedFromWorker")},
		{"nor is an owner that the worker has not seen", when(offerIs("a", kueue.WorkloadFinished, "OwnerNotFound")),
			then("check Retry: a finished the Workload's copy without a result", "event RequeuedFromWorker")},
		{"a missing copy is looked for", when(noCopyOn("a")), then("verify on a")},
		{"before it is called missing", when(noCopyOn("a"), verified("a")), then("check Retry: The job's copy on a was removed", "event RequeuedFromWorker")},
		{"a copy that was suspended for want of its offer is no refusal", when(verified("a"), on("a", func(_ *situation, h *decision.Holding) {
			h.Offers, h.Jobs[0].Spec = nil, []byte(stoppedCopy)
		})), then("check Retry: The Workload's copy on a was removed", "event RequeuedFromWorker")},
		{"a job that owns its Workload in a version that is not served is not missing", when(noCopyOn("a"), unserved("a")),
			then("record WorkerUnreachable a", "event WorkerUnreachable")},
		{"one whose CRD is gone is, with nothing to read", when(nothingOn("a"), unserved("a")),
			then("check Retry: The Workload's copy on a was removed", "event RequeuedFromWorker")},
		{"a drain waits for its turn", when(draining("a")), nil},
		{"and then requeues", when(draining("a"), func(s *situation) { s.MayDrain = true }), then("check Retry: a is being drained", "event RequeuedFromWorker")},
		{"but not a job that may not move", when(neverMoves, draining("a"), func(s *situation) { s.MayDrain = true }), nil},
		{"after an eviction the copy goes before the offer", when(evicted), then("withdraw train on a")},
		{"no other worker gets it meanwhile", when(preempted, evicted, requeued, nominated("b")), then("withdraw train on a")},
		{"a job that has quota again before its copy has gone runs on", when(evicted, requeued, nominated("b")), then("record Assigned a")},
		{"an empty cache does not free the worker", when(evicted, nothingOn("a")), then("verify on a")},
		{"a read over the wire does", when(evicted, nothingOn("a"), verified("a")), then("record Stopped a")},
		{"then the job looks idle, which frees its quota", when(evicted, nothingOn("a"), recorded("a", api.Stopped)), then("show train idle")},
		{"a refused job never started", when(evicted, nothingOn("a"), verified("a"), unstarted), then("record NeverStarted a")},
		{"unless its copy started after all", when(evicted, unstarted), then("pass over a")},
	})
}

func TestLostWorkers(t *testing.T) {
	overdue := func(s *situation) { s.with(recorded("a", api.Unreachable), after(lostTimeout+time.Second)) }
	check(t, func() *situation { return aJob().with(runningOn("a"), down("a")) }, []row{
		{"a worker that is being tried is not lost", when(func(s *situation) { s.Workers["a"] = decision.Worker{} }), nil},
		{"the clock starts on the Workload", nil, then("record WorkerUnreachable a", "event WorkerUnreachable")},
		{"nothing happens until the timeout", when(recorded("a", api.Unreachable), after(lostTimeout)), nil},
		{"then the job is requeued", when(overdue), then("check Retry: a could not be reached for 15m0s", "event RequeuedFromWorker")},
		{"and the worker is given up", when(overdue, evicted), then("show train idle", "record WorkerLost a")},
		{"an eviction does not shorten the wait", when(recorded("a", api.Unreachable), evicted, requeued, nominated("b")), then("show train idle")},
		{"other workers' offers go meanwhile", when(recorded("a", api.Unreachable), evicted, admittedOn("b")), then("show train idle", "delete offer on b")},
		{"a job that may not move waits for ever", when(neverMoves, overdue), nil},
		{"with nowhere to go nothing is evicted", when(overdue, down("b")), nil},
		{"nor for a worker that has only just returned", when(overdue, up("b")), nil},
		{"a return in time stops the clock", when(recorded("a", api.Unreachable), up("a")), then("record Assigned a")},
		{"also of a job that is leaving", when(recorded("a", api.Unreachable), evicted, up("a")), then("record Resumed a")},
		{"a return after the move removes the stale copy", when(up("a"), runningOn("b")), then("withdraw train on a")},
		{"a result that returns before the second start counts", when(up("a"), copyOn("a", succeeded), assignedTo("b")), then("show train succeeded")},
	})
}

func TestResults(t *testing.T) {
	concluded := offerIs("a", kueue.WorkloadFinished, kueue.WorkloadFinishedReasonSucceeded)
	done := func(s *situation) { s.with(copyOn("a", succeeded), concluded, shows(succeeded), finished) }
	disabled := func(s *situation) {
		s.with(noCopyOn("a"))
		s.Kind, s.Jobs, s.Disabled = nil, nil, "not enabled"
	}
	leaving := func(s *situation) { s.Workers["a"] = decision.Worker{Reachable: true, Draining: true, Leaving: true} }
	check(t, func() *situation { return aJob().with(runningOn("a")) }, []row{
		{"a success is fetched", when(copyOn("a", succeeded)), then("show train succeeded")},
		{"a failure is fetched", when(copyOn("a", failed)), then("show train failed")},
		{"also after an eviction", when(copyOn("a", succeeded), evicted), then("show train succeeded")},
		{"also from a worker that has gone since", when(copyOn("a", succeeded), down("a")), then("show train succeeded")},
		{"the worker's Workload may tell it first", when(concluded), then("verify on a")},
		{"or alone, if the copy is gone", when(concluded, noCopyOn("a"), verified("a")), then("record Finished")},
		{"an ended copy is kept", when(done, after(retention-time.Second)), nil},
		{"until the retention time is over", when(done, after(retention)), then("delete train on a", "delete offer on a")},
		{"a stale copy is not", when(done, copyOn("b", running)), then("delete train on b")},
		{"the Workload of a kind that was disabled since is kept as long", when(done, disabled, after(retention-time.Second)), nil},
		{"and no longer", when(done, disabled, after(retention)), then("delete offer on a")},
		{"nor does it keep its worker from leaving", when(done, disabled, leaving), then("delete offer on a")},
	})
}

func TestPodGroups(t *testing.T) {
	killed := func(s *situation) { s.Holdings["a"].Jobs[0].Status = []byte(killedPod) }
	check(t, aPodGroup, []row{
		{"every Pod is copied", when(assignedTo("a")), then("create train-0 on a", "create train-1 on a")},
		{"a Pod that has ended is not", when(assignedTo("a"), func(s *situation) { s.Jobs[0].Status = statusOf(s.Kind, succeeded) }), then("create train-1 on a")},
		{"a failure that an eviction caused is no result", when(runningOn("a"), killed), then("verify on a")},
		{"a group that has ended waits for Kueue to say so", when(runningOn("a"), copyOn("a", succeeded), shows(succeeded),
			offerIs("a", kueue.WorkloadFinished, kueue.WorkloadFinishedReasonSucceeded)), nil},
	})
}

func TestRecheck(t *testing.T) {
	s := aJob().with(runningOn("a"), down("a"), recorded("a", api.Unreachable))
	if got, want := decision.Decide(&s.Snapshot, s.now).Recheck, s.now.Add(lostTimeout+time.Second); !got.Equal(want) {
		t.Errorf("the unit is looked at again at %v, want %v", got, want)
	}
}
