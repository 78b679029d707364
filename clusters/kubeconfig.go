package clusters

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The reasons that the built-in controller gives.
const (
	badKubeconfig      = "BadKubeConfig"
	insecureKubeconfig = "InsecureKubeConfig"
)

// maxKubeconfigSize is as much as a Secret holds.
const maxKubeconfigSize = 1 << 20

// Kubeconfigs is the Source for a kubeconfig in a Secret or at a path.
type Kubeconfigs struct {
	Secrets   client.Reader
	Namespace string
}

// Credentials implements Source.
func (k Kubeconfigs) Credentials(ctx context.Context, cluster *kueue.MultiKueueCluster) (*Credentials, error) {
	ref := cluster.Spec.ClusterSource.KubeConfig
	if ref == nil {
		return nil, nil
	}
	where := fmt.Sprintf("Secret %s/%s", k.Namespace, ref.Location)
	read := k.readSecret
	if ref.LocationType == kueue.PathLocationType {
		where, read = "file "+ref.Location, readFile
	}
	data, err := read(ctx, ref.Location)
	if err != nil {
		return nil, &Fault{badKubeconfig, fmt.Errorf("cannot read the kubeconfig in %s: %w", where, err)}
	}
	credentials, err := ParseKubeconfig(data)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig in %s %w", where, err)
	}
	return credentials, nil
}

func (k Kubeconfigs) readSecret(ctx context.Context, name string) ([]byte, error) {
	var secret corev1.Secret
	if err := k.Secrets.Get(ctx, client.ObjectKey{Namespace: k.Namespace, Name: name}, &secret); err != nil {
		return nil, err
	}
	data, ok := secret.Data[kueue.MultiKueueConfigSecretKey]
	if !ok {
		return nil, fmt.Errorf("it has no key %q", kueue.MultiKueueConfigSecretKey)
	}
	return data, nil
}

func readFile(_ context.Context, path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxKubeconfigSize {
		return nil, errors.New("it is not a regular file of at most 1 MiB")
	}
	return os.ReadFile(path)
}

// ParseKubeconfig reads a kubeconfig that runs nothing and verifies its server. The error is a
// Fault, worded to follow "the kubeconfig".
func ParseKubeconfig(data []byte) (*Credentials, error) {
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		// The parser's own error may quote a token.
		return nil, &Fault{badKubeconfig, errors.New("does not parse; check it with kubectl config view")}
	}
	if setting := unsafeSetting(kubeconfig); setting != "" {
		return nil, &Fault{insecureKubeconfig, fmt.Errorf("uses %s, which is not allowed; give an inline token or client certificate, and certificate-authority-data", setting)}
	}
	if kubeconfig.Contexts[kubeconfig.CurrentContext] == nil {
		return nil, &Fault{badKubeconfig, errors.New("has no current-context that names one of its contexts")}
	}
	cfg, err := clientcmd.NewDefaultClientConfig(*kubeconfig, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, &Fault{badKubeconfig, fmt.Errorf("is not usable: %w", err)}
	}
	return &Credentials{Config: cfg, Fingerprint: fmt.Sprintf("%x", sha256.Sum256(data))}, nil
}

func unsafeSetting(kubeconfig *clientcmdapi.Config) string {
	for _, cluster := range kubeconfig.Clusters {
		switch {
		case cluster.InsecureSkipTLSVerify:
			return "insecure-skip-tls-verify"
		case cluster.CertificateAuthority != "":
			return "a certificate-authority path"
		}
	}
	for _, user := range kubeconfig.AuthInfos {
		if user.TokenFile != "" {
			return "tokenFile"
		}
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil || kubeconfig.AuthInfos[current.AuthInfo] == nil {
		return ""
	}
	switch user := kubeconfig.AuthInfos[current.AuthInfo]; {
	case user.Exec != nil:
		return "an exec plugin"
	case user.AuthProvider != nil:
		return "an auth-provider"
	case user.Username != "" || user.Password != "":
		return "basic authentication"
	}
	return ""
}
