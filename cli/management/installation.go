package management

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/config"
)

// ErrNotInstalled is the error of Installation on a cluster without the chart.
var ErrNotInstalled = errors.New("the dispatcher is not installed on this cluster; check --context, or install its chart")

// Installation is the dispatcher as the chart has set it up.
type Installation struct {
	Namespace string
	Config    *config.Configuration
}

// Installation finds the namespace by a cluster-scoped object. Any tenant could make a ConfigMap
// of the right name, and so choose where join puts a worker's credentials.
func (c *Cluster) Installation(ctx context.Context) (*Installation, error) {
	kube, err := c.Client()
	if err != nil {
		return nil, err
	}
	var binding rbacv1.ClusterRoleBinding
	if err := kube.Get(ctx, client.ObjectKey{Name: config.Name}, &binding); apierrors.IsNotFound(err) || err == nil && len(binding.Subjects) == 0 {
		return nil, ErrNotInstalled
	} else if err != nil {
		return nil, fmt.Errorf("finding the dispatcher: %w", err)
	}
	key := client.ObjectKey{Namespace: binding.Subjects[0].Namespace, Name: config.Name}
	var file corev1.ConfigMap
	if err := kube.Get(ctx, key, &file); err != nil {
		return nil, fmt.Errorf("reading the dispatcher's configuration: %w", err)
	}
	cfg, err := config.Parse([]byte(file.Data["config.yaml"]))
	if err != nil {
		return nil, fmt.Errorf("the configuration in ConfigMap %s: %w; correct it, or use the plugin of the dispatcher's version", key, err)
	}
	return &Installation{Namespace: key.Namespace, Config: cfg}, nil
}
