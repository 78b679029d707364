package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
)

const reasonTwin = "AlreadyRegistered"

// keepOneName takes a worker for down under a second name, where every copy would seem to be a
// second run, and be removed. The verdict is a condition, so it outlasts restarts and outages.
func (f *Fleet) keepOneName(ctx context.Context, s *State) error {
	if s.Reach != clusters.Reachable {
		return nil
	}
	if id := cmp.Or(s.Cluster.Annotations[api.ClusterIDAnnotation], string(s.Connection.ClusterID())); id != "" {
		var all kueue.MultiKueueClusterList
		if claimOf(s.Cluster) != id {
			if err := f.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
				return err
			}
		}
		if holder := f.claim(s.Cluster.Name, id, all.Items); holder == s.Cluster.Name {
			set(s.Cluster, api.SoleNameCondition, true, "SoleName", fmt.Sprintf("It stands for the cluster with the ID %q", id))
		} else {
			set(s.Cluster, api.SoleNameCondition, false, reasonTwin, fmt.Sprintf("MultiKueueCluster %s reaches the same cluster, and a worker must have one name; delete this one", holder))
		}
	}
	if isTwin(s.Cluster) {
		why := meta.FindStatusCondition(s.Cluster.Status.Conditions, api.SoleNameCondition).Message
		s.Reach, s.Cause = clusters.Down, &clusters.Fault{Reason: reasonTwin, Err: errors.New(why)}
	}
	return nil
}

// claim returns the name that stands for a cluster's ID, which is the given one unless another was first.
// Claims that this process has not judged yet are taken from the stored clusters.
func (f *Fleet) claim(name, id string, stored []kueue.MultiKueueCluster) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claims[name] == id {
		return name
	}
	f.claims[name] = ""
	for other, its := range f.claims {
		if its == id {
			return other
		}
	}
	if i := slices.IndexFunc(stored, func(other kueue.MultiKueueCluster) bool {
		_, judged := f.claims[other.Name]
		return !judged && claimOf(&other) == id
	}); i >= 0 {
		return stored[i].Name
	}
	f.claims[name] = id
	return name
}

// claimOf reads the stored ID, which ends the condition's message in quotes whatever the words before it.
func claimOf(cluster *kueue.MultiKueueCluster) string {
	if c := meta.FindStatusCondition(cluster.Status.Conditions, api.SoleNameCondition); c != nil && c.Status == metav1.ConditionTrue {
		_, quoted, _ := strings.Cut(c.Message, `"`)
		id, _ := strconv.Unquote(`"` + quoted) // without one, nothing is claimed
		return id
	}
	return ""
}

func isTwin(cluster *kueue.MultiKueueCluster) bool {
	return meta.IsStatusConditionFalse(cluster.Status.Conditions, api.SoleNameCondition)
}
