package placement

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// world plays the life cycle and the workers' Kueue around a scene. It keeps books of its own, in
// plain numbers of GPUs, against which the planner is judged.
type world struct {
	*scene
	rand  *rand.Rand
	sites []*site
	tasks []*task
	// lag is the chance that an actor sits out a step.
	lag             float64
	offers, victims int
}

type site struct {
	Worker
	quota    int
	preempts bool
}

type task struct {
	Request
	size      int
	priority  int32
	length    time.Duration
	offeredTo *site
	answered  bool
	runsOn    *site
	started   time.Time
	done      bool
}

func newWorld(t testing.TB, seed uint64, sites ...*site) *world {
	var workers []Worker
	for _, s := range sites {
		workers = append(workers, s.Worker)
	}
	return &world{scene: newScene(t, Options{}, workers...), rand: rand.New(rand.NewPCG(seed, 0)), sites: sites}
}

func newSite(name string, quota int, preempting bool) *site {
	s := &site{Worker: gpuWorker(name, quota), quota: quota, preempts: preempting}
	if preempting {
		s.Worker = gpuWorker(name, quota, preempts)
	}
	return s
}

func (w *world) newTask(size int, priority int32, length time.Duration) *task {
	t := &task{Request: request(numbered("job", len(w.tasks)), size, priority), size: size, priority: priority, length: length}
	t.Workloads[0].CreationTimestamp.Time = w.now
	w.tasks = append(w.tasks, t)
	return t
}

func (w *world) used(s *site) (gpus int) {
	for _, t := range w.tasks {
		if t.runsOn == s {
			gpus += t.size
		}
	}
	return gpus
}

func (w *world) nominee(t *task) *site {
	for _, s := range w.sites {
		if t.runsOn == nil && !t.done && slices.Contains(w.heard[t.ID].Workers, s.Name) {
			return s
		}
	}
	return nil
}

func (w *world) idles() bool { return w.rand.Float64() < w.lag }

// act lets the life cycle follow the nominations, and then each worker decide.
func (w *world) act() {
	for _, t := range w.tasks {
		switch to := w.nominee(t); {
		case t.done || w.idles():
		case t.runsOn != nil:
			if w.now.Sub(t.started) >= t.length {
				w.hide(t.runsOn.Name, t.ID)
				t.runsOn, t.done = nil, true
			}
		case to != t.offeredTo:
			if t.offeredTo != nil {
				w.hide(t.offeredTo.Name, t.ID)
			}
			if t.offeredTo, t.answered = to, false; to != nil {
				w.offers++
				w.show(to.Name, offerFor(t.Request))
			}
		}
	}
	queued := slices.DeleteFunc(slices.Clone(w.tasks), func(t *task) bool { return t.offeredTo == nil })
	slices.SortStableFunc(queued, func(a, b *task) int { return cmp.Compare(b.priority, a.priority) })
	for _, t := range queued {
		if !w.idles() {
			w.decide(t, t.offeredTo)
		}
	}
}

// victimsFor returns whom the worker would evict, and whether the task would then fit.
func (w *world) victimsFor(t *task, s *site) ([]*task, bool) {
	lower := slices.DeleteFunc(slices.Clone(w.tasks), func(v *task) bool { return !s.preempts || v.runsOn != s || v.priority >= t.priority })
	slices.SortStableFunc(lower, func(a, b *task) int { return cmp.Compare(a.priority, b.priority) })
	free, n := s.quota-w.used(s), 0
	for ; free < t.size && n < len(lower); n++ {
		free += lower[n].size
	}
	return lower[:n], free >= t.size
}

func (w *world) decide(t *task, s *site) {
	victims, fits := w.victimsFor(t, s)
	if !fits {
		if !t.answered {
			w.show(s.Name, pendingWith(offerFor(t.Request), "insufficient unused quota"))
		}
		t.answered = true
		return
	}
	for _, v := range victims {
		w.victims++
		w.hide(s.Name, v.ID)
		v.runsOn = nil
		w.add(v.Request)
	}
	w.show(s.Name, running(offerFor(t.Request), kueue.ClusterQueueReference("ml")))
	w.remove(t.ID, w.now)
	delete(w.heard, t.ID)
	t.offeredTo, t.runsOn, t.started = nil, s, w.now
}

func (w *world) unfinished() (n int) {
	for _, t := range w.tasks {
		if !t.done {
			n++
		}
	}
	return n
}
