package invariants

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// Invariant names a guarantee.
type Invariant string

// The guarantees.
const (
	RunsOnce       Invariant = "a job runs in one place at a time"
	FinishesOnce   Invariant = "a finished job shows its result and never starts again"
	SparesOthers   Invariant = "only our own copies are changed"
	LeavesNothing  Invariant = "nothing is left behind"
	KeepsNamesHome Invariant = "no workload learns another's name"
)

// Violation is one breach of an invariant.
type Violation struct {
	Invariant Invariant
	Detail    string
}

func (v Violation) String() string { return fmt.Sprintf("broken: %s: %s", v.Invariant, v.Detail) }

// Settings are those of the dispatcher that decide what is allowed.
type Settings struct {
	Origin                                   string
	WorkerLostTimeout, FinishedCopyRetention time.Duration
}

// Checker watches clusters directly, so a cut link hides nothing from it.
type Checker struct {
	management *sandbox.Cluster
	workers    []*sandbox.Cluster

	mu      sync.Mutex
	since   time.Time
	streams map[*stream]struct{}
	objects map[types.UID]*object
	outages []*outage
}

// Watch records the clusters until ctx ends. It returns once it has seen what they hold.
func Watch(ctx context.Context, management *sandbox.Cluster, workers ...*sandbox.Cluster) (*Checker, error) {
	c := &Checker{management: management, workers: workers, since: time.Now(), streams: map[*stream]struct{}{}, objects: map[types.UID]*object{}}
	for _, cluster := range append([]*sandbox.Cluster{management}, workers...) {
		if err := c.follow(ctx, cluster); err != nil {
			return nil, err
		}
	}
	go c.noteOutages(ctx)
	return c, c.catchUp(ctx)
}

// Broken lists the violations in all that has happened since Watch or Forget. They never heal.
func (c *Checker) Broken(ctx context.Context, settings Settings) ([]Violation, error) {
	h, err := c.history(ctx, settings)
	if err != nil {
		return nil, err
	}
	touched, err := h.foreignWrites()
	return slices.Concat(h.overlaps(), h.localRuns(), h.reruns(), touched, h.leakedNames()), err
}

// Unsettled lists what is wrong if the fleet is at rest now. Poll it until it is empty.
func (c *Checker) Unsettled(ctx context.Context, settings Settings) ([]Violation, error) {
	h, err := c.history(ctx, settings)
	if err != nil {
		return nil, err
	}
	return slices.Concat(h.missingResults(), h.leftovers()), nil
}

// Forget drops the past, so that one test's violation does not fail the next.
func (c *Checker) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.since, c.outages = time.Now(), nil
	maps.DeleteFunc(c.objects, func(_ types.UID, o *object) bool { return o.gone() })
	for _, o := range c.objects {
		o.messages = nil
		o.runs = slices.DeleteFunc(o.runs, func(r run) bool { return !r.open() })
	}
}

// Kinds lists the kinds of the jobs, Pods and Workloads that were seen in a cluster's namespace.
func (c *Checker) Kinds(cluster *sandbox.Cluster, namespace string) (kinds []schema.GroupVersionKind) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.objects {
		if o.cluster == cluster && o.namespace == namespace && o.resource != events {
			kinds = appendNew(kinds, o.kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return strings.Compare(a.Kind, b.Kind) })
	return kinds
}

// catchUp returns when the record holds all that happened before the call, on each cluster that is up.
func (c *Checker) catchUp(ctx context.Context) error {
	c.mu.Lock()
	streams := slices.Collect(maps.Keys(c.streams))
	c.mu.Unlock()
	var group errgroup.Group
	for _, s := range streams {
		if s.cluster.APIServer.Running() {
			group.Go(func() error { return s.catchUp(ctx) })
		}
	}
	return group.Wait()
}

// outage is a time in which the dispatcher could not reach a worker.
type outage struct {
	worker *sandbox.Cluster
	// last is the latest moment at which the worker was seen to be unreachable.
	first, last time.Time
}

const outageSampling = 20 * time.Millisecond

func (c *Checker) noteOutages(ctx context.Context) {
	current := map[*sandbox.Cluster]*outage{}
	for ticks := time.Tick(outageSampling); ctx.Err() == nil; <-ticks {
		c.mu.Lock()
		for _, worker := range c.workers {
			if worker.Reachable() {
				delete(current, worker)
				continue
			}
			if !slices.Contains(c.outages, current[worker]) {
				current[worker] = &outage{worker: worker, first: time.Now()}
				c.outages = append(c.outages, current[worker])
			}
			current[worker].last = time.Now()
		}
		c.mu.Unlock()
	}
}
