package decision_test

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// situation is a snapshot that a table builds up. It has the workers a and b.
type situation struct {
	decision.Snapshot
	wl  *kueue.Workload
	now time.Time
}

type given = func(*situation)

func aJob() *situation      { return newSituation(batchJob, unitName) }
func aPodGroup() *situation { return newSituation(adapters.Pod, "train-0", "train-1") }

func newSituation(kind *adapters.Kind, names ...string) *situation {
	s := &situation{now: epoch.Add(time.Hour), Snapshot: decision.Snapshot{
		Settings: settings(epoch), Key: keyOf(kind), Kind: kind, Pool: []string{"a", "b"},
		Workers:  map[string]decision.Worker{"a": {Reachable: true}, "b": {Reachable: true}},
		Holdings: map[string]decision.Holding{},
	}}
	for _, name := range names {
		s.Jobs = append(s.Jobs, newJob(kind, name, types.UID(name)))
	}
	s.wl = newWorkload(unitName, "workload", s.now, s.Jobs...)
	return s.with(requeued)
}

func (s *situation) with(changes ...given) *situation {
	for _, change := range changes {
		change(s)
	}
	s.Workloads = []decision.Workload{{Workload: s.wl, Check: *checkOf(s.wl)}}
	return s
}

func after(d time.Duration) given { return func(s *situation) { s.now = s.now.Add(d) } }

func neverMoves(s *situation) { s.Jobs[0].Annotations[api.MoveAnnotation] = api.MoveNever }
func noQuota(s *situation)    { unset(s.wl, kueue.WorkloadQuotaReserved) }
func evicted(s *situation)    { evict(s.wl, s.now) }

func tracked(s *situation) { set(s.wl, kueue.WorkloadPodsReady, "WaitForStart", s.now) }

func finished(s *situation) {
	set(s.wl, kueue.WorkloadFinished, kueue.WorkloadFinishedReasonSucceeded, s.now)
}

func requeued(s *situation) {
	unset(s.wl, kueue.WorkloadEvicted)
	set(s.wl, kueue.WorkloadQuotaReserved, "QuotaReserved", s.now)
}

func shows(p phase) given {
	return func(s *situation) {
		for _, job := range s.Jobs {
			job.Status = statusOf(s.Kind, p)
		}
	}
}

func nominated(worker string) given {
	return func(s *situation) { s.Nomination = placement.Nomination{Planned: true, Workers: []string{worker}} }
}

func waiting(s *situation) {
	s.Nomination, s.Explanation = placement.Nomination{Planned: true, Waiting: "NoRoom"}, "no room"
}

func recorded(worker string, state api.PlacementState) given {
	return func(s *situation) {
		record(s.wl, api.Placement{Worker: worker, State: state, Since: s.now}.Condition())
		if state == api.Assigned {
			s.wl.Status.NominatedClusterNames = []string{worker}
		}
	}
}

func preemptionRecorded(worker string) given {
	return func(s *situation) {
		set(s.wl, api.PreemptedCondition, s.Holdings[worker].Preemptions[unitName].Message, s.now)
	}
}

func assignedTo(worker string) given {
	return func(s *situation) {
		s.with(admittedOn(worker), recorded(worker, api.Assigned))
		s.wl.Status.ClusterName, s.wl.Status.NominatedClusterNames = &worker, nil
		checkOf(s.wl).State, checkOf(s.wl).Message = kueue.CheckStateReady, `The workload was admitted on "`+worker+`"`
		if s.Kind == batchJob {
			s.Jobs[0].Spec = []byte(resumedJob)
		}
	}
}

func runningOn(worker string) given {
	return func(s *situation) { s.with(assignedTo(worker), copyOn(worker, running), shows(running)) }
}

func down(worker string) given {
	return func(s *situation) { s.Workers[worker] = decision.Worker{Down: true} }
}

func up(worker string) given {
	return func(s *situation) { s.Workers[worker] = decision.Worker{Reachable: true, ActiveSince: s.now} }
}

func unserved(worker string) given {
	return func(s *situation) {
		s.Workers[worker] = decision.Worker{Reachable: true, Missing: []string{s.Kind.Framework}}
	}
}

func draining(worker string) given {
	return func(s *situation) {
		s.Workers[worker] = decision.Worker{Reachable: true, Cordoned: true, Draining: true}
	}
}

func on(worker string, edit func(*situation, *decision.Holding)) given {
	return func(s *situation) {
		h := s.Holdings[worker]
		edit(s, &h)
		h.Preemptions = preemptions(h.Offers)
		s.Holdings[worker] = h
	}
}

func offered(worker string) given {
	return on(worker, func(s *situation, h *decision.Holding) {
		h.Offers = []*kueue.Workload{{ObjectMeta: adapters.CopyWorkload(s.wl, nil, origin).ObjectMeta}}
		h.Offers[0].UID = "offer"
	})
}

func offerIs(worker, condition, reason string) given {
	return on(worker, func(s *situation, h *decision.Holding) { set(h.Offers[0], condition, reason, s.now) })
}

func admittedOn(worker string) given {
	return func(s *situation) { s.with(offered(worker), offerIs(worker, kueue.WorkloadAdmitted, "Admitted")) }
}

func copyOn(worker string, p phase) given {
	return on(worker, func(s *situation, h *decision.Holding) {
		h.Jobs = nil
		for _, job := range s.Jobs {
			c := s.Kind.Copy(job, s.wl, origin)
			c.Spec, c.Status = []byte(startedCopy), statusOf(s.Kind, p)
			h.Jobs = append(h.Jobs, c)
			for _, offer := range h.Offers {
				own(offer, c)
			}
		}
	})
}

func noCopyOn(worker string) given {
	return on(worker, func(_ *situation, h *decision.Holding) { h.Jobs = nil })
}

func nothingOn(worker string) given { return func(s *situation) { delete(s.Holdings, worker) } }

func busy(worker string) given {
	return on(worker, func(_ *situation, h *decision.Holding) { h.Busy = true })
}

func verified(worker string) given {
	return on(worker, func(_ *situation, h *decision.Holding) { h.Verified = true })
}

func refusedBy(worker string, refusal decision.Refusal) given {
	return on(worker, func(_ *situation, h *decision.Holding) { h.Refusal = &refusal })
}
