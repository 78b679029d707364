// Package management reaches the management cluster as kubectl's flags say.
package management

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

// Cluster connects when it is first used, which is after the flags are parsed.
type Cluster struct {
	Flags *genericclioptions.ConfigFlags
	// Client acts as the caller.
	Client func() (client.Client, error)

	api func() (*rest.RESTClient, error)
}

// New adds kubectl's connection flags to the root command.
func New(root *cobra.Command) *Cluster {
	c := &Cluster{Flags: genericclioptions.NewConfigFlags(true).WithDiscoveryQPS(-1)}
	c.Flags.AddFlags(root.PersistentFlags())
	c.Client = sync.OnceValues(func() (client.Client, error) {
		cfg, err := c.RESTConfig()
		if err != nil {
			return nil, err
		}
		return NewClient(cfg)
	})
	c.api = sync.OnceValues(c.newAPIClient)
	cobra.CheckErr(errors.Join(
		root.RegisterFlagCompletionFunc("context", c.CompleteContexts),
		root.RegisterFlagCompletionFunc("namespace", c.CompleteNames(&corev1.NamespaceList{}))))
	return c
}

// RESTConfig is the caller's connection.
func (c *Cluster) RESTConfig() (*rest.Config, error) {
	cfg, err := c.Flags.ToRawKubeConfigLoader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG or --kubeconfig to the management cluster's kubeconfig")
	} else if err != nil {
		return nil, err
	}
	return tuned(cfg), nil
}

func tuned(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.UserAgent = -1, "kubectl-multikueue/"+api.Version()
	return cfg
}

// NewClient returns a client that knows Kubernetes' and Kueue's types.
func NewClient(cfg *rest.Config) (client.Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(tuned(cfg), client.Options{Scheme: scheme})
}

// Serves reports whether a cluster has that kind, in that version.
func Serves(kube client.Client, kind schema.GroupVersionKind) (bool, error) {
	_, err := kube.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// Namespace is that of -n, or else of the context.
func (c *Cluster) Namespace() (string, error) {
	if _, err := c.RESTConfig(); err != nil {
		return "", err
	}
	namespace, _, err := c.Flags.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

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

// CompleteNames offers the names of the objects of that list's kind, and nothing if they cannot be read.
func (c *Cluster) CompleteNames(list client.ObjectList) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if kube, err := c.Client(); err == nil && kube.List(cmd.Context(), list) == nil {
			_ = meta.EachListItem(list, func(object runtime.Object) error {
				names = append(names, object.(client.Object).GetName())
				return nil
			})
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// CompleteContexts offers the kubeconfig's contexts.
func (c *Cluster) CompleteContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, _ := c.Flags.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// OneArgument takes exactly one, and says which is meant.
func OneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s", cmd.CommandPath(), what)
		}
		return nil
	}
}
