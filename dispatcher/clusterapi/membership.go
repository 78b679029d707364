package clusterapi

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// join makes or keeps the MultiKueueCluster. Once it exists, its own probes judge the control plane.
func (r *reconciler) join(ctx context.Context, s *subject) (*metav1.Condition, error) {
	switch {
	case s.foreign != nil:
		return registered(reasonNameTaken, "MultiKueueCluster %s was not made for this Cluster, and is left alone; delete it to have this Cluster registered", s.key.Name), nil
	case s.ours == nil && !meta.IsStatusConditionTrue(s.cluster.Status.Conditions, clusterv1.ClusterControlPlaneAvailableCondition):
		return registered(reasonWaiting, "The condition %s is not True yet", clusterv1.ClusterControlPlaneAvailableCondition), nil
	}
	if s.ours != nil {
		if err := r.follow(ctx, s); err != nil {
			return nil, err
		}
	}
	if err := r.keepToken(ctx, s); err != nil {
		return nil, err
	}
	if _, err := renewalInterval(s.cluster); err != nil {
		return nil, err
	}
	return registered(reasonRegistered, "Registered as MultiKueueCluster %s", s.key.Name), nil
}

func (r *reconciler) follow(ctx context.Context, s *subject) error {
	worker := s.ours.DeepCopy()
	describe(worker, s.cluster)
	if equality.Semantic.DeepEqual(worker, s.ours) {
		return nil
	}
	return r.client.Patch(ctx, worker, client.MergeFromWithOptions(s.ours, client.MergeFromWithOptimisticLock{}))
}

// describe sets what follows from the Cluster. Labels and annotations that others added stay.
func describe(worker *kueue.MultiKueueCluster, cluster *clusterv1.Cluster) {
	for key := range strings.SplitSeq(worker.Annotations[api.CopiedLabelsAnnotation], ",") {
		delete(worker.Labels, key)
	}
	for key, value := range cluster.Labels {
		metav1.SetMetaDataLabel(&worker.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, api.CopiedLabelsAnnotation, strings.Join(slices.Sorted(maps.Keys(cluster.Labels)), ","))
	metav1.SetMetaDataAnnotation(&worker.ObjectMeta, api.ClusterAPIClusterAnnotation, client.ObjectKeyFromObject(cluster).String())
	worker.Spec.ClusterSource = kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: secretName(cluster.Name)}}
}

// leave deletes the MultiKueueCluster, which drains it, and then the identity on a worker that
// lives on. It returns no condition when nothing is left to do.
func (r *reconciler) leave(ctx context.Context, s *subject) (*metav1.Condition, error) {
	if s.ours != nil {
		err := r.drain(ctx, s)
		if s.cluster != nil {
			_ = r.keepToken(ctx, s) // logged there; the token in hand may well outlast the drain
		}
		return registered(reasonDraining, "MultiKueueCluster %s is removed when its jobs have left", s.key.Name), err
	}
	// Only these reasons say that the identity is ours, and not that of a worker joined by hand.
	if s.cluster == nil || s.cluster.DeletionTimestamp != nil || s.foreign != nil ||
		!slices.Contains([]string{reasonRegistered, reasonDraining, reasonRevoking}, reasonOf(s.cluster)) {
		return nil, nil
	}
	if err := r.attempt(ctx, s, r.revoke); err != nil {
		return registered(reasonRevoking, "%.1000s", err), nil
	}
	return nil, nil
}

func (r *reconciler) drain(ctx context.Context, s *subject) error {
	if s.ours.DeletionTimestamp != nil {
		return nil
	}
	// A drain cannot be undone, so the cache's word is not enough. A list, unlike a get, tells a
	// missing Cluster from a missing CRD.
	if r.stores[s.key.Namespace] != nil {
		var list clusterv1.ClusterList
		if err := r.live.List(ctx, &list, client.InNamespace(s.key.Namespace), client.MatchingFields{"metadata.name": s.key.Name}); err != nil {
			return err
		}
		if len(list.Items) > 0 && (r.wanted(&list.Items[0]) || paused(&list.Items[0])) {
			return nil
		}
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, s.ours, client.Preconditions{UID: &s.ours.UID}))
}
