package checks

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

const (
	probeInterval = 5 * time.Second
	// The built-in controller answers within milliseconds. Once it has been seen there may be
	// running jobs, and a leader that has only just started, so it is given longer.
	quietWhenFresh    = time.Second
	quietAfterBuiltIn = 3 * time.Second
)

// reconciler handles all checks as one, since they share the gate and are few.
type reconciler struct {
	client client.Client
	events events.EventRecorder
	gate   *Gate
	probe  func(ctx context.Context, quiet time.Duration) (metav1.Condition, error)

	// verdict is the Dispatching condition as last found. It is the zero value at start.
	verdict   metav1.Condition
	nextProbe time.Time
}

// Setup adds the controller of the checks' conditions, and returns the gate that it keeps.
func Setup(mgr manager.Manager) (*Gate, error) {
	r := &reconciler{
		client: mgr.GetClient(),
		events: mgr.GetEventRecorder(config.Name),
		gate:   newGate(),
		probe:  prober{writer: mgr.GetClient(), live: mgr.GetAPIReader()}.probe,
	}
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	// The gate has to open before the first check exists, or no worker would ever turn Active.
	atStart := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		queue.Add(reconcile.Request{})
		return nil
	})
	return r.gate, builder.ControllerManagedBy(mgr).
		Named("admissionchecks").
		WatchesRawSource(atStart).
		Watches(&kueue.AdmissionCheck{}, all).
		Watches(&kueue.MultiKueueConfig{}, all).
		Watches(&kueue.MultiKueueCluster{}, all).
		WithOptions(controller.Options{
			RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, probeInterval),
			ReconciliationTimeout: time.Minute,
		}).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var list kueue.AdmissionCheckList
	if err := r.client.List(ctx, &list); err != nil {
		return reconcile.Result{}, err
	}
	checks := slices.DeleteFunc(list.Items, func(c kueue.AdmissionCheck) bool { return !Ours(&c) })
	anyForeign := slices.ContainsFunc(checks, foreign)
	rewritten := slices.ContainsFunc(checks, func(c kueue.AdmissionCheck) bool { return claimed(c) && foreign(c) })

	switch {
	case rewritten, anyForeign && r.gate.Open():
		r.conclude(ctx, builtInRuns)
	case r.verdict.Reason == "" && !anyForeign && slices.ContainsFunc(checks, claimed):
		// An ordinary restart: a running built-in controller would not have left our words standing.
		r.conclude(ctx, dispatching)
	}

	if r.verdict == dispatching {
		// The gate opens when the cache shows no inherited condition, so that any foreign one from then on is news.
		r.gate.set(!anyForeign)
		return reconcile.Result{}, r.writeAll(ctx, checks)
	}
	if err := r.writeAll(ctx, checks); err != nil {
		return reconcile.Result{}, err
	}
	if wait := time.Until(r.nextProbe); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	quiet := quietWhenFresh
	if anyForeign || r.verdict.Reason != "" {
		quiet = quietAfterBuiltIn
	}
	verdict, err := r.probe(ctx, quiet)
	if err != nil {
		return reconcile.Result{}, err
	}
	r.conclude(ctx, verdict)
	// The checks were read before the probe.
	return reconcile.Result{RequeueAfter: time.Millisecond}, nil
}

func (r *reconciler) conclude(ctx context.Context, verdict metav1.Condition) {
	if verdict != dispatching {
		r.gate.set(false)
		r.nextProbe = time.Now().Add(probeInterval)
	}
	if verdict != r.verdict {
		log.FromContext(ctx).Info(verdict.Message, "dispatching", verdict == dispatching, "reason", verdict.Reason)
	}
	r.verdict = verdict
}

func (r *reconciler) writeAll(ctx context.Context, checks []kueue.AdmissionCheck) error {
	if r.verdict.Reason == "" {
		return nil
	}
	var errs []error
	for i := range checks {
		// After a conflict, the watch brings the newer check.
		if err := r.write(ctx, &checks[i]); !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}

func (r *reconciler) write(ctx context.Context, check *kueue.AdmissionCheck) error {
	conditions := []metav1.Condition{r.verdict}
	if r.verdict == dispatching {
		more, err := r.describe(ctx, check)
		if err != nil {
			return err
		}
		conditions = slices.Concat(more, conditions)
	}
	before, changed := check.DeepCopy(), false
	for _, c := range conditions {
		c.ObservedGeneration = check.Generation
		changed = meta.SetStatusCondition(&check.Status.Conditions, c) || changed
	}
	if !changed {
		return nil
	}
	if err := r.client.Status().Patch(ctx, check, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	if was := meta.FindStatusCondition(before.Status.Conditions, api.DispatchingCondition); was == nil || was.Reason != r.verdict.Reason {
		severity := corev1.EventTypeWarning
		if r.verdict == dispatching {
			severity = corev1.EventTypeNormal
		}
		r.events.Eventf(check, nil, severity, r.verdict.Reason, "Dispatch", "%s", r.verdict.Message)
	}
	return nil
}

func (r *reconciler) describe(ctx context.Context, check *kueue.AdmissionCheck) ([]metav1.Condition, error) {
	cfg, clusters, err := read(ctx, r.client, check)
	if errors.Is(err, ErrBadConfig) {
		return badConfig(err), nil
	}
	if err != nil {
		return nil, err
	}
	pool, faults := resolve(check.Name, cfg, clusters)
	return poolConditions(pool.Workers, clusters, faults), nil
}
