package workers

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
)

// recheckInterval is how soon a change is seen that no watch tells of: a kubeconfig file, the
// progress of a drain, or the built-in controller's leaving. It costs no request.
const recheckInterval = time.Second

// Reconcile connects to a cluster, tells the Listener of it, and reports its state.
func (f *Fleet) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var cluster kueue.MultiKueueCluster
	if err := f.client.Get(ctx, req.NamespacedName, &cluster); err != nil {
		if apierrors.IsNotFound(err) {
			f.remove(req.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	w := f.worker(cluster.Name)
	f.connect(ctx, &cluster, w)

	reported := cluster.DeepCopy()
	state := f.look(reported, w)
	if err := f.keepOneName(ctx, &state); err != nil {
		return reconcile.Result{}, err
	}
	left := f.setConditions(state)
	f.publish(ctx, state)

	if f.MayWrite() {
		// A conflict brings a reconcile of its own.
		if err := f.write(ctx, &cluster, reported, left); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			log.FromContext(ctx).Error(err, "Cannot update the MultiKueueCluster")
		}
	}
	return reconcile.Result{RequeueAfter: recheckInterval}, nil
}

func (f *Fleet) connect(ctx context.Context, cluster *kueue.MultiKueueCluster, w *clusters.Worker) {
	credentials, err := f.Sources.Credentials(ctx, cluster)
	if err != nil {
		w.Disconnect(err)
		return
	}
	counted := rest.CopyConfig(credentials.Config)
	counted.Wrap(metrics.CountRequests(cluster.Name))
	f.mu.Lock()
	running := f.running
	f.mu.Unlock()
	w.Connect(log.IntoContext(running, log.Log.WithValues("worker", cluster.Name)), &clusters.Credentials{Config: counted, Fingerprint: credentials.Fingerprint})
}

func (f *Fleet) publish(ctx context.Context, state State) {
	name := state.Cluster.Name
	before, known := f.State(name)
	if known && same(before, state) {
		return
	}
	if before.Reach != state.Reach {
		log.FromContext(ctx).Info("The worker's reach changed", "reachable", state.Reach == clusters.Reachable, "cause", state.Cause)
	}
	f.Listener.SetWorker(state)
	metrics.ReportWorker(name, state.Reach == clusters.Reachable)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.states[name] = state
}

func same(a, b State) bool {
	return a.Reach == b.Reach && a.Revision == b.Revision && a.Cluster.ResourceVersion == b.Cluster.ResourceVersion
}

func (f *Fleet) write(ctx context.Context, stored, reported *kueue.MultiKueueCluster, left remains) error {
	cluster := stored.DeepCopy()
	strict := func() client.Patch {
		return client.MergeFromWithOptions(cluster.DeepCopy(), client.MergeFromWithOptimisticLock{})
	}
	if !equality.Semantic.DeepEqual(stored.Status, reported.Status) {
		patch := strict()
		cluster.Status = *reported.Status.DeepCopy()
		if err := f.client.Status().Patch(ctx, cluster, patch); err != nil {
			return err
		}
	}
	patch := strict()
	switch {
	case cluster.DeletionTimestamp == nil && controllerutil.AddFinalizer(cluster, api.ClusterFinalizer):
	case cluster.DeletionTimestamp != nil && left.mayGo && controllerutil.RemoveFinalizer(cluster, api.ClusterFinalizer):
		if left.objects > 0 {
			f.recorder.Eventf(cluster, nil, corev1.EventTypeWarning, "CopiesLeftBehind", "Delete",
				"The worker cannot be reached, and may still hold %d copies; delete what has the label %s=%s there", left.objects, kueue.MultiKueueOriginLabel, f.Origin)
		}
	default:
		return nil
	}
	return f.client.Patch(ctx, cluster, patch)
}

func (f *Fleet) remove(name string) {
	f.mu.Lock()
	w := f.workers[name]
	delete(f.workers, name)
	delete(f.states, name)
	delete(f.claims, name)
	f.mu.Unlock()
	if w != nil {
		// In this order, or its copies would seem to have been deleted on a healthy worker.
		f.Listener.RemoveWorker(name)
		w.Close()
		metrics.Forget(name)
	}
}
