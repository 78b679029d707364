package management

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// Path names something in the dispatcher's API. Only Resource is required.
type Path struct{ Namespace, Resource, Name, Subresource string }

func (c *Cluster) newAPIClient() (*rest.RESTClient, error) {
	cfg, err := c.RESTConfig()
	if err != nil {
		return nil, err
	}
	cfg.APIPath, cfg.GroupVersion, cfg.NegotiatedSerializer = "/apis", &v1alpha1.GroupVersion, scheme.Codecs.WithoutConversion()
	return rest.RESTClientFor(cfg)
}

func (c *Cluster) request(p Path) (*rest.Request, error) {
	client, err := c.api()
	if err != nil {
		return nil, err
	}
	request := client.Get().NamespaceIfScoped(p.Namespace, p.Namespace != "").Resource(p.Resource)
	if p.Name != "" {
		request.Name(p.Name)
	}
	if p.Subresource != "" {
		request.SubResource(p.Subresource)
	}
	return request, nil
}

// Get reads from the dispatcher's API.
func Get[T any](ctx context.Context, c *Cluster, p Path) (*T, error) {
	request, err := c.request(p)
	if err != nil {
		return nil, err
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, explained(err)
	}
	body, _ := result.Raw()
	answer := new(T)
	return answer, json.Unmarshal(body, answer)
}

// Workers lists the workers as the dispatcher sees them.
func (c *Cluster) Workers(ctx context.Context) (*v1alpha1.WorkerList, error) {
	return Get[v1alpha1.WorkerList](ctx, c, Path{Resource: v1alpha1.Workers})
}

// ClusterIDs returns each worker's ClusterID by name. It asks the dispatcher, since a worker may
// be registered by an address that only the dispatcher can reach.
func (c *Cluster) ClusterIDs(ctx context.Context) (map[string]string, error) {
	list, err := c.Workers(ctx)
	if err != nil {
		return nil, err
	}
	ids := map[string]string{}
	for i := range list.Items {
		ids[list.Items[i].Name] = list.Items[i].ClusterID
	}
	return ids, nil
}

// Stream is Get for a log.
func (c *Cluster) Stream(ctx context.Context, p Path, parameters url.Values) (io.ReadCloser, error) {
	request, err := c.request(p)
	if err != nil {
		return nil, err
	}
	for name := range parameters {
		request.Param(name, parameters.Get(name))
	}
	stream, err := request.Stream(ctx)
	return stream, explained(err)
}

// explained tells the API server's bare answers from the dispatcher's own, which speak for themselves.
func explained(err error) error {
	switch {
	case apierrors.IsServiceUnavailable(err):
		return fmt.Errorf("the dispatcher does not answer; an admin finds the cause with kubectl multikueue doctor: %w", err)
	case apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err):
		return ErrNotInstalled
	}
	return err
}
