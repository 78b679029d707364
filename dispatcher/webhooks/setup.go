package webhooks

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

// PodGateConfiguration is a webhook configuration of its own, so that it can outlive the release.
const PodGateConfiguration = config.Name + "-pod-gate"

// Setup registers the handlers, at the paths that the chart names, and the exemptions controller.
func Setup(ctx context.Context, mgr manager.Manager, server webhook.Server, cfg *config.Configuration, kinds *adapters.Set, workloads *mirror.Workloads) error {
	// A standby runs no controller that would start these.
	for _, obj := range routeObjects() {
		if _, err := mgr.GetCache().GetInformer(ctx, obj); err != nil {
			return err
		}
	}
	away := &awayIndex{filled: workloads.Filled(), counts: map[string]int{}}
	workloads.Follow(away.file)
	// The pod gate cannot answer before, so a rolling update must keep the old replicas until then.
	if err := mgr.AddReadyzCheck("workloads", func(*http.Request) error {
		select {
		case <-workloads.Filled():
		default:
			if slices.Contains(kinds.Watched(), adapters.Pod) {
				return errors.New("the Workloads have not been read yet")
			}
		}
		return nil
	}); err != nil {
		return err
	}
	router := checks.Router{Cache: mgr.GetCache(), Live: mgr.GetAPIReader()}
	Register(server, "/jobs", jobs{kinds: kinds, router: router}.handle)
	Register(server, "/annotations", annotations{router: router}.handle)
	Register(server, "/pod-gate", podGate{kinds: kinds, router: router, away: away.has}.handle)
	Register(server, "/group-size", groupSize(cfg.LeaderWorkerSet).handle)
	return setupExemptions(mgr, away.has)
}

// Register serves a handler. Its errors fail the request, as a webhook that is down would.
func Register(server webhook.Server, path string, handle func(context.Context, admission.Request) (admission.Response, error)) {
	server.Register(path, &admission.Webhook{Handler: admission.HandlerFunc(func(ctx context.Context, req admission.Request) admission.Response {
		response, err := handle(ctx, req)
		if err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
		return response
	})})
}

// Decode reads a request's objects as T. On CREATE the old one is nil.
func Decode[T any](req admission.Request) (current, old *T, err error) {
	err = json.Unmarshal(req.Object.Raw, &current)
	if len(req.OldObject.Raw) > 0 {
		err = errors.Join(err, json.Unmarshal(req.OldObject.Raw, &old))
	}
	if err == nil && current == nil {
		err = errors.New("the request has no object")
	}
	return current, old, err
}

// Patch allows a request with the changes between two views of its object. What the views leave
// out stays as it is.
func Patch(from, to any) (admission.Response, error) {
	before, err := json.Marshal(from)
	if err != nil {
		return admission.Response{}, err
	}
	after, err := json.Marshal(to)
	return admission.PatchResponseFromRaw(before, after), err
}
