package workers

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters"
)

// keepOneName takes a worker for down under a second name. Every copy would show under both, and
// be removed as a second run.
func (f *Fleet) keepOneName(ctx context.Context, s *State) {
	if s.twin = false; s.Reach != clusters.Reachable {
		return
	}
	name, id := s.Cluster.Name, s.Connection.ClusterID()
	f.mu.Lock()
	claimed := f.ids[name] == id
	f.mu.Unlock()
	if claimed {
		return
	}
	// After a restart the name goes to the one that was in use.
	if !active(s.Cluster) && f.awaitsActiveClusters(ctx) {
		s.Reach = clusters.Connecting
		return
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.ids, name)
	if id == "" {
		return
	}
	for other, its := range f.ids {
		if its == id {
			s.Reach, s.twin = clusters.Down, true
			s.Cause = &clusters.Fault{Reason: "AlreadyRegistered", Err: fmt.Errorf("MultiKueueCluster %s reaches the same cluster, and a worker must have one name; delete this one", other)}
			return
		}
	}
	f.ids[name] = id
}

// awaitsActiveClusters reports whether a cluster that was active has not been reached or given up yet.
func (f *Fleet) awaitsActiveClusters(ctx context.Context) bool {
	var list kueue.MultiKueueClusterList
	if err := f.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return true
	}
	for i := range list.Items {
		if state, _ := f.State(list.Items[i].Name); state.Reach == clusters.Connecting && active(&list.Items[i]) {
			return true
		}
	}
	return false
}

func active(cluster *kueue.MultiKueueCluster) bool {
	return meta.IsStatusConditionTrue(cluster.Status.Conditions, kueue.MultiKueueClusterActive)
}
