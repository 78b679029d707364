package lifecycle

import (
	"context"
	"slices"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

// management mirrors the management cluster's Workloads and jobs.
type management struct {
	workloads *mirror.Workloads
	jobs      map[*adapters.Kind]*clusters.JobStore
}

func (e *engine) newManagement(workloads *mirror.Workloads) management {
	m := management{workloads: workloads, jobs: map[*adapters.Kind]*clusters.JobStore{}}
	for _, kind := range e.kinds.Watched() {
		m.jobs[kind] = cache.New(cache.Options[api.Object]{
			Resource: kind.GVR(),
			Selector: kind.Selector(),
			OnChange: func(before, after *api.Object) { e.inventory.fileJob("", kind, before, after) },
			OnState: func() {
				reportKind(kind, m.jobs[kind])
				e.inventory.wakeAll()
			},
		})
	}
	return m
}

func reportKind(kind *adapters.Kind, store *clusters.JobStore) {
	state, err := store.State()
	metrics.KindServed.WithLabelValues(kind.Framework).Set(metrics.Flag(state == cache.Synced))
	logger := log.Log.WithValues("kind", kind.String(), "framework", kind.Framework)
	switch state {
	case cache.Synced:
		logger.Info("Serving the kind")
	case cache.Missing:
		logger.Info("The management cluster lacks the kind's CRD; the kind is served once it is installed", "crd", kind.GVR().GroupResource().String())
	case cache.Unreadable:
		logger.Error(err, "Cannot list the kind on the management cluster; its jobs wait")
	}
}

func (m management) run(ctx context.Context, client rest.Interface) {
	go m.workloads.Lead(ctx)
	for _, store := range m.jobs {
		go store.Run(ctx, client)
	}
}

// listed reports whether the Workloads are in, and every kind has had an answer.
func (m management) listed() bool {
	for _, store := range m.jobs {
		if state, _ := store.State(); state == cache.Syncing {
			return false
		}
	}
	return m.workloads.Current()
}

// state is that of a kind's mirror. A kind that is not watched has no jobs to miss.
func (m management) state(kind *adapters.Kind) cache.State {
	if kind == nil {
		return cache.Synced
	}
	state, _ := m.jobs[kind].State()
	return state
}

// complete reports whether a snapshot that was taken in that state has all the unit's jobs. A kind
// that is not served may be stored in another version, and then its Workloads have not been collected.
func complete(s *decision.Snapshot, state cache.State) bool {
	return state == cache.Synced || state == cache.Missing &&
		!slices.ContainsFunc(s.Workloads, func(wl decision.Workload) bool { return wl.DeletionTimestamp == nil })
}
