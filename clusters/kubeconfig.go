package clusters

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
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

// errorLine is all that is repeated of the parser's error, which may quote a token.
var errorLine = regexp.MustCompile(`: line \d{1,7}\b`)

// parsed has Credentials by the hash of their kubeconfig, since each worker's is looked at every second.
var parsed = utilcache.NewExpiring()

// Kubeconfigs is the Source for a kubeconfig in a Secret or at a path.
type Kubeconfigs struct {
	Secrets   client.Reader
	Namespace string
}

// Credentials implements Source.
func (k Kubeconfigs) Credentials(ctx context.Context, cluster *kueue.MultiKueueCluster) (*Credentials, error) {
	ref := cluster.Spec.ClusterSource.KubeConfig
	switch {
	case ref == nil:
		return nil, nil
	case ref.LocationType == kueue.PathLocationType:
		data, err := readFile(ref.Location)
		return parseFrom("file "+ref.Location, data, err)
	}
	key := client.ObjectKey{Namespace: k.Namespace, Name: ref.Location}
	var secret corev1.Secret
	err := k.Secrets.Get(ctx, key, &secret)
	data, ok := secret.Data[kueue.MultiKueueConfigSecretKey]
	if err == nil && !ok {
		err = fmt.Errorf("it has no key %q", kueue.MultiKueueConfigSecretKey)
	}
	credentials, err := parseFrom("Secret "+key.String(), data, err)
	if err == nil {
		followRenewals(k.Secrets, &secret, credentials)
	}
	return credentials, err
}

func parseFrom(where string, data []byte, readErr error) (*Credentials, error) {
	if readErr != nil {
		return nil, &Fault{badKubeconfig, fmt.Errorf("cannot read the kubeconfig in %s: %w", where, readErr)}
	}
	sum := sha256.Sum256(data)
	known, ok := parsed.Get(sum)
	if !ok {
		credentials, err := ParseKubeconfig(data)
		if err != nil {
			return nil, fmt.Errorf("the kubeconfig in %s %w", where, err)
		}
		known = credentials
		parsed.Set(sum, credentials, time.Minute)
	}
	credentials := *known.(*Credentials)
	credentials.Config = rest.CopyConfig(credentials.Config)
	return &credentials, nil
}

func readFile(path string) ([]byte, error) {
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
		return nil, &Fault{badKubeconfig, fmt.Errorf("does not parse%s; check it with kubectl config view", errorLine.FindString(err.Error()))}
	}
	if setting := unsafeSetting(kubeconfig); setting != "" {
		return nil, &Fault{insecureKubeconfig, fmt.Errorf("uses %s, which is not allowed; give an inline token or client certificate, and certificate-authority-data", setting)}
	}
	current := kubeconfig.Contexts[kubeconfig.CurrentContext]
	if current == nil {
		return nil, &Fault{badKubeconfig, errors.New("has no current-context that names one of its contexts")}
	}
	cluster := kubeconfig.Clusters[current.Cluster]
	if cluster == nil {
		return nil, &Fault{badKubeconfig, errors.New("lacks the cluster that its current context names")}
	}
	if current.AuthInfo != "" && kubeconfig.AuthInfos[current.AuthInfo] == nil {
		return nil, &Fault{badKubeconfig, errors.New("lacks the user that its current context names")}
	}
	if setting := badAddress(cluster.Server, cluster.ProxyURL); setting != "" {
		return nil, &Fault{badKubeconfig, errors.New("has " + setting)}
	}
	cfg, err := clientcmd.NewDefaultClientConfig(*kubeconfig, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return nil, &Fault{badKubeconfig, fmt.Errorf("is not usable: %w", err)}
	}
	// A YAML block ends in a newline, which no header may hold.
	cfg.BearerToken = strings.TrimSpace(cfg.BearerToken)
	return &Credentials{Config: cfg, Fingerprint: fmt.Sprintf("%x", sha256.Sum256(data))}, nil
}

// badAddress says what is wrong without quoting it, as client-go would: a URL may hold a password.
func badAddress(server, proxy string) string {
	if u, err := url.Parse(server); err != nil || u.Host == "" || u.User != nil {
		return "a server that is not a URL such as https://host:6443"
	}
	if u, err := url.Parse(proxy); proxy != "" && (err != nil || !slices.Contains([]string{"http", "https", "socks5"}, u.Scheme)) {
		return "a proxy-url that is not an http, https or socks5 URL"
	}
	return ""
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
