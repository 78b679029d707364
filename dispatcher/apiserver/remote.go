package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
)

// remote is a worker for the length of one request. client-go keeps its connections.
type remote struct {
	kubernetes.Interface
	name     string
	metadata metadata.Interface
}

func (s *server) cluster(ctx context.Context, name string) (*kueue.MultiKueueCluster, error) {
	var cluster kueue.MultiKueueCluster
	return &cluster, s.cached.Get(ctx, client.ObjectKey{Name: name}, &cluster)
}

func (s *server) connect(ctx context.Context, cluster *kueue.MultiKueueCluster) (*remote, error) {
	// Asking would only make the caller wait for a timeout.
	if meta.IsStatusConditionFalse(cluster.Status.Conditions, kueue.MultiKueueClusterActive) {
		return nil, badGateway("the worker %s is not active; kubectl multikueue doctor says why", cluster.Name)
	}
	w := &remote{name: cluster.Name}
	credentials, err := s.sources.Credentials(ctx, cluster)
	if err != nil {
		return nil, w.failed(ctx, err)
	}
	cfg := rest.CopyConfig(credentials.Config)
	cfg.QPS, cfg.UserAgent = -1, config.Name+"-api"
	httpClient, err := clusters.HTTPClient(cfg)
	if err == nil {
		w.Interface, err = kubernetes.NewForConfigAndClient(cfg, httpClient)
	}
	if err == nil {
		w.metadata, err = metadata.NewForConfigAndClient(cfg, httpClient)
	}
	return w, w.failed(ctx, err)
}

// failed retells a worker's error, so that its refusal of us does not read as our refusal of
// the caller, and its address stays in our log.
func (w *remote) failed(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if apierrors.IsBadRequest(err) {
			return refusal
		}
		return badGateway("the worker %s answers: %s", w.name, refusal.Error())
	}
	if !errors.Is(err, context.Canceled) {
		log.FromContext(ctx).Info("Cannot read a worker for a caller of the API", "worker", w.name, "cause", err.Error())
	}
	return badGateway("the worker %s cannot be reached; kubectl multikueue doctor says why", w.name)
}

func badGateway(format string, args ...any) error {
	return failure(http.StatusBadGateway, metav1.StatusReason("WorkerError"), "%s", fmt.Sprintf(format, args...))
}

// get lists a resource, or without one reads the version's discovery document.
func (w *remote) get(ctx context.Context, into any, version schema.GroupVersion, resource string) error {
	prefix := "/apis"
	if version.Group == "" {
		prefix = "/api"
	}
	return w.getPath(ctx, into, path.Join(prefix, version.String(), resource))
}

func (w *remote) getPath(ctx context.Context, into any, path string) error {
	result := w.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into)
}

// missing returns the kinds that the worker's API server does not have.
func (w *remote) missing(ctx context.Context, kinds []*adapters.Kind) ([]*adapters.Kind, error) {
	served := map[schema.GroupVersion]*metav1.APIResourceList{}
	var reads errgroup.Group
	for _, kind := range kinds {
		if version := kind.GVK.GroupVersion(); served[version] == nil {
			resources := &metav1.APIResourceList{}
			served[version] = resources
			reads.Go(func() error { return client.IgnoreNotFound(w.get(ctx, resources, version, "")) })
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(kind *adapters.Kind) bool {
		return slices.ContainsFunc(served[kind.GVK.GroupVersion()].APIResources, func(r metav1.APIResource) bool { return r.Name == kind.Resource })
	}), nil
}
