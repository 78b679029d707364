package placement

import (
	"cmp"
	"slices"
	"testing"
	"time"
)

// usedBehind works off ten times the quota of four workers, of which the planner sees only what
// the management cluster's quota lets through. It returns the mean share in use while jobs of one GPU wait.
func usedBehind(t *testing.T, managementQuota int, sizes []int, seed uint64) float64 {
	const quota = 40
	w := newWorld(t, seed, newSite("a", 4, true), newSite("b", 8, true), newSite("c", 12, true), newSite("d", 16, true))
	for total := 0; total < 10*quota; {
		total += w.newTask(sizes[w.rand.IntN(len(sizes))], max(0, w.rand.Int32N(4)-1), time.Hour).size
	}
	queue := slices.Clone(w.tasks)
	slices.SortStableFunc(queue, func(a, b *task) int { return cmp.Compare(b.priority, a.priority) })
	reserved, used, samples := 0, 0, 0
	for w.unfinished() > 0 {
		queue = slices.DeleteFunc(queue, func(t *task) bool {
			if reserved+t.size > managementQuota {
				return false
			}
			reserved += t.size
			w.add(t.Request)
			w.settle()
			w.act()
			return true
		})
		for range 4 {
			w.sleep(time.Second / 2)
			w.act()
		}
		active := slices.DeleteFunc(slices.Clone(w.tasks), func(t *task) bool { return t.runsOn == nil })
		if slices.ContainsFunc(w.tasks, func(t *task) bool { return t.size == 1 && t.runsOn == nil && !t.done }) {
			samples++
			for _, t := range active {
				used += t.size
			}
		}
		w.rand.Shuffle(len(active), func(i, k int) { active[i], active[k] = active[k], active[i] })
		for _, t := range active[:min(5, len(active))] {
			t.length, reserved = 0, reserved-t.size
		}
		w.act()
	}
	return float64(used) / float64(samples*quota)
}

func TestUtilisationByManagementQuota(t *testing.T) {
	upTo4, upTo6 := []int{1, 1, 1, 2, 2, 4, 4}, []int{1, 1, 1, 2, 2, 4, 4, 6}
	for _, c := range []struct {
		quota int
		sizes []int
		least float64
	}{
		{40, upTo4, 0.95}, {80, upTo4, 0.97}, {400, upTo4, 0.98},
		// Room that is reserved for a large job, but lies in pieces, is out of the planner's reach.
		{40, upTo6, 0.93}, {80, upTo6, 0.97}, {400, upTo6, 0.98},
	} {
		const seeds = 20
		mean := 0.0
		for seed := range uint64(seeds) {
			mean += usedBehind(t, c.quota, c.sizes, seed) / seeds
		}
		t.Logf("quota %d, jobs up to %d: %.1f%% used", c.quota, slices.Max(c.sizes), 100*mean)
		if mean < c.least {
			t.Fail()
		}
	}
}
