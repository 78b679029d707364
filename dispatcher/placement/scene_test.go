package placement

import (
	"slices"
	"strings"
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// scene drives the planner's core by hand, with a clock of its own.
type scene struct {
	*state
	t      testing.TB
	now    time.Time
	next   time.Time
	fleet  Pool
	copies map[string]*kueue.Workload
	// heard is each job's nomination as of its last notification.
	heard map[string]Nomination
}

func newScene(t testing.TB, opts Options, workers ...Worker) *scene {
	opts.Origin = origin
	s := &scene{state: newState(opts), t: t, now: epoch, fleet: Pool{Name: "pool"}, copies: map[string]*kueue.Workload{}, heard: map[string]Nomination{}}
	for _, w := range workers {
		s.setWorker(w)
		s.fleet.Workers = append(s.fleet.Workers, w.Name)
	}
	s.setPool(s.fleet)
	return s
}

func (s *scene) policy(policy Policy, overflowAfter time.Duration) {
	s.fleet.Policy, s.fleet.OverflowAfter = policy, overflowAfter
	s.setPool(s.fleet)
}

func (s *scene) settle() {
	var changed []string
	changed, s.next = s.plan(s.now)
	for _, id := range changed {
		s.heard[id] = s.jobs[id].nomination
	}
}

// sleep plans only when the planner has asked to be woken.
func (s *scene) sleep(d time.Duration) {
	s.settle()
	end := s.now.Add(d)
	for !s.next.IsZero() && !s.next.After(end) {
		if !s.next.After(s.now) {
			s.t.Fatalf("the planner asks to run again at once")
		}
		s.now = s.next
		s.settle()
	}
	s.now = end
}

func (s *scene) add(requests ...Request) {
	for _, r := range requests {
		s.submit(r, s.now)
	}
}

func (s *scene) show(worker string, wl *kueue.Workload) {
	key := worker + "/" + wl.Name
	s.observe(worker, s.copies[key], wl, s.now)
	s.copies[key] = wl
}

func (s *scene) hide(worker, name string) {
	key := worker + "/" + name
	s.observe(worker, s.copies[key], nil, s.now)
	delete(s.copies, key)
}

// occupy runs somebody else's Workload in the queue ml.
func (s *scene) occupy(worker, name string, gpus int, priority int32) {
	s.show(worker, running(workload(name, gpus, priority), "ml"))
}

func (s *scene) start(worker string, r Request) {
	s.show(worker, running(offerFor(r), "ml"))
	s.remove(r.ID, s.now)
}

func (s *scene) expect(id string, waiting Reason, workers ...string) {
	s.t.Helper()
	s.settle()
	if n := s.heard[id]; !n.Planned || n.Waiting != waiting || !slices.Equal(n.Workers, workers) {
		s.t.Fatalf("%s: got %+v, want workers %v waiting %q (%s)", id, n, workers, waiting, s.explain(id))
	}
}

func (s *scene) expectExplanation(id string, parts ...string) {
	s.t.Helper()
	s.settle()
	for _, part := range parts {
		if text := s.explain(id); !strings.Contains(text, part) {
			s.t.Fatalf("%s: explanation %q lacks %q", id, text, part)
		}
	}
}

func (s *scene) expectEmptyBooks() {
	s.t.Helper()
	s.settle()
	left := len(s.jobs) + len(s.profiles) + len(s.groups) + len(s.parked) + len(s.preemptors) + len(s.waiting) + len(s.offers) + len(s.byWorkload)
	for _, w := range s.workers {
		left += len(w.holdings) + len(w.placed) + len(w.siblings)
		for _, q := range w.queues {
			left += len(q.holdings) + len(q.foreign)
			for _, c := range q.cells {
				for ; c != nil; c = c.parent {
					if c.used != 0 || c.holder != nil {
						left++
					}
				}
			}
		}
	}
	if left > 0 {
		s.t.Errorf("%d things are left in the planner's books", left)
	}
}
