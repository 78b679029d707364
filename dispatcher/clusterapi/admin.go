package clusterapi

import (
	"context"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
)

// Where Cluster API's contract puts a Cluster's admin kubeconfig.
const (
	adminSecretSuffix = "-kubeconfig"
	adminSecretKey    = "value"
)

// admin is a worker as its administrator reaches it.
type admin struct {
	client.Client
	server *clientcmdapi.Cluster
	// hangUp closes the connections, which are authenticated as the administrator.
	hangUp func()
}

// grant is what the dispatcher gets in the admin kubeconfig's place.
type grant struct {
	kubeconfig []byte
	token      string
	life       time.Duration
}

func (r *reconciler) issue(ctx context.Context, s *subject, life time.Duration) (access grant, err error) {
	worker, err := r.dial(ctx, s)
	if err != nil {
		return access, err
	}
	defer worker.hangUp()
	if s.ours == nil {
		switch other, err := r.nameOf(ctx, worker.server.Server); {
		case err != nil:
			return access, err
		case other != "":
			return access, fault(reasonAlreadyRegistered, "MultiKueueCluster %s reaches this API server already; delete it to have this Cluster registered", other)
		}
	}
	if !paused(s.cluster) {
		if _, err := r.identity.Ensure(ctx, worker); err != nil {
			return access, fault(reasonWorkerFailed, "cannot set up the dispatcher's identity on the worker: %w", err)
		}
	}
	if access.token, access.life, err = r.identity.RequestToken(ctx, worker, life); err != nil {
		return access, fault(reasonWorkerFailed, "the worker did not issue %w", err)
	}
	access.kubeconfig, err = identity.Kubeconfig(worker.server, access.token)
	return access, err
}

func (r *reconciler) revoke(ctx context.Context, s *subject) error {
	worker, err := r.dial(ctx, s)
	if err != nil {
		return err
	}
	defer worker.hangUp()
	// It may have been joined under another name since, with this identity.
	if other, err := r.nameOf(ctx, worker.server.Server); other != "" || err != nil {
		return err
	}
	if _, err := r.identity.Remove(ctx, worker); err != nil {
		return fault(reasonWorkerFailed, "cannot remove the dispatcher's identity from the worker: %w", err)
	}
	return nil
}

// nameOf returns the MultiKueueCluster that reaches a server, if there is one.
func (r *reconciler) nameOf(ctx context.Context, server string) (string, error) {
	var list kueue.MultiKueueClusterList
	if err := r.client.List(ctx, &list); err != nil {
		return "", err
	}
	for i := range list.Items {
		other, err := r.sources.Credentials(ctx, &list.Items[i])
		if err == nil && strings.TrimSuffix(other.Config.Host, "/") == strings.TrimSuffix(server, "/") {
			return list.Items[i].Name, nil
		}
	}
	return "", nil
}

func (r *reconciler) dial(ctx context.Context, s *subject) (*admin, error) {
	key := client.ObjectKey{Namespace: s.key.Namespace, Name: s.key.Name + adminSecretSuffix}
	var secret corev1.Secret
	if err := r.live.Get(ctx, key, &secret); err != nil {
		return nil, fault(reasonBadKubeconfig, "cannot read Secret %s: %w", key, err)
	}
	data, ok := secret.Data[adminSecretKey]
	if !ok {
		return nil, fault(reasonBadKubeconfig, "Secret %s has no key %q", key, adminSecretKey)
	}
	credentials, err := clusters.ParseKubeconfig(data)
	if err != nil {
		return nil, fault(reasonBadKubeconfig, "the kubeconfig in Secret %s %w", key, err)
	}
	if credentials.Config.CertFile != "" || credentials.Config.KeyFile != "" {
		return nil, fault(reasonBadKubeconfig, "the kubeconfig in Secret %s names a file of the dispatcher's; give the client certificate and key inline", key)
	}
	// A rest.Config has the proxy only as a function. This parse has just succeeded.
	kubeconfig, _ := clientcmd.Load(data)
	dialer := connrotation.NewDialer((&net.Dialer{}).DialContext)
	cfg := credentials.Config
	cfg.Dial, cfg.WarningHandlerWithContext = dialer.DialContext, rest.NoWarnings{}
	worker, err := client.New(cfg, client.Options{Mapper: identityKinds()})
	if err != nil {
		return nil, fault(reasonBadKubeconfig, "the kubeconfig in Secret %s is not usable: %w", key, err)
	}
	return &admin{worker, kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster], dialer.CloseAll}, nil
}

// identityKinds spares discovery, whose requests take no deadline.
func identityKinds() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Namespace"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), meta.RESTScopeNamespace)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	mapper.Add(rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), meta.RESTScopeRoot)
	mapper.Add(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), meta.RESTScopeRoot)
	return mapper
}
