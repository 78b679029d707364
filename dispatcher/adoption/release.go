package adoption

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"
	utilpod "sigs.k8s.io/kueue/pkg/util/pod"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

// recheck paces a held service. They are few, so their Pods and Workloads are not watched.
const recheck = 2 * time.Second

// releaser ends holds. It reads live, since letting a rollout go cannot be undone.
type releaser struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder
}

func setupRelease(mgr manager.Manager, router checks.Router) error {
	marked, err := labels.Parse(api.AdoptionLabel)
	if err != nil {
		return err
	}
	held, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: marked, DefaultTransform: cache.TransformStripManagedFields(),
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(held); err != nil {
		return err
	}
	r := releaser{client: mgr.GetClient(), live: router.Live, events: mgr.GetEventRecorder(config.Name)}
	itself := &handler.EnqueueRequestForObject{}
	owner := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, pod *corev1.Pod) []reconcile.Request {
		if key := deploymentOf(pod.ObjectMeta); key.Name != "" {
			return []reconcile.Request{{NamespacedName: key}}
		}
		return nil
	})
	if err := builder.ControllerManagedBy(mgr).Named("adopted-statefulsets").
		WatchesRawSource(source.Kind[client.Object](held, &appsv1.StatefulSet{}, itself)).
		Complete(untilDone(r.statefulSet)); err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).Named("adopted-deployments").
		WatchesRawSource(source.Kind[client.Object](held, &appsv1.Deployment{}, itself)).
		WatchesRawSource(source.Kind(held, &corev1.Pod{}, owner)).
		Complete(untilDone(r.deployment))
}

// untilDone repeats a step. A conflict is no error: a service's own controller writes it all through a rollout.
func untilDone(step func(context.Context, client.ObjectKey) (done bool, err error)) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		done, err := step(ctx, req.NamespacedName)
		if err == nil && !done || apierrors.IsConflict(err) {
			return reconcile.Result{RequeueAfter: recheck}, nil
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
}

func (r releaser) statefulSet(ctx context.Context, key client.ObjectKey) (bool, error) {
	var set appsv1.StatefulSet
	if err := r.live.Get(ctx, key, &set); err != nil {
		return false, err
	}
	s := ofStatefulSet(&set)
	switch set.Labels[api.AdoptionLabel] {
	case "":
		return true, nil
	case api.AdoptionHeld:
		var workloads kueue.WorkloadList
		if err := r.live.List(ctx, &workloads, client.InNamespace(key.Namespace), client.MatchingLabels{constants.JobUIDLabel: string(set.UID)}); err != nil {
			return false, err
		}
		if s.replicas > 0 && !slices.ContainsFunc(workloads.Items, admitted) {
			return false, nil
		}
		return false, r.release(ctx, s)
	}
	return true, r.forget(ctx, s)
}

func admitted(wl kueue.Workload) bool {
	return meta.IsStatusConditionTrue(wl.Status.Conditions, kueue.WorkloadAdmitted) && !meta.IsStatusConditionTrue(wl.Status.Conditions, kueue.WorkloadEvicted)
}

func (r releaser) deployment(ctx context.Context, key client.ObjectKey) (bool, error) {
	var d appsv1.Deployment
	if err := r.live.Get(ctx, key, &d); err != nil {
		return false, err
	}
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil {
		return false, err
	}
	var pods corev1.PodList
	if err := r.live.List(ctx, &pods, client.InNamespace(key.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return false, err
	}
	s := ofDeployment(&d)
	old, withQuota := census(&d, pods.Items)
	switch stage := d.Labels[api.AdoptionLabel]; {
	case stage == api.AdoptionHeld && old > 0 && withQuota < s.replicas:
		return false, nil
	case stage == api.AdoptionHeld, stage != "" && s.holding():
		return false, r.release(ctx, s)
	case stage != "" && old > 0 && recreates(&d):
		return false, nil
	case stage != "":
		// Before the Pods, so that none is gated afterwards.
		if err := r.forget(ctx, s); err != nil {
			return false, err
		}
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if before := pod.DeepCopy(); utilpod.Ungate(pod, api.AdoptionGate) {
			delete(pod.Labels, api.AdoptionLabel)
			if err := r.client.Patch(ctx, pod, client.StrategicMergeFrom(before)); client.IgnoreNotFound(err) != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// census counts the Pods from before the adoption that may still run, and the new ones that Kueue
// has let go. In a multi-cluster queue those stay gated, so the hold ends with the last old Pod.
func census(d *appsv1.Deployment, pods []corev1.Pod) (old, withQuota int32) {
	for i := range pods {
		pod := &pods[i]
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case utilpod.IsTerminated(pod), owner == nil, owner.Name != d.Name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]:
		case pod.Annotations[podconstants.SuspendedByParentAnnotation] == "":
			old++
		case pod.DeletionTimestamp == nil && !utilpod.HasGate(pod, podconstants.SchedulingGateName):
			withQuota++
		}
	}
	return old, withQuota
}

// release gives the service its own strategy back. The label tells holdRollout to let it be.
func (r releaser) release(ctx context.Context, s service) error {
	err := r.update(ctx, s, func() { s.GetLabels()[api.AdoptionLabel] = api.AdoptionReleased })
	if err == nil {
		r.events.Eventf(s.Object, nil, corev1.EventTypeNormal, "RolloutReleased", "Adopt", "The rollout into LocalQueue %q goes on under the service's own update strategy", s.queue())
	}
	return err
}

func (r releaser) forget(ctx context.Context, s service) error {
	return r.update(ctx, s, func() {
		delete(s.GetLabels(), api.AdoptionLabel)
		delete(s.GetAnnotations(), api.HeldStrategyAnnotation)
	})
}

func (r releaser) update(ctx context.Context, s service, mark func()) error {
	before := s.DeepCopyObject().(client.Object)
	if err := s.restore(); err != nil {
		return err
	}
	mark()
	return r.client.Patch(ctx, s.Object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
