package invariants

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// history is a still picture of the record, arranged for the rules.
type history struct {
	Settings
	management *sandbox.Cluster
	workers    []*sandbox.Cluster
	since, now time.Time
	outages    []outage

	objects map[types.UID]*object
	// byKey is in order of birth.
	byKey map[key][]*object
	// podsOf is by the topmost owner. A Pod without an owner is its own.
	podsOf map[*object][]*object
	// copies are our copies of jobs, in order of birth.
	copies map[job][]*object
}

// job tells a job from an earlier one of the same name.
type job struct {
	key
	uid types.UID
}

func (c *Checker) history(ctx context.Context, settings Settings) (*history, error) {
	if err := c.catchUp(ctx); err != nil {
		return nil, err
	}
	h := c.snapshot()
	h.Settings = settings
	all := slices.SortedFunc(maps.Values(h.objects), func(a, b *object) int { return cmp.Compare(a.born, b.born) })
	for _, o := range all {
		h.byKey[o.key] = append(h.byKey[o.key], o)
		if o.resource == pods {
			h.podsOf[h.root(o)] = append(h.podsOf[h.root(o)], o)
		}
	}
	for _, o := range all {
		// Operators pass a copy's labels on to what they create.
		if h.ours(o) && o.resource != workloads && len(o.owners) == 0 {
			id := job{o.key, h.originalOf(o)}
			h.copies[id] = append(h.copies[id], o)
		}
	}
	return h, nil
}

func (c *Checker) snapshot() *history {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &history{
		management: c.management, workers: c.workers, since: c.since, now: time.Now(),
		objects: map[types.UID]*object{}, byKey: map[key][]*object{}, podsOf: map[*object][]*object{}, copies: map[job][]*object{},
	}
	for _, o := range c.outages {
		h.outages = append(h.outages, *o)
	}
	for uid, o := range c.objects {
		still := *o
		if still.runs = slices.Clone(o.runs); o.running() {
			still.runs[len(o.runs)-1].until = o.known
		}
		h.objects[uid] = &still
	}
	return h
}

func (h *history) ours(o *object) bool { return o.cluster != h.management && o.origin == h.Origin }

func (h *history) root(o *object) *object {
	for len(o.owners) > 0 && h.objects[o.owners[0]] != nil {
		o = h.objects[o.owners[0]]
	}
	return o
}

// originalOf is the UID that a copy records. A copy by Kueue's built-in controller records none,
// and belongs to the last object that had its name on the management cluster before it.
func (h *history) originalOf(o *object) types.UID {
	uid := o.mainUID
	for _, namesake := range h.byKey[o.key] {
		if o.mainUID == "" && namesake.cluster == h.management && (uid == "" || namesake.born < o.born) {
			uid = namesake.uid
		}
	}
	return uid
}

// runsOf lists when a copy was started or had Pods, which may outlast it.
func (h *history) runsOf(o *object) []run {
	runs := slices.Clone(o.runs)
	for _, pod := range h.podsOf[o] {
		runs = append(runs, pod.runs...)
	}
	return runs
}

// clockSlack covers the seconds to which the API rounds times, and the lag of a watch.
const clockSlack = 2 * time.Second

// mayBeLost reports whether the dispatcher could have given up on the copy's worker by the given
// time, and when that worker was last unreachable.
func (h *history) mayBeLost(o *object, at time.Time) (lost bool, until time.Time) {
	for _, outage := range h.outages {
		if outage.worker == o.cluster && outage.last.After(o.createdAt.Add(-clockSlack)) {
			lost = lost || at.Sub(outage.first) > h.WorkerLostTimeout-clockSlack && outage.first.Before(at)
			until = outage.last
		}
	}
	return lost && h.givenUp(o), until
}

// givenUp reports whether the job's Workloads, if it has any, have told of giving up the copy's
// worker. Without that, a short outage long ago would excuse anything.
func (h *history) givenUp(o *object) bool {
	original, told := h.originalOf(o), api.Placement{Worker: o.cluster.Name, State: api.Lost}.Condition().Message
	queued := false
	for _, w := range h.objects {
		if w.cluster == h.management && w.resource == workloads && slices.Contains(w.owners, original) {
			if slices.Contains(w.messages, told) {
				return true
			}
			queued = true
		}
	}
	return !queued
}

func violation(invariant Invariant, format string, args ...any) Violation {
	return Violation{invariant, fmt.Sprintf(format, args...)}
}
