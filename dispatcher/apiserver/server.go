// Package apiserver serves the API in api/v1alpha1, so that people who can reach only the
// management cluster see their jobs, Pods and logs on the workers.
//
// It is a few handlers on the webhook server, on every replica. Listings come from the mirror
// of the Workloads, since the API server takes seconds to send thousands of whole ones. Workers
// are read on demand, over connections that dispatching does not use.
package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/config/chart"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

var root = "/apis/" + v1alpha1.GroupVersion.String()

type server struct {
	reads    *semaphore.Weighted
	config   *config.Configuration
	kinds    *adapters.Set
	children map[string][]schema.GroupVersionResource
	sources  clusters.Source
	// cached and live read the management cluster.
	cached, live client.Reader
	jobs         *jobIndex
	access       *access
}

// Setup serves the API on a webhook server that has the option AskForClientCertificate.
func Setup(mgr manager.Manager, hooks webhook.Server, cfg *config.Configuration, kinds *adapters.Set, workloads *mirror.Workloads, sources clusters.Source) error {
	children, err := chart.Children()
	if err != nil {
		return err
	}
	access, err := newAccess(mgr)
	if err != nil {
		return err
	}
	s := &server{
		config: cfg, kinds: kinds, children: children, sources: sources,
		cached: mgr.GetClient(), live: mgr.GetAPIReader(), jobs: newJobIndex(workloads), access: access,
		reads: semaphore.NewWeighted(readsAtOnce),
	}
	workloads.Follow(s.jobs.file)
	routes := s.routes()
	hooks.Register("/apis/", routes)
	hooks.Register("/openapi/", routes)
	// The aggregator asks here first, and must get no redirect.
	hooks.Register("/apis", routes)
	return nil
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	addDiscovery(mux)
	dispatches := "/namespaces/{namespace}/" + v1alpha1.Dispatches
	for path, route := range map[string]struct {
		needs  permission
		handle handler
	}{
		"/" + v1alpha1.Dispatches: {own("list", v1alpha1.Dispatches, ""), asJSON(s.listDispatches)},
		dispatches:                {own("list", v1alpha1.Dispatches, ""), asJSON(s.listDispatches)},
		dispatches + "/{name}":    {own("get", v1alpha1.Dispatches, ""), asJSON(s.getDispatch)},

		dispatches + "/{name}/" + v1alpha1.Pods:   {podLogs, asJSON(s.listPods)},
		dispatches + "/{name}/" + v1alpha1.Events: {podLogs, asJSON(s.listEvents)},
		dispatches + "/{name}/" + v1alpha1.Log:    {podLogs, s.streamLog},

		"/" + v1alpha1.Workers:                                    {own("list", v1alpha1.Workers, ""), asJSON(s.listWorkers)},
		"/" + v1alpha1.Workers + "/{name}":                        {own("get", v1alpha1.Workers, ""), asJSON(s.getWorker)},
		"/" + v1alpha1.Workers + "/{name}/" + v1alpha1.Inspection: {own("get", v1alpha1.Workers, v1alpha1.Inspection), asJSON(s.inspectWorker)},
	} {
		mux.Handle("GET "+root+path, s.access.guard(route.needs, route.handle))
	}
	return mux
}

// handler returns an error only before it has written anything.
type handler func(http.ResponseWriter, *http.Request) error

func (handle handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := handle(w, r)
	if err == nil {
		return
	}
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		refusal = apierrors.NewInternalError(err)
	}
	status := refusal.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	writeJSON(w, int(status.Code), status)
}

func asJSON[T any](answer func(*http.Request) (T, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Ignoring one of these would give a wrong answer.
		for _, parameter := range []string{"watch", "labelSelector", "fieldSelector"} {
			if value := r.URL.Query().Get(parameter); value != "" && value != "false" {
				return apierrors.NewBadRequest(fmt.Sprintf("%s does not support %s", v1alpha1.GroupVersion, parameter))
			}
		}
		body, err := answer(r)
		if err == nil {
			writeJSON(w, http.StatusOK, body)
		}
		return err
	}
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails when the caller has gone
}

func failure(code int32, reason metav1.StatusReason, format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func notFound(format string, args ...any) error {
	return failure(http.StatusNotFound, metav1.StatusReasonNotFound, format, args...)
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind}
}
