package cache

import (
	"context"
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// FieldManager owns what the dispatcher writes in its own name.
const FieldManager = "multikueue-dispatcher"

// NewClient returns a client for Run, without a rate limit: callers bound their concurrency,
// and the API server's priority and fairness does the rest.
func NewClient(cfg *rest.Config, httpClient *http.Client) (rest.Interface, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.QPS, cfg.RateLimiter = -1, nil
	cfg.WarningHandlerWithContext = rest.NoWarnings{}
	return rest.UnversionedRESTClientForConfigAndClient(cfg, httpClient)
}

func (s *Store[T, P]) request(verb, namespace string) *rest.Request {
	s.mu.Lock()
	client := s.client
	s.mu.Unlock()
	gvr, root := s.opts.Resource, "apis"
	if gvr.Group == "" {
		root = "api"
	}
	return client.Verb(verb).AbsPath(root, gvr.Group, gvr.Version).NamespaceIfScoped(namespace, namespace != "").Resource(gvr.Resource)
}

func (s *Store[T, P]) write(ctx context.Context, request *rest.Request) error {
	o := P(new(T))
	// Looking for unknown fields costs the server a second parse, for warnings that nobody reads.
	if err := decode(request.Param("fieldValidation", metav1.FieldValidationIgnore).Do(ctx), o); err != nil {
		return err
	}
	s.remember(s.trim(o))
	return nil
}

// Create creates the object, which may be of any type that encodes as the resource.
func (s *Store[T, P]) Create(ctx context.Context, o metav1.Object) error {
	body, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return s.write(ctx, s.request("POST", o.GetNamespace()).Param("fieldManager", FieldManager).
		SetHeader("Content-Type", "application/json").Body(body))
}

// Patch is one patch request.
type Patch struct {
	Type types.PatchType
	Body []byte
	// Status sends it to the status subresource.
	Status bool
	// Manager defaults to FieldManager. An apply is forced.
	Manager string
}

// Patch patches the object.
func (s *Store[T, P]) Patch(ctx context.Context, o metav1.Object, patch Patch) error {
	if patch.Manager == "" {
		patch.Manager = FieldManager
	}
	request := s.request("PATCH", o.GetNamespace()).Name(o.GetName()).Param("fieldManager", patch.Manager).
		SetHeader("Content-Type", string(patch.Type)).Body(patch.Body)
	if patch.Status {
		request.SubResource("status")
	}
	if patch.Type == types.ApplyPatchType {
		request.Param("force", "true")
	}
	return s.write(ctx, request)
}

// Delete deletes this very object, not a namesake. If unchanged is set, the object must also be as it was read.
func (s *Store[T, P]) Delete(ctx context.Context, o metav1.Object, propagation metav1.DeletionPropagation, unchanged bool) error {
	opts := metav1.DeleteOptions{PropagationPolicy: &propagation, Preconditions: metav1.NewUIDPreconditions(string(o.GetUID()))}
	if unchanged {
		opts.Preconditions.ResourceVersion = new(o.GetResourceVersion())
	}
	body, err := json.Marshal(opts)
	if err != nil {
		return err
	}
	err = s.request("DELETE", o.GetNamespace()).Name(o.GetName()).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.markDeleted(o)
	return nil
}

// Refresh reads over the wire, so that the store holds at least what exists now. An empty
// name reads the whole namespace.
func (s *Store[T, P]) Refresh(ctx context.Context, namespace, name string) error {
	var opts metav1.ListOptions
	if name != "" {
		opts.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
	}
	list, err := source[T, P]{s}.list(ctx, namespace, opts)
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		s.remember(item.(P))
	}
	return nil
}
