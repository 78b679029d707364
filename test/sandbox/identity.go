package sandbox

import (
	"context"
	"os/exec"
	"path/filepath"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// The users of each cluster. A Component's user has the component's name.
const (
	AdminUser = "admin"
	KueueUser = "kueue"
	// DispatcherUser is the chart's ServiceAccount, on the management cluster and on workers.
	DispatcherUser = "system:serviceaccount:" + Namespace + ":" + Release
)

const tokenLifetime = 30 * 24 * time.Hour

// Token issues a token for a ServiceAccount.
func (c *Cluster) Token(ctx context.Context, namespace, name string) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))}}
	err := c.SubResource("token").Create(ctx, account, request)
	return request.Status.Token, err
}

// Kubeconfig returns a kubeconfig that presents token to the API server directly.
func (c *Cluster) Kubeconfig(token string) ([]byte, error) {
	return clientcmd.Write(*c.addContext(clientcmdapi.NewConfig(), c.Config.Host, token))
}

// LinkKubeconfig returns a kubeconfig that presents token through Link.
func (c *Cluster) LinkKubeconfig(token string) ([]byte, error) {
	return clientcmd.Write(*c.addContext(clientcmdapi.NewConfig(), "https://"+c.Link.Address(), token))
}

// KubeconfigPath is the admins' kubeconfig. It has a context for each of Clusters, under the
// cluster's name, and the management cluster's is current.
func (f *Fleet) KubeconfigPath() string { return filepath.Join(f.Dir, "kubeconfig") }

// Kubectl runs the pinned kubectl with KubeconfigPath, and returns its standard output.
func (f *Fleet) Kubectl(ctx context.Context, args ...string) ([]byte, error) {
	binary, err := tools.Kubectl.Path(ctx, f.progress)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = []string{"HOME=" + f.Dir, "KUBECONFIG=" + f.KubeconfigPath()}
	return tools.Output(cmd)
}

func (f *Fleet) writeKubeconfig() error {
	config := clientcmdapi.NewConfig()
	for _, c := range f.Clusters() {
		c.addContext(config, c.Config.Host, c.Config.BearerToken)
	}
	config.CurrentContext = f.Management.Name
	return clientcmd.WriteToFile(*config, f.KubeconfigPath())
}

// writeKubeconfig writes the kubeconfig of one of the cluster's processes, and returns its path.
func (c *Cluster) writeKubeconfig(name, token string) (string, error) {
	path := c.path(name + ".kubeconfig")
	return path, clientcmd.WriteToFile(*c.addContext(clientcmdapi.NewConfig(), c.Config.Host, token), path)
}

func (c *Cluster) addContext(config *clientcmdapi.Config, server, token string) *clientcmdapi.Config {
	config.Clusters[c.Name] = &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: c.fleet.CA()}
	config.AuthInfos[c.Name] = &clientcmdapi.AuthInfo{Token: token}
	config.Contexts[c.Name] = &clientcmdapi.Context{Cluster: c.Name, AuthInfo: c.Name}
	config.CurrentContext = c.Name
	return config
}
