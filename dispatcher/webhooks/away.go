package webhooks

import (
	"context"
	"sync"

	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

// awayFunc reports whether gated Pods of a unit, or of a queue, may be running on a worker. It
// takes the unit's key or a queueKey.
type awayFunc func(ctx context.Context, key string) (bool, error)

func queueKey(namespace, name string) string { return namespace + "/" + name }

// awayIndex counts the Workloads of gated Pods that are on workers, by unit and by queue.
type awayIndex struct {
	filled <-chan struct{}

	mu     sync.Mutex
	counts map[string]int
}

func (x *awayIndex) file(before, after *mirror.Workload) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, key := range awayKeys(after) {
		x.counts[key]++
	}
	for _, key := range awayKeys(before) {
		if x.counts[key]--; x.counts[key] == 0 {
			delete(x.counts, key)
		}
	}
}

// has is an awayFunc. It waits for the mirror, since a wrong no would start a Pod twice.
func (x *awayIndex) has(ctx context.Context, key string) (bool, error) {
	select {
	case <-ctx.Done():
		return false, ctx.Err()
	case <-x.filled:
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.counts[key] > 0, nil
}

func awayKeys(wl *mirror.Workload) []string {
	if wl == nil {
		return nil
	}
	// The built-in controller keeps no record but the cluster's name.
	record := api.PlacementOf(&wl.Workload)
	if !record.Held() && (record.State != "" || wl.Status.ClusterName == nil) {
		return nil
	}
	key := adapters.KeyOfWorkload(&wl.Workload)
	if key.Kind != adapters.Pod.GVK.GroupKind() && wl.Annotations[podconstants.IsGroupWorkloadAnnotationKey] == "" {
		return nil
	}
	return []string{key.String(), queueKey(wl.Namespace, string(wl.Spec.QueueName))}
}
