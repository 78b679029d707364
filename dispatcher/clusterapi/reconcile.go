package clusterapi

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
)

// recheckInterval is how soon a due token, a freed name or the open gate is noticed. It costs no request.
const recheckInterval = time.Second

type reconciler struct {
	client   client.Client
	live     client.Reader
	recorder events.EventRecorder
	sources  clusters.Source
	mayWrite func() bool

	// namespace holds the Secrets that we make.
	namespace string
	selector  labels.Selector
	identity  identity.Identity
	stores    map[string]*clusterStore
	// schedules has a *schedule for each Cluster. After a restart every token is due, which also
	// brings the role up to date with the configuration.
	schedules sync.Map
}

// subject is one Cluster and what stands under its name.
type subject struct {
	key types.NamespacedName
	// cluster is shared and read-only. It is nil when it is gone, or its namespace is not searched.
	cluster *clusterv1.Cluster
	// ours or foreign is the MultiKueueCluster, if there is one.
	ours, foreign *kueue.MultiKueueCluster
	schedule      *schedule
}

func (s *subject) made(o client.Object) bool {
	return o.GetAnnotations()[api.ClusterAPIClusterAnnotation] == s.key.String()
}

func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: recheckInterval}
	if !r.mayWrite() || !r.listed(req.Namespace) {
		return again, nil
	}
	s, err := r.observe(ctx, req.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	var condition *metav1.Condition
	switch {
	case s.cluster != nil && paused(s.cluster):
		// Nothing is added, changed or removed. But a token that ran out would cost running jobs.
		if s.ours != nil {
			_ = r.keepToken(ctx, s) // logged there, and a paused Cluster's status is left alone
		}
		return again, nil
	case r.wanted(s.cluster):
		condition, err = r.join(ctx, s)
	default:
		condition, err = r.leave(ctx, s)
	}
	// The cache was behind.
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return again, nil
	}
	if s.cluster == nil && err != nil {
		return reconcile.Result{}, err
	}
	if err != nil {
		condition = failure(err)
	}
	// An error would slow the reconciles down, and the renewals with them.
	if err := r.report(ctx, s.cluster, condition); err != nil {
		log.FromContext(ctx).Error(err, "Cannot report on the Cluster")
		return reconcile.Result{RequeueAfter: longestRetry}, nil
	}
	if condition != nil {
		return again, nil
	}
	r.schedules.Delete(s.key)
	return reconcile.Result{}, nil
}

// listed reports whether a Cluster's absence from the store means anything.
func (r *reconciler) listed(namespace string) bool {
	if store := r.stores[namespace]; store != nil {
		state, _ := store.State()
		return state == cache.Synced
	}
	return true
}

func (r *reconciler) observe(ctx context.Context, key types.NamespacedName) (*subject, error) {
	stored, _ := r.schedules.LoadOrStore(key, &schedule{})
	s := &subject{key: key, schedule: stored.(*schedule)}
	if store := r.stores[key.Namespace]; store != nil {
		s.cluster = store.Lookup(key)
	}
	worker := &kueue.MultiKueueCluster{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: key.Name}, worker); err != nil {
		return s, client.IgnoreNotFound(err)
	}
	if s.made(worker) {
		s.ours = worker
	} else {
		s.foreign = worker
	}
	return s, nil
}

func (r *reconciler) wanted(cluster *clusterv1.Cluster) bool {
	return cluster != nil && cluster.DeletionTimestamp == nil && r.selector.Matches(labels.Set(cluster.Labels))
}

func paused(cluster *clusterv1.Cluster) bool {
	_, annotated := cluster.Annotations[clusterv1.PausedAnnotation]
	return annotated || cluster.Spec.Paused != nil && *cluster.Spec.Paused
}
