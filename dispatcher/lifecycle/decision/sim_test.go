package decision_test

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/multikueue-dev/dispatcher/api"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed of the simulation")
	seeds     = flag.Uint64("seeds", 1500, "how many seeds the simulation runs")
)

const (
	stormSteps = 400
	// restSteps is far more than a job needs to come to rest.
	restSteps = 3000
)

// TestSimulation takes a job through a storm of faults, judges every start and every write, and
// then has the world come to rest with the job running, and again with the job ended.
func TestSimulation(t *testing.T) {
	tally := map[string]int{}
	seen := map[string]bool{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		w := newWorld(seed, tally)
		if w.simulate(); w.violation == "" {
			continue
		}
		if !seen[w.rule] {
			seen[w.rule] = true
			w = newWorld(seed, map[string]int{})
			w.tracing = true
			w.simulate()
			t.Errorf("-first-seed=%d -seeds=1: %s\n%s, never moves: %t\n%s", seed, w.violation, w.kind, w.neverMove, strings.Join(w.trace, "\n"))
		}
		tally[w.rule]++
	}
	t.Log(tally)
	for _, what := range []string{"starts", "results", "moves", "requeues", "workers given up"} {
		if tally[what] < int(*seeds/50) {
			t.Errorf("%d seeds had only %d %s, which proves little", *seeds, tally[what], what)
		}
	}
}

func (w *world) simulate() {
	w.blinkered = w.oneIn(4)
	w.storm()
	w.blinkered = false
	// One worker may stay away for good.
	lost := w.anyWorker()
	for _, worker := range w.workers {
		worker.cut = worker.cut && worker == lost
		worker.draining, worker.full, worker.refusing, worker.mutating = false, false, false, false
	}
	w.wake(w.logf("the storm is over"))
	w.rest()

	lost.cut = false
	w.logf("every worker is back")
	w.rest()
	for _, worker := range w.workers {
		for worker.some(func(c *api.Object) bool { return worker.end(c, succeeded) }) {
		}
	}
	w.rest()
	if jobs := w.main.jobs.items.sorted(); !w.withdrawn && !w.complete(jobs) {
		w.violate("the job did not end")
	}
}

// storm draws a few kinds of fault, since all at once would let no job get far. Now and then
// it stalls a few parts of the world, which is what makes caches stale.
func (w *world) storm() {
	routine := w.routine()
	mishaps := slices.DeleteFunc(w.mishaps(), func(action) bool { return w.oneIn(2) })
	var disturbances []action
	if !w.oneIn(4) {
		disturbances = slices.DeleteFunc(w.disturbances(), func(action) bool { return w.oneIn(2) })
	}
	calm := 4 + w.rand.IntN(20)
	var awake []action
	for step := 0; step < stormSteps && w.violation == ""; step++ {
		if step == 0 || w.oneIn(40) {
			awake = slices.DeleteFunc(slices.Clone(routine), func(action) bool { return w.oneIn(6) })
		}
		switch {
		case w.oneIn(calm):
			w.any(mishaps)
		case w.oneIn(2 * calm):
			w.disturbed = w.any(disturbances) || w.disturbed
		case !w.any(awake):
			w.wait(100 * time.Millisecond)
		}
	}
}

// any takes one of the actions that are possible.
func (w *world) any(actions []action) bool {
	for left := len(actions); left > 0; left-- {
		i := w.rand.IntN(left)
		actions[i], actions[left-1] = actions[left-1], actions[i]
		if actions[left-1]() {
			return true
		}
	}
	return false
}

// rest runs the world without faults until nothing happens and no alarm is set.
func (w *world) rest() {
	routine := w.routine()
	for range restSteps {
		switch {
		case w.violation != "":
			return
		case w.any(routine):
		case len(w.alarms) > 0:
			w.wait(slices.MinFunc(w.alarms, time.Time.Compare).Sub(w.now))
		default:
			w.judgeRest()
			w.wait(24 * time.Hour)
			w.woken = true
			if w.pass(); len(w.steps) > 0 || slices.ContainsFunc(w.links, func(l *link) bool { return len(l.calls) > 0 }) {
				w.violate("at rest, a pass that nothing had asked for finds work")
			}
			return
		}
	}
	w.violate("the world does not come to rest")
}
