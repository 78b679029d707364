package clusters

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

type queueStores struct {
	namespaces    *cache.Store[corev1.Namespace, *corev1.Namespace]
	localQueues   *cache.Store[kueue.LocalQueue, *kueue.LocalQueue]
	clusterQueues *cache.Store[kueue.ClusterQueue, *kueue.ClusterQueue]
	cohorts       *cache.Store[kueue.Cohort, *kueue.Cohort]
	flavors       *cache.Store[kueue.ResourceFlavor, *kueue.ResourceFlavor]
}

func newQueueStores(w *Worker) queueStores {
	resource := kueue.SchemeGroupVersion.WithResource
	return queueStores{
		namespaces: addSetting[corev1.Namespace](w, corev1.SchemeGroupVersion.WithResource("namespaces"), nil),
		localQueues: addSetting(w, resource("localqueues"), func(q *kueue.LocalQueue) bool {
			return meta.IsStatusConditionTrue(q.Status.Conditions, kueue.LocalQueueActive)
		}),
		clusterQueues: addSetting(w, resource("clusterqueues"), func(q *kueue.ClusterQueue) bool {
			return meta.IsStatusConditionTrue(q.Status.Conditions, kueue.ClusterQueueActive)
		}),
		cohorts: addSetting[kueue.Cohort](w, resource("cohorts"), nil),
		flavors: addSetting[kueue.ResourceFlavor](w, resource("resourceflavors"), nil),
	}
}

// addSetting mirrors a resource whose status matters only for being active. The usage in a
// queue's status changes with every job, and wakes nobody.
func addSetting[T any, P cache.Pointer[T]](w *Worker, resource schema.GroupVersionResource, active func(P) bool) *cache.Store[T, P] {
	return addMirror[T, P](w, cache.Options[T]{Resource: resource, OnChange: func(before, after *T) {
		if before == nil || after == nil || edited(P(before), P(after)) || active != nil && active(before) != active(after) {
			w.changed()
		}
	}})
}

func edited(before, after metav1.Object) bool {
	return before.GetGeneration() != after.GetGeneration() || !maps.Equal(before.GetLabels(), after.GetLabels()) ||
		(before.GetDeletionTimestamp() == nil) != (after.GetDeletionTimestamp() == nil)
}

// Queues is a worker's Kueue set-up. Its objects are shared and read-only.
type Queues struct {
	LocalQueues   []*kueue.LocalQueue
	ClusterQueues []*kueue.ClusterQueue
	Cohorts       []*kueue.Cohort
	Flavors       []*kueue.ResourceFlavor
}

// Queues returns the set-up as last seen. The error says what the worker does not let us read.
func (w *Worker) Queues() (*Queues, error) {
	q := w.queues
	if err := unreadable(q.localQueues, q.clusterQueues, q.cohorts, q.flavors); err != nil {
		return nil, err
	}
	return &Queues{q.localQueues.List(), q.clusterQueues.List(), q.cohorts.List(), q.flavors.List()}, nil
}

// Namespaces returns the labels of each namespace that is not being deleted.
func (w *Worker) Namespaces() (map[string]map[string]string, error) {
	if err := unreadable(w.queues.namespaces); err != nil {
		return nil, err
	}
	labels := map[string]map[string]string{}
	for _, ns := range w.queues.namespaces.List() {
		if ns.DeletionTimestamp == nil {
			labels[ns.Name] = ns.Labels
		}
	}
	return labels, nil
}

// ClusterID is the UID of the worker's kube-system, or empty if it does not let us read namespaces.
func (w *Worker) ClusterID() types.UID {
	if ns := w.queues.namespaces.Lookup(types.NamespacedName{Name: metav1.NamespaceSystem}); ns != nil && unreadable(w.queues.namespaces) == nil {
		return ns.UID
	}
	return ""
}

func unreadable(mirrors ...mirror) error {
	for _, m := range mirrors {
		if state, err := m.State(); state == cache.Unreadable {
			return err
		}
	}
	return nil
}
