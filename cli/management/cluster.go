// Package management reaches the management cluster as kubectl's flags say.
package management

import (
	"errors"
	"sync"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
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
