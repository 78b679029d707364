package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/multikueue-dev/dispatcher/api"
)

// rank orders the backlog: by priority, then by age.
type rank struct {
	priority int32
	created  int64
	// arrival settles ties, since creation times are whole seconds.
	arrival int
}

func (a rank) compare(b rank) int {
	switch {
	case a.priority != b.priority:
		return cmp.Compare(b.priority, a.priority)
	case a.created != b.created:
		return cmp.Compare(a.created, b.created)
	default:
		return cmp.Compare(a.arrival, b.arrival)
	}
}

func (a rank) before(b rank) bool { return a.compare(b) < 0 }

// group is the jobs of one profile that may use the same workers.
type group struct {
	key     string
	profile *profile
	pinned  string
	refused map[string]string
	// siblings is set for jobs that are kept together, or else apart.
	siblings string
	together bool
	// reach is how many workers the ordered policy has opened to them. Zero is all.
	reach int

	classes map[string]*class
	// waiting are the classes with waiting jobs, by the rank of their heads.
	waiting []*class
	// floor is no larger than any class, so that where it fails, all do.
	floor *class
	// failed are some classes that the current pass could do nothing for.
	failed []failure
}

// class is the jobs of one group that have the same size. Where its head finds no room, none does.
type class struct {
	demand
	shrinks bool
	group   *group
	// shape identifies profile and size, whatever the group.
	shape   string
	members int
	// waiting is by rank.
	waiting []*job
	// reason is why its jobs wait when they do, as of the state's version.
	reason  Reason
	version int
}

// join puts a job in the class that fits its request.
func (s *state) join(j *job, sh shape, now time.Time) {
	p := s.profiles[sh.profileKey]
	if p == nil {
		p = &profile{key: sh.profileKey, framework: j.Framework, parts: sh.parts, resources: sh.resources, pool: s.pool(j.Pool)}
		p.localQueue.Namespace, p.localQueue.Name = j.Workloads[0].Namespace, string(j.Workloads[0].Spec.QueueName)
		p.constraints, p.invalid = parseConstraints(j.Annotations)
		s.profiles[p.key] = p
	}
	p.jobs++

	want := group{profile: p, pinned: j.Pinned, refused: j.Refusals, reach: s.reach(j, now)}
	if rule := j.Annotations[api.PodPlacementAnnotation]; rule != "" {
		want.siblings, want.together = siblingsKey(p.localQueue.Namespace, j.Siblings), rule == api.PodPlacementTogether
	}
	want.key = fmt.Sprintf("%s %q %q %q %t %d", p.key, want.pinned, slices.Sorted(maps.Keys(want.refused)), want.siblings, want.together, want.reach)
	g := s.groups[want.key]
	if g == nil {
		g = &want
		g.classes = map[string]*class{}
		g.floor = &class{group: g, demand: demand{full: slices.Clone(sh.least)}}
		g.floor.least = g.floor.full
		s.groups[g.key] = g
	}

	size := fmt.Sprint(sh.full, sh.least)
	c := g.classes[p.key+size]
	if c == nil {
		c = &class{demand: sh.demand, shrinks: sh.partial(), group: g, shape: p.key + size}
		g.classes[c.shape] = c
		for i, amount := range c.least {
			g.floor.least[i] = min(g.floor.least[i], amount)
		}
	}
	c.members++
	j.profile, j.class = p, c
}

func (s *state) leave(c *class) {
	g := c.group
	if c.members--; c.members == 0 {
		delete(g.classes, c.shape)
	}
	if len(g.classes) == 0 {
		delete(s.groups, g.key)
	}
	if g.profile.jobs--; g.profile.jobs == 0 {
		delete(s.profiles, g.profile.key)
	}
}

// reach is how many workers a job may use by now under the ordered policy, or zero for all.
func (s *state) reach(j *job, now time.Time) int {
	p := s.pool(j.Pool)
	if p.Policy != Ordered || p.OverflowAfter <= 0 {
		return 0
	}
	if j.phase == placed {
		return j.class.group.reach
	}
	reach := 1 + int(now.Sub(j.queued)/p.OverflowAfter)
	if reach >= len(p.workers) {
		return 0
	}
	s.remind(j, j.queued.Add(time.Duration(reach)*p.OverflowAfter))
	return reach
}

// permits tells whether the group's own history allows a worker.
func (g *group) permits(w *worker) bool {
	if g.pinned != "" && g.pinned != w.Name {
		return false
	}
	if len(g.refused) == 0 {
		return true
	}
	_, refused := g.refused[w.Name]
	return !refused
}

func (c *class) search(r rank) (int, bool) {
	return slices.BinarySearchFunc(c.waiting, r, func(j *job, r rank) int { return j.compare(r) })
}

func (g *group) search(r rank) (int, bool) {
	return slices.BinarySearchFunc(g.waiting, r, func(c *class, r rank) int { return c.waiting[0].compare(r) })
}

func (c *class) push(j *job) {
	i, _ := c.search(j.rank)
	c.edit(i, func() { c.waiting = slices.Insert(c.waiting, i, j) })
}

func (c *class) drop(j *job) {
	i, _ := c.search(j.rank)
	c.edit(i, func() { c.waiting = without(c.waiting, i) })
}

// edit keeps the group in order while the class changes at index i.
func (c *class) edit(i int, change func()) {
	g := c.group
	if i == 0 && len(c.waiting) > 0 {
		at, _ := g.search(c.waiting[0].rank)
		g.waiting = without(g.waiting, at)
	}
	change()
	if i == 0 && len(c.waiting) > 0 {
		at, _ := g.search(c.waiting[0].rank)
		g.waiting = slices.Insert(g.waiting, at, c)
	}
}

// without moves the shorter side, so that taking from the front of a long backlog is cheap.
func without[T any](list []*T, i int) []*T {
	if i >= len(list)/2 {
		return slices.Delete(list, i, i+1)
	}
	copy(list[1:], list[:i])
	list[0] = nil
	return list[1:]
}

// reasonOf is why the jobs of a class wait when they do.
func (s *state) reasonOf(c *class) Reason {
	if c.version == s.version {
		return c.reason
	}
	options := s.optionsOf(c.group.profile)
	c.version, c.reason = s.version, ReasonUnplaceable
	if len(options) == 0 {
		c.reason = ReasonNoWorker
	}
	for i := range options {
		o := &options[i]
		if o.barred != "" || o.unfit != "" || o.fit(c.least, atBest, nil) == noRoom || c.group.pinned != "" && c.group.pinned != o.worker.Name {
			continue
		}
		if c.reason = ReasonNoWorker; o.open && c.group.permits(o.worker) {
			c.reason = ReasonNoRoom
			break
		}
	}
	return c.reason
}
