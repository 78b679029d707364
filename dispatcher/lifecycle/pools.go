package lifecycle

import (
	"context"
	"reflect"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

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
