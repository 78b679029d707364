package placement

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/multikueue-dev/dispatcher/api"
)

func (t *task) mayUse(s *site) bool {
	required, constrained := t.Annotations[api.RequiredClustersAnnotation]
	_, refused := t.Refusals[s.Name]
	return s.Reachable && !s.Cordoned && len(s.Unserved) == 0 && t.size <= s.quota && !refused &&
		(!constrained || slices.Contains(strings.Split(required, ","), s.Name))
}

// unpromised is a worker's free room, less what tasks that are expected to start there will take.
func (w *world) unpromised(s *site) int {
	free := s.quota - w.used(s)
	for _, t := range w.tasks {
		if w.nominee(t) == s && w.heard[t.ID].Waiting == "" {
			free -= t.size
		}
	}
	return free
}

// planAndJudge checks what one plan decided, and returns how many preemptions it called for.
func (w *world) planAndJudge() (preemptions int) {
	before := map[*task]time.Time{}
	for _, t := range w.tasks {
		if j := w.jobs[t.ID]; j != nil {
			before[t] = j.since
		}
	}
	w.settle()
	for t, since := range before {
		j, s := w.jobs[t.ID], w.nominee(t)
		if n := w.heard[t.ID]; len(n.Workers) > 1 || !slices.Equal(n.Workers, j.nomination.Workers) {
			w.t.Fatalf("%s: told %v, planned %v", t.ID, n.Workers, j.nomination.Workers)
		}
		if s == nil || j.phase == placed && j.tier == byProbe {
			continue
		}
		if !t.mayUse(s) {
			w.t.Fatalf("%s is nominated to %s, which is not eligible", t.ID, s.Name)
		}
		if j.phase == placed && j.since.Equal(since) {
			continue
		}
		if j.phase == placed && j.tier == byFreeQuota {
			if free := w.unpromised(s) + w.promisedByPreemption(s); free < 0 {
				w.t.Fatalf("%s was promised room on %s, which is then %d short", t.ID, s.Name, -free)
			}
			continue
		}
		if victims, fits := w.victimsFor(t, s); j.phase == placed || fits && len(victims) > 0 {
			preemptions++
			for _, other := range w.sites {
				if t.mayUse(other) && w.unpromised(other) >= t.size {
					w.t.Fatalf("%s may preempt on %s while %s has room (%s)", t.ID, s.Name, other.Name, w.explain(t.ID))
				}
			}
		}
	}
	return preemptions
}

func (w *world) promisedByPreemption(s *site) (gpus int) {
	for _, t := range w.tasks {
		if w.nominee(t) == s && w.jobs[t.ID].phase == placed && w.jobs[t.ID].tier == byPreemption {
			gpus += t.size
		}
	}
	return gpus
}

func (w *world) disturb() {
	s := w.sites[w.rand.IntN(len(w.sites))]
	switch n := w.rand.IntN(40); {
	case n == 0:
		s.Reachable = !s.Reachable
	case n == 1:
		s.Cordoned = !s.Cordoned
	case n == 2:
		s.Unserved = map[string]string{"batch/job": "no CRD"}
	case n < 6:
		s.Reachable, s.Cordoned, s.Unserved = true, false, nil
	case n < 30:
		t := w.newTask(1+w.rand.IntN(1+w.rand.IntN(8)), w.rand.Int32N(3), time.Duration(1+w.rand.IntN(20))*time.Second)
		switch w.rand.IntN(6) {
		case 0:
			t.Annotations = map[string]string{api.RequiredClustersAnnotation: s.Name + "," + w.sites[0].Name}
		case 1:
			t.Annotations = map[string]string{api.PreferredClustersAnnotation: s.Name}
		case 2:
			t.Refusals = map[string]string{w.sites[1].Name: "no"}
		}
		w.add(t.Request)
		return
	}
	w.setWorker(s.Worker)
}

// On random fleets whose actors lag, the planner never picks an ineligible worker, never promises
// room twice and never preempts beside room. Every job runs in the end, and nothing is left behind.
func TestPlacementProperties(t *testing.T) {
	preemptions := 0
	for seed := range uint64(150) {
		t.Run(numbered("seed", int(seed)), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			sites := []*site{newSite("worker-0", 8, r.IntN(2) == 0)}
			for i := range 1 + r.IntN(4) {
				sites = append(sites, newSite(numbered("worker", i+1), 1+r.IntN(16), r.IntN(3) > 0))
			}
			w := newWorld(t, seed, sites...)
			w.lag = r.Float64() / 2
			w.policy([]Policy{Spread, Pack, Ordered}[seed%3], 0)
			for step := 0; step < 100 || w.unfinished() > 0; step++ {
				if step < 100 {
					w.disturb()
				}
				if step == 100 {
					for _, s := range sites {
						s.Reachable, s.Cordoned, s.Unserved = true, false, nil
						w.setWorker(s.Worker)
					}
				}
				if step > 5000 {
					t.Fatalf("%d jobs never ran", w.unfinished())
				}
				preemptions += w.planAndJudge()
				w.act()
				w.now = w.now.Add(500 * time.Millisecond)
			}
			w.expectEmptyBooks()
		})
	}
	if preemptions < 100 {
		t.Errorf("only %d preemptions were judged", preemptions)
	}
}

// Under an endless stream that is mostly small jobs, large ones run too, quota stays used, and few offers are wasted.
func TestAnEndlessBacklogStarvesNobody(t *testing.T) {
	for seed := range uint64(2) {
		w := newWorld(t, seed, newSite("a", 8, false), newSite("b", 16, false), newSite("c", 24, false), newSite("d", 32, false))
		const steps, quota, backlog = 1500, 80, 150
		used, longest := 0, time.Duration(0)
		for range steps {
			for len(w.jobs) < backlog {
				size := []int{1, 1, 1, 1, 1, 1, 2, 2, 4, 8}[w.rand.IntN(10)]
				w.add(w.newTask(size, 0, time.Duration(20+w.rand.IntN(60))*time.Second).Request)
			}
			for range 2 {
				w.settle()
				w.act()
			}
			for _, s := range w.sites {
				used += w.used(s)
			}
			for _, j := range w.jobs {
				longest = max(longest, w.now.Sub(j.queued))
			}
			w.now = w.now.Add(time.Second)
		}
		started := len(w.tasks) - len(w.jobs)
		// In strict order of arrival, a job would wait for the backlog ahead of it.
		inOrder := steps * time.Second * backlog / time.Duration(started)
		share, offers := float64(used)/(steps*quota), float64(w.offers)/float64(started)
		t.Logf("seed %d: %.1f%% used, %.2f offers per job, longest wait %s against %s in order", seed, 100*share, offers, longest, inOrder.Round(time.Second))
		if share < 0.95 || offers > 1.5 || longest > 3*inOrder {
			t.Fail()
		}
	}
}
