package adoption

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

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
