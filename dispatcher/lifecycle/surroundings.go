package lifecycle

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
	"github.com/multikueue-dev/dispatcher/dispatcher/workers"
)

// surroundings is the pools and the workers. The maps are replaced, never edited, so that a
// snapshot can share them.
type surroundings struct {
	mu      sync.Mutex
	pools   map[string]placement.Pool
	workers map[string]decision.Worker
}

func (s *surroundings) current() (map[string]placement.Pool, map[string]decision.Worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pools, s.workers
}

func (s *surroundings) poolsKnown() bool {
	pools, _ := s.current()
	return pools != nil
}

// setWorker reports whether that changed anything. Nil removes the worker.
func (s *surroundings) setWorker(name string, worker *decision.Worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before, ok := s.workers[name]; ok && worker != nil && reflect.DeepEqual(before, *worker) {
		return false
	}
	next := make(map[string]decision.Worker, len(s.workers)+1)
	maps.Copy(next, s.workers)
	if delete(next, name); worker != nil {
		next[name] = *worker
	}
	s.workers = next
	return true
}

// SetWorker implements workers.Listener.
func (e *engine) SetWorker(state workers.State) {
	cluster := state.Cluster
	worker := decision.Worker{
		Reachable: state.Reach == clusters.Reachable,
		Down:      state.Reach == clusters.Down,
		Blind:     state.Blind,
		Missing:   state.Missing,
		Cordoned:  api.Cordoned(cluster),
		Draining:  api.Draining(cluster),
		Leaving:   cluster.DeletionTimestamp != nil,
	}
	if active := meta.FindStatusCondition(cluster.Status.Conditions, kueue.MultiKueueClusterActive); active != nil && active.Status == metav1.ConditionTrue {
		worker.ActiveSince = active.LastTransitionTime.Truncate(time.Second).UTC()
	}
	changed := e.surround.setWorker(cluster.Name, &worker)
	e.planner.SetWorker(placement.Worker{
		Name:       cluster.Name,
		Labels:     cluster.Labels,
		Reachable:  worker.Reachable,
		Cordoned:   worker.Cordoned,
		Unserved:   state.Unserved,
		Namespaces: state.Namespaces,
		Queues:     (*placement.Queues)(state.Queues),
	})
	if changed {
		e.inventory.wakeAll()
	}
}

// RemoveWorker implements workers.Listener.
func (e *engine) RemoveWorker(name string) {
	e.surround.setWorker(name, nil)
	e.planner.RemoveWorker(name)
	e.inventory.wakeAll()
}

// watchPools resolves every MultiKueue AdmissionCheck whenever anything changes that they rest on. There are few.
func (e *engine) watchPools(mgr manager.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	return builder.ControllerManagedBy(mgr).Named("pools").
		Watches(&kueue.AdmissionCheck{}, all).
		Watches(&kueue.MultiKueueConfig{}, all).
		Watches(&kueue.MultiKueueCluster{}, all, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, e.resolvePools(ctx, mgr.GetClient())
		}))
}

func (e *engine) resolvePools(ctx context.Context, reader client.Reader) error {
	var list kueue.AdmissionCheckList
	if err := reader.List(ctx, &list); err != nil {
		return err
	}
	before, _ := e.surround.current()
	pools := map[string]placement.Pool{}
	for i := range list.Items {
		if check := &list.Items[i]; checks.Ours(check) {
			// The check's own condition reports a bad config. What could be resolved is used.
			pool, _ := checks.PoolOf(ctx, reader, check)
			pool.Name = check.Name
			pools[pool.Name] = pool
			if !reflect.DeepEqual(before[pool.Name], pool) {
				e.planner.SetPool(pool)
			}
		}
	}
	if reflect.DeepEqual(before, pools) {
		return nil
	}
	for name := range before {
		if _, ok := pools[name]; !ok {
			e.planner.RemovePool(name)
		}
	}
	e.surround.mu.Lock()
	e.surround.pools = pools
	e.surround.mu.Unlock()
	e.inventory.wakeAll()
	return nil
}
