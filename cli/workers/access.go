package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/cli/management"
)

// requestTimeout leaves room for an exec plugin that asks its user to sign in.
const requestTimeout = 2 * time.Minute

// accessFlags say how the admin reaches a worker from this machine.
type accessFlags struct{ context, kubeconfig string }

func (f *accessFlags) addTo(cmd *cobra.Command, cluster *management.Cluster) {
	cmd.Flags().StringVar(&f.context, "worker-context", "", "The kubeconfig context of an admin of the worker")
	cmd.Flags().StringVar(&f.kubeconfig, "worker-kubeconfig", "", "The file that has that context, if not the management cluster's; its current context by default")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("worker-context", cluster.CompleteContexts))
}

func (f *accessFlags) given() bool { return f.context != "" || f.kubeconfig != "" }

// access is an admin's way to a worker. Its credentials never leave this machine.
type access struct {
	admin  *rest.Config
	server *clientcmdapi.Cluster
}

// load reads kubeconfigs as kubectl does. The path is that of --kubeconfig.
func (f *accessFlags) load(path string) (*access, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmp.Or(f.kubeconfig, path)
	kubeconfig, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the worker's kubeconfig: %w", err)
	}
	name := cmp.Or(f.context, kubeconfig.CurrentContext)
	chosen := kubeconfig.Contexts[name]
	switch choice := strings.Join(slices.Sorted(maps.Keys(kubeconfig.Contexts)), ", "); {
	case len(kubeconfig.Contexts) == 0:
		return nil, fmt.Errorf("there is no context in %s; name the worker's file with --worker-kubeconfig", strings.Join(rules.GetLoadingPrecedence(), " or "))
	case name == "":
		return nil, fmt.Errorf("the kubeconfig has no current context; give --worker-context one of [%s]", choice)
	case chosen == nil:
		return nil, fmt.Errorf("the kubeconfig has no context %q; give --worker-context one of [%s]", name, choice)
	case kubeconfig.Clusters[chosen.Cluster] == nil:
		return nil, fmt.Errorf("the context %q names the cluster %q, which the kubeconfig does not have", name, chosen.Cluster)
	}
	admin, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("the context %q: %w", name, err)
	}
	admin.Timeout = requestTimeout
	return &access{admin: admin, server: kubeconfig.Clusters[chosen.Cluster]}, nil
}

// serverForDispatcher is the worker's entry in a kubeconfig that depends on nothing on this
// machine. An address, if given, replaces the admin's, and with it the admin's proxy.
func (a *access) serverForDispatcher(address string) (*clientcmdapi.Cluster, error) {
	server := a.server.DeepCopy()
	if address != "" {
		server.Server, server.ProxyURL, server.TLSServerName = address, "", ""
	}
	if u, err := url.Parse(server.Server); err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("the worker's address %q does not begin with https://; give one that does with --worker-server", server.Server)
	}
	if server.InsecureSkipTLSVerify {
		return nil, errors.New("the worker's context has insecure-skip-tls-verify, and the dispatcher sends no token to a server that it cannot verify; " +
			"set the worker's CA with kubectl config set-cluster --certificate-authority")
	}
	if server.CertificateAuthority != "" {
		var err error
		if server.CertificateAuthorityData, err = os.ReadFile(server.CertificateAuthority); err != nil {
			return nil, fmt.Errorf("reading the worker's CA: %w", err)
		}
	}
	return server, nil
}

// connect also returns the worker's clusterID.
func (a *access) connect(ctx context.Context) (client.Client, string, error) {
	admin, err := management.NewClient(a.admin)
	if err != nil {
		return nil, "", err
	}
	id, err := clusterID(ctx, admin)
	if err != nil {
		return nil, "", fmt.Errorf("reaching the worker at %s: %w", a.server.Server, err)
	}
	return admin, id, nil
}

// clusterID tells clusters apart, by whichever address they are reached.
func clusterID(ctx context.Context, kube client.Client) (string, error) {
	var system corev1.Namespace
	err := kube.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system)
	return string(system.UID), err
}
