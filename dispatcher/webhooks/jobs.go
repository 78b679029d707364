package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

// jobs serves the kinds that have managedBy.
type jobs struct {
	kinds  *adapters.Set
	router checks.Router
}

func (h jobs) handle(ctx context.Context, req admission.Request) (admission.Response, error) {
	// During an upgrade, the chart's webhooks and a replica's kinds differ for a moment.
	kind := h.kinds.For(schema.GroupKind{Group: req.Kind.Group, Kind: req.Kind.Kind})
	if kind == nil {
		return admission.Response{}, fmt.Errorf("this replica of the dispatcher does not have %s enabled; try again when its rollout is over", req.Kind.Kind)
	}
	job, old, err := Decode[api.Object](req)
	if err != nil {
		return admission.Response{}, err
	}
	queue := job.Labels[constants.QueueLabel]
	route, err := h.router.RouteOf(ctx, req.Namespace, queue)
	if err != nil {
		return admission.Response{}, err
	}
	if old != nil && old.Labels[constants.QueueLabel] != queue {
		// Most kinds make managedBy immutable, and for the rest the local operator has already
		// added its finalizers and children, which nobody would clean up.
		const next = "%s is fixed when a job is created, so delete the job and create it in that queue"
		path := strings.Join(kind.ManagedByPath(), ".")
		switch {
		case route == checks.MultiCluster && kind.NeedsManagedBy(job):
			return admission.Denied(fmt.Sprintf("LocalQueue %q sends its jobs to workers, but this one is set to run here: "+next, queue, path)), nil
		case route == checks.Local && !kind.RunsLocally(job):
			return admission.Denied(fmt.Sprintf("LocalQueue %q runs its jobs here, but this one is set to run on a worker: "+next, queue, path)), nil
		}
	}
	if route == checks.Local {
		return admission.Allowed(""), nil
	}
	response := review(job.Annotations)
	if !response.Allowed || old != nil || !kind.NeedsManagedBy(job) {
		return response, nil
	}
	if route == checks.MultiCluster {
		response.Patches = []jsonpatch.Operation{add(req.Object.Raw, kind.ManagedByPath(), kueue.MultiKueueControllerName)}
	} else if queue != "" {
		response = response.WithWarnings(fmt.Sprintf("LocalQueue %q, its ClusterQueue or one of its admission checks does not exist. "+
			"If it turns out to be a multi-cluster queue, this job will be rejected and has to be created again", queue))
	}
	return response, nil
}

// add sets the field at path, and creates the objects above it that are missing.
func add(object json.RawMessage, path []string, value any) jsonpatch.Operation {
	depth := 1
	for ; depth < len(path); depth++ {
		var fields map[string]json.RawMessage
		// Whatever is not an object is replaced, and then judged by the API server.
		_ = json.Unmarshal(object, &fields)
		if object = fields[path[depth-1]]; len(object) == 0 || object[0] != '{' {
			break
		}
	}
	for _, name := range slices.Backward(path[depth:]) {
		value = map[string]any{name: value}
	}
	return jsonpatch.NewOperation("add", "/"+strings.Join(path[:depth], "/"), value)
}
