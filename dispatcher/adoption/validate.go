package adoption

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kueueconstants "sigs.k8s.io/kueue/pkg/constants"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	utilpod "sigs.k8s.io/kueue/pkg/util/pod"
	kueuewebhook "sigs.k8s.io/kueue/pkg/util/webhook"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

type validator struct {
	kinds  *adapters.Set
	router checks.Router
}

func (v validator) handle(ctx context.Context, req admission.Request) (admission.Response, error) {
	current, old, err := decodeUpdate(req)
	// A LeaderWorkerSet's own StatefulSets inherit its labels, and Kueue does not judge them.
	if err != nil || !adopts(current, old) || current.framework == statefulSetFramework && current.parent() != "" && current.parent() != statefulSetFramework {
		return admission.Allowed(""), err
	}
	if errs := kueueRules(current, old); len(errs) > 0 {
		return admission.Denied(errs.ToAggregate().Error()), nil
	}
	queue := current.queue()
	route, err := v.router.RouteOf(ctx, req.Namespace, queue)
	switch {
	case err != nil || route == checks.Local:
		return admission.Allowed(""), err
	case route == checks.Unknown:
		return admission.Denied(fmt.Sprintf("LocalQueue %q, its ClusterQueue or one of its admission checks does not exist, "+
			"and a running service cannot change its queue later; create the queue first", queue)), nil
	case current.GetAnnotations()[api.MoveToWorkerAnnotation] != "true":
		return admission.Denied(fmt.Sprintf("LocalQueue %q is a multi-cluster queue: the Pods would move to a worker, and neither Service traffic "+
			`nor volumes follow them. To move them all the same, set the annotation %s: "true"`, queue, api.MoveToWorkerAnnotation)), nil
	case !v.kinds.Enabled(current.framework):
		return admission.Denied(fmt.Sprintf("LocalQueue %q is a multi-cluster queue, but the dispatcher does not have this kind enabled; "+
			"add %q to integrations.frameworks", queue, current.framework)), nil
	}
	return admission.Allowed(""), nil
}

// kueueRules is what Kueue demands of an update to a running service, but for an unchanged queue name.
func kueueRules(current, old service) field.ErrorList {
	labels, annotations := field.NewPath("metadata", "labels"), field.NewPath("metadata", "annotations")
	errs := kueuewebhook.ValidateAdmissionGatedByAnnotationOnUpdate(old, current)
	for _, fault := range validation.IsDNS1123Subdomain(current.queue()) {
		errs = append(errs, field.Invalid(labels.Key(constants.QueueLabel), current.queue(), fault))
	}
	if key := kueueconstants.ElasticJobAnnotation; current.GetAnnotations()[key] == "true" {
		errs = append(errs, field.Forbidden(annotations.Key(key), "a service cannot be an elastic job"))
	}
	if key := constants.WorkloadPriorityClassLabel; (current.GetLabels()[key] == "") != (old.GetLabels()[key] == "") {
		errs = append(errs, field.Forbidden(labels.Key(key), "a running service cannot gain or lose its priority class"))
	}
	if current.framework != statefulSetFramework {
		return errs
	}
	const apart = "cannot change under a queue; change it first, and add the queue name in an update of its own"
	if !equality.Semantic.DeepEqual(utilpod.SpecShape(&current.template.Spec), utilpod.SpecShape(&old.template.Spec)) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "template", "spec"), "what the Pods request, and where they may run, "+apart))
	}
	if current.replicas != old.replicas && current.replicas != 0 {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "replicas"), apart))
	}
	return errs
}
