package webhooks

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
)

// awayFunc reports whether gated Pods of a unit, or of a queue, may be running on a worker. It
// takes the unit's key or a queueKey.
type awayFunc func(ctx context.Context, key string) (bool, error)

const awayIndex = "away"

func queueKey(namespace, name string) string { return namespace + "/" + name }

// watchAway keeps a cache of its own, since the life cycle's exists only on the leader.
func watchAway(ctx context.Context, mgr manager.Manager, kinds *adapters.Set) (awayFunc, error) {
	if !slices.Contains(kinds.Watched(), adapters.Pod) {
		return func(context.Context, string) (bool, error) { return false, nil }, nil
	}
	workloads, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), DefaultTransform: slim,
	})
	if err != nil {
		return nil, err
	}
	if err := workloads.IndexField(ctx, &kueue.Workload{}, awayIndex, func(o client.Object) []string { return awayKeys(o.(*kueue.Workload)) }); err != nil {
		return nil, err
	}
	return func(ctx context.Context, key string) (bool, error) {
		var list kueue.WorkloadList
		err := workloads.List(ctx, &list, client.MatchingFields{awayIndex: key}, client.Limit(1), client.UnsafeDisableDeepCopy)
		return len(list.Items) > 0, err
	}, mgr.Add(filledFirst{workloads})
}

// filledFirst makes the manager fill a cache before it starts anything that reads it.
type filledFirst struct{ cache.Cache }

func (c filledFirst) GetCache() cache.Cache { return c.Cache }

func awayKeys(wl *kueue.Workload) []string {
	// The built-in controller keeps no record but the cluster's name.
	record := api.PlacementOf(wl)
	if !record.Held() && (record.State != "" || wl.Status.ClusterName == nil) {
		return nil
	}
	key := adapters.KeyOfWorkload(wl)
	if key.Kind != adapters.Pod.GVK.GroupKind() && wl.Annotations[podconstants.IsGroupWorkloadAnnotationKey] == "" {
		return nil
	}
	return []string{key.String(), queueKey(wl.Namespace, string(wl.Spec.QueueName))}
}

// slim keeps little more than the name of a Workload that is not in the index.
func slim(obj any) (any, error) {
	wl, ok := obj.(*kueue.Workload)
	if !ok {
		return obj, nil
	}
	if awayKeys(wl) == nil {
		return &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: wl.Namespace, Name: wl.Name, UID: wl.UID, ResourceVersion: wl.ResourceVersion}}, nil
	}
	wl.ManagedFields, wl.Spec.PodSets = nil, nil
	return wl, nil
}
