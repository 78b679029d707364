package workers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
)

// remains is what a draining worker still has.
type remains struct {
	objects int
	// mayGo is set when no job is left, and nothing that could still be removed.
	mayGo bool
}

// setConditions brings the status of s.Cluster up to date. While a worker is being tried, what was said of it stands.
func (f *Fleet) setConditions(s State) remains {
	switch s.Reach {
	case clusters.Reachable:
		set(s.Cluster, kueue.MultiKueueClusterActive, true, "Active", "Connected")
		setServesAll(s)
	case clusters.Down:
		setInactive(s)
		// It is not known any more, and the last lists may have failed with the link.
		meta.RemoveStatusCondition(&s.Cluster.Status.Conditions, api.ServesAllCondition)
	}
	if !api.Draining(s.Cluster) {
		meta.RemoveStatusCondition(&s.Cluster.Status.Conditions, api.DrainedCondition)
		return remains{}
	}
	jobs, objects, ok := f.Listener.Load(s.Cluster.Name)
	if !ok {
		return remains{}
	}
	if isTwin(s.Cluster) {
		objects = 0 // they are the other name's
	}
	if jobs == 0 {
		set(s.Cluster, api.DrainedCondition, true, "Drained", "No job is left")
	} else {
		set(s.Cluster, api.DrainedCondition, false, "Draining", fmt.Sprintf("Jobs left: %d. Those that may not move stay until they end", jobs))
	}
	return remains{objects: objects, mayGo: jobs == 0 && (s.Reach == clusters.Down || s.Reach == clusters.Reachable && objects == 0)}
}

func set(cluster *kueue.MultiKueueCluster, name string, on bool, reason, message string) {
	status := metav1.ConditionFalse
	if on {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&cluster.Status.Conditions, metav1.Condition{
		Type: name, Status: status, Reason: reason, Message: message, ObservedGeneration: cluster.Generation,
	})
}

func setInactive(s State) {
	reason, message := "ClientConnectionFailed", s.Cause.Error()
	if fault, ok := errors.AsType[*clusters.Fault](s.Cause); ok {
		reason = fault.Reason
	} else if stored := meta.FindStatusCondition(s.Cluster.Status.Conditions, kueue.MultiKueueClusterActive); stored != nil {
		// A network error's details change with each attempt, and are not worth a write.
		if gist, _, _ := strings.Cut(message, ":"); strings.HasPrefix(stored.Message, gist) {
			message = stored.Message
		}
	}
	set(s.Cluster, kueue.MultiKueueClusterActive, false, reason, message)
}

func setServesAll(s State) {
	lacks := slices.Concat(slices.Compact(slices.Sorted(maps.Values(s.Unserved))), s.Hidden)
	if len(lacks) == 0 {
		set(s.Cluster, api.ServesAllCondition, true, "ServesAll", "Serves every enabled kind")
		return
	}
	for i := range lacks {
		lacks[i] = s.Cluster.Name + ": " + lacks[i]
	}
	set(s.Cluster, api.ServesAllCondition, false, "Incomplete", strings.Join(lacks, ". "))
}
