package adoption

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

const (
	deploymentFramework  = "deployment"
	statefulSetFramework = "statefulset"
)

// service is what a Deployment and a StatefulSet have in common.
type service struct {
	client.Object
	framework string
	template  *corev1.PodTemplateSpec
	replicas  int32
	ready     int32
	// strategy points at the object's update strategy.
	strategy any
}

func ofDeployment(d *appsv1.Deployment) service {
	return service{d, deploymentFramework, &d.Spec.Template, ptr.Deref(d.Spec.Replicas, 1), d.Status.ReadyReplicas, &d.Spec.Strategy}
}

func ofStatefulSet(s *appsv1.StatefulSet) service {
	return service{s, statefulSetFramework, &s.Spec.Template, ptr.Deref(s.Spec.Replicas, 1), s.Status.ReadyReplicas, &s.Spec.UpdateStrategy}
}

func decodeUpdate(req admission.Request) (current, old service, err error) {
	if req.Kind.Kind == "Deployment" {
		return decodeAs(req, ofDeployment)
	}
	return decodeAs(req, ofStatefulSet)
}

func decodeAs[T any](req admission.Request, view func(*T) service) (service, service, error) {
	current, old, err := webhooks.Decode[T](req)
	if err != nil || old == nil {
		return service{}, service{}, errors.Join(errors.New("the request is not an update of a Deployment or StatefulSet"), err)
	}
	return view(current), view(old), nil
}

func (s service) queue() string { return s.GetLabels()[constants.QueueLabel] }

// parent is the framework under which Kueue gates the service's new Pods, if it does.
func (s service) parent() string {
	return s.template.Annotations[podconstants.SuspendedByParentAnnotation]
}

// adopts reports whether an update is the one that Kueue's webhooks leave to us.
func adopts(current, old service) bool {
	return old.queue() == "" && current.queue() != "" && old.ready > 0
}
