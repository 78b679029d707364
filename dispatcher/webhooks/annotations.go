package webhooks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// steering lists the annotations that decide where a job runs.
var steering = []string{
	api.RequiredClustersAnnotation, api.RequiredClusterSelectorAnnotation,
	api.PreferredClustersAnnotation, api.PreferredClusterSelectorAnnotation,
	api.MoveAnnotation, api.PodPlacementAnnotation,
}

// review refuses malformed annotations of ours, and warns of those that look misspelt.
func review(annotations map[string]string) admission.Response {
	if err := placement.ValidateAnnotations(annotations); err != nil {
		return admission.Denied(err.Error())
	}
	response := admission.Allowed("")
	for key := range annotations {
		if strings.HasPrefix(key, api.Group+"/") && !slices.Contains(steering, key) && key != api.MoveToWorkerAnnotation && key != api.HeldStrategyAnnotation {
			response = response.WithWarnings(fmt.Sprintf("the dispatcher does not know the annotation %q, so it has no effect on this job", key))
		}
	}
	return response
}

// annotations serves the kinds that have no managedBy.
type annotations struct {
	router checks.Router
}

type metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type templated struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Template struct {
			Metadata metadata `json:"metadata"`
		} `json:"template"`
	} `json:"spec"`
}

func (h annotations) handle(ctx context.Context, req admission.Request) (admission.Response, error) {
	obj, old, err := Decode[templated](req)
	if err != nil {
		return admission.Response{}, err
	}
	route, err := h.router.RouteOf(ctx, req.Namespace, obj.Metadata.Labels[constants.QueueLabel])
	if err != nil || route == checks.Local {
		return admission.Allowed(""), err
	}
	own := review(obj.Metadata.Annotations)
	if !own.Allowed || req.Kind.Kind != "Deployment" {
		return own, nil
	}
	if old == nil {
		old = &templated{}
	}
	// A Deployment is dispatched as its Pods, so that is where the annotations have to be.
	wanted := *obj
	wanted.Spec.Template.Metadata.Annotations = handDown(obj.Spec.Template.Metadata.Annotations, obj.Metadata.Annotations, old.Metadata.Annotations)
	pods := review(wanted.Spec.Template.Metadata.Annotations)
	if !pods.Allowed {
		return pods, nil
	}
	response, err := Patch(obj, wanted)
	return response.WithWarnings(slices.Concat(own.Warnings, pods.Warnings)...), err
}

// handDown returns a template's annotations with those of its Deployment. One that the
// Deployment has lost goes too, unless the template has been given a value of its own.
func handDown(template, deployment, before map[string]string) map[string]string {
	result := map[string]string{}
	maps.Copy(result, template)
	for _, key := range steering {
		if value, set := deployment[key]; set {
			result[key] = value
		} else if was, had := before[key]; had && was == result[key] {
			delete(result, key)
		}
	}
	return result
}
