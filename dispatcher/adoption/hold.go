package adoption

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

var (
	// surge asks for quota for all new Pods, and stops no old one before a new one is ready.
	surge = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("100%"))},
	}
	// standStill replaces no Pod. Kueue asks for a StatefulSet's quota without any new one.
	standStill = appsv1.StatefulSetUpdateStrategy{
		Type:          appsv1.RollingUpdateStatefulSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(math.MaxInt32))},
	}
)

// holdRollout holds the rollout of an adopted service, and holds it again when a tool that
// applies the original manifest takes the hold off.
func holdRollout(_ context.Context, req admission.Request) (admission.Response, error) {
	current, old, err := decodeUpdate(req)
	if err != nil {
		return admission.Response{}, err
	}
	before := current.DeepCopyObject()
	held := old.GetLabels()[api.AdoptionLabel] == api.AdoptionHeld
	switch {
	case current.GetLabels()[api.AdoptionLabel] == api.AdoptionReleased:
		return admission.Allowed(""), nil
	case !held && (!adopts(current, old) || current.parent() != current.framework || !current.stopsFirst()):
		return admission.Allowed(""), nil
	}
	own := old.GetAnnotations()[api.HeldStrategyAnnotation]
	if !current.holding() {
		encoded, err := json.Marshal(current.strategy)
		if err != nil {
			return admission.Response{}, err
		}
		own = string(encoded)
	}
	current.hold(own)
	response, err := webhooks.Patch(before, current.Object)
	if !held {
		response = response.WithWarnings(fmt.Sprintf("the rollout is held, and the old Pods keep serving, until LocalQueue %q has room for the new ones", current.queue()))
	}
	return response, err
}

// stopsFirst reports whether the service's own strategy would stop Pods that may never be replaced.
// A rolling Deployment is left to its strategy, unless that lets all of its Pods go.
func (s service) stopsFirst() bool {
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		return strategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	case *appsv1.DeploymentStrategy:
		if strategy.RollingUpdate == nil {
			return true
		}
		unavailable, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, int(s.replicas), false)
		return err == nil && unavailable >= int(s.replicas)
	}
	return false
}

func (s service) holding() bool {
	if strategy, ok := s.strategy.(*appsv1.StatefulSetUpdateStrategy); ok {
		// The API server may have defaulted other fields beside the partition.
		return strategy.RollingUpdate != nil && equality.Semantic.DeepEqual(strategy.RollingUpdate.Partition, standStill.RollingUpdate.Partition)
	}
	return equality.Semantic.DeepEqual(s.strategy, &surge)
}

func (s service) hold(own string) {
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		*strategy = standStill
	case *appsv1.DeploymentStrategy:
		*strategy = surge
	}
	s.SetLabels(with(s.GetLabels(), api.AdoptionLabel, api.AdoptionHeld))
	s.SetAnnotations(with(s.GetAnnotations(), api.HeldStrategyAnnotation, own))
}

// restore puts the service's own strategy back, unless it has been given another since.
func (s service) restore() error {
	if !s.holding() {
		return nil
	}
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		*strategy = appsv1.StatefulSetUpdateStrategy{}
	case *appsv1.DeploymentStrategy:
		*strategy = appsv1.DeploymentStrategy{}
	}
	if err := json.Unmarshal([]byte(s.GetAnnotations()[api.HeldStrategyAnnotation]), s.strategy); err != nil {
		return fmt.Errorf("annotation %s: %w; set the update strategy by hand, with the label %s=%s", api.HeldStrategyAnnotation, err, api.AdoptionLabel, api.AdoptionReleased)
	}
	return nil
}

func with(m map[string]string, key, value string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, m)
	result[key] = value
	return result
}

// recreates reports whether the Deployment's own strategy forbids old and new Pods to run together.
func recreates(d *appsv1.Deployment) bool {
	var own appsv1.DeploymentStrategy
	return json.Unmarshal([]byte(d.Annotations[api.HeldStrategyAnnotation]), &own) == nil && own.Type == appsv1.RecreateDeploymentStrategyType
}

// deploymentOf returns the key of a Pod's Deployment, which is empty if it has none.
func deploymentOf(pod metav1.ObjectMeta) client.ObjectKey {
	namespace, name, _ := strings.Cut(adapters.Siblings(&api.Object{ObjectMeta: pod}), "/")
	return client.ObjectKey{Namespace: namespace, Name: name}
}

// podHolder gates the new Pods of a held Recreate Deployment, so that they take quota and yet do
// not start beside the old ones.
type podHolder struct {
	router checks.Router
}

func (h podHolder) handle(ctx context.Context, req admission.Request) (admission.Response, error) {
	pod, _, err := webhooks.Decode[corev1.Pod](req)
	if err != nil {
		return admission.Response{}, err
	}
	key, gate := deploymentOf(pod.ObjectMeta), corev1.PodSchedulingGate{Name: api.AdoptionGate}
	if key.Name == "" || slices.Contains(pod.Spec.SchedulingGates, gate) {
		return admission.Allowed(""), nil
	}
	// The Pods follow the Deployment's update faster than a cache would.
	var d appsv1.Deployment
	if err := h.router.Live.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: key.Name}, &d); err != nil || d.Labels[api.AdoptionLabel] == "" || !recreates(&d) {
		return admission.Allowed(""), client.IgnoreNotFound(err)
	}
	// A copy on a worker would keep the gate for ever.
	if route, err := h.router.RouteOf(ctx, req.Namespace, pod.Labels[constants.QueueLabel]); err != nil || route != checks.Local {
		return admission.Allowed(""), err
	}
	held := pod.DeepCopy()
	held.Labels[api.AdoptionLabel] = api.AdoptionHeld
	held.Spec.SchedulingGates = append(held.Spec.SchedulingGates, gate)
	return webhooks.Patch(pod, held)
}
