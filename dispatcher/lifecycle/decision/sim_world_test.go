package decision_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// world is one job, the clusters, and the dispatcher between them. All of it follows from a seed.
type world struct {
	rand *rand.Rand
	now  time.Time

	kind                               *adapters.Kind
	neverMove, allAtOnce, lateRequests bool
	// blinkered is set during a storm in which answers about copies are mostly lost, and their watches lag far.
	blinkered bool
	// withdrawn is set while the user has deleted the job and not submitted it again.
	withdrawn bool

	main    *management
	workers []*worker
	*process
	// late are requests that the dispatcher has given up on, and that a worker will still serve.
	late []*call

	ledger
	uids int
	// tally counts what happened, to show that the runs reach it.
	tally map[string]int
	// trace is kept only in the rerun of a seed that failed.
	tracing         bool
	trace           []string
	rule, violation string
}

func newWorld(seed uint64, tally map[string]int) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), now: epoch, kind: batchJob, tally: tally}
	w.ledger = ledger{results: map[types.UID][]result{}, ranOn: map[string]*worker{}, forsaken: map[types.UID]bool{}}
	if w.oneIn(3) {
		w.kind = adapters.Pod
	}
	w.neverMove, w.allAtOnce, w.lateRequests = w.oneIn(3), w.oneIn(3), w.oneIn(2)
	w.main = &management{world: w, jobs: newResource[*api.Object](), workloads: newResource[*kueue.Workload]()}
	for _, name := range []string{"a", "b", "c"} {
		w.workers = append(w.workers, &worker{world: w, name: name, copies: newResource[*api.Object](), offers: newResource[*kueue.Workload]()})
	}
	w.boot()
	return w
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }
func (w *world) group() bool      { return w.kind == adapters.Pod }

func (w *world) uid(prefix string) types.UID {
	w.uids++
	return types.UID(fmt.Sprint(prefix, "-", w.uids))
}

// logf returns true, so that an action can end with it.
func (w *world) logf(format string, args ...any) bool {
	if w.tracing && w.violation == "" {
		w.trace = append(w.trace, fmt.Sprintf("%10s  ", w.now.Sub(epoch))+fmt.Sprintf(format, args...))
	}
	return true
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.rule, w.violation = format, fmt.Sprintf(format, args...)
	}
}

// action does one thing if it can, and reports whether it did.
type action func() bool

// routine is everything that happens by itself, each part at its own pace.
func (w *world) routine() []action {
	actions := []action{
		w.main.submit, w.main.reconcile, w.main.collect, w.landLate,
		func() bool { return w.pass() },
		func() bool { return w.step(true) },
		func() bool {
			return w.wake(w.jobs.watch() && w.logf("dispatcher: sees version %d of the jobs", w.jobs.seen))
		},
		func() bool {
			return w.wake(w.workloads.watch() && w.logf("dispatcher: sees version %d of the Workloads", w.workloads.seen))
		},
	}
	for i, worker := range w.workers {
		actions = append(actions, worker.schedule, worker.collect,
			func() bool { return worker.some(worker.reconcile) },
			func() bool { return worker.some(worker.runPods) },
			func() bool { return w.links[i].probe() },
			func() bool { return w.links[i].carry() },
			func() bool { return w.links[i].watchCopies() },
			func() bool { return w.links[i].watchOffers() })
	}
	return actions
}

func (w *world) landLate() bool {
	if len(w.late) == 0 {
		return false
	}
	i := w.rand.IntN(len(w.late))
	c := w.late[i]
	w.late = slices.Delete(w.late, i, i+1)
	w.logf("network: a request lands late")
	c.serve()
	// No precondition can stop the withdrawal of an offer that has been chosen since.
	w.disturbed = w.disturbed || c.step.Verb == decision.Withdraw && c.err == nil
	return true
}

// wait lets time pass. No request is under way for longer than an API server's own timeout.
func (w *world) wait(d time.Duration) bool {
	if d >= time.Minute {
		for _, l := range w.links {
			l.hangUp()
		}
		for w.landLate() {
		}
	}
	w.now = w.now.Add(d)
	return true
}

// anyWorker picks the job's worker more often than not.
func (w *world) anyWorker() *worker {
	if wl := w.main.workload(); wl != nil && api.PlacementOf(wl).Worker != "" && !w.oneIn(3) {
		return w.link(api.PlacementOf(wl).Worker).worker
	}
	return w.workers[w.rand.IntN(len(w.workers))]
}

func (w *world) toggle(what string, flag func(*worker) *bool) action {
	return func() bool {
		worker := w.anyWorker()
		*flag(worker) = !*flag(worker)
		return w.wake(w.logf("%s: %s is %t", worker.name, what, *flag(worker)))
	}
}

func (w *world) endJob(result phase) bool {
	worker := w.anyWorker()
	return worker.some(func(c *api.Object) bool { return worker.end(c, result) })
}

// mishaps must never cost the job its place.
func (w *world) mishaps() []action {
	return []action{
		func() bool { return w.endJob(succeeded) },
		func() bool { return w.endJob(failed) },
		func() bool { return w.crash() },
		func() bool { return w.step(false) },
		func() bool { return w.link(w.anyWorker().name).timeOut() },
		func() bool { w.choice++; return w.wake(w.logf("planner: changes its mind")) },
		w.toggle("full", func(w *worker) *bool { return &w.full }),
		w.toggle("refusing", func(w *worker) *bool { return &w.refusing }),
		w.toggle("mutating", func(w *worker) *bool { return &w.mutating }),
	}
}

// disturbances may have the job requeued.
func (w *world) disturbances() []action {
	return []action{
		w.main.evict,
		func() bool { return w.anyWorker().evict(kueue.WorkloadEvictedByPreemption) },
		func() bool { return w.anyWorker().evict(kueue.WorkloadEvictedByPodsReadyTimeout) },
		func() bool { worker := w.anyWorker(); return worker.some(worker.deleteCopy) },
		func() bool { return w.anyWorker().deleteOffer() },
		w.toggle("draining", func(w *worker) *bool { return &w.draining }),
		w.toggle("cut", func(w *worker) *bool { return &w.cut }),
		func() bool { return w.wait(time.Duration(1+w.rand.IntN(20)) * time.Minute) },
		func() bool {
			if w.withdrawn = !w.withdrawn; w.withdrawn {
				for _, job := range w.main.jobs.items.sorted() {
					w.main.jobs.remove(job)
				}
			}
			return w.logf("user: withdrawn is %t", w.withdrawn)
		},
	}
}
