package clusters

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
)

const (
	secretText = "s3cr3t"

	sampleKubeconfig = `apiVersion: v1
kind: Config
current-context: worker
clusters:
- name: worker
  cluster:
    server: https://worker.example:6443
contexts:
- name: worker
  context: {cluster: worker, user: dispatcher}
users:
- name: dispatcher
  user:
    token: ` + secretText + "\n"
)

func sampleWith(from, to string) string { return strings.Replace(sampleKubeconfig, from, to, 1) }

func expectFault(t *testing.T, err error, reason, phrase string) {
	t.Helper()
	fault, ok := errors.AsType[*Fault](err)
	if !ok || fault.Reason != reason || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), secretText) {
		t.Errorf("got %v (%+v), want a %s that says %q and nothing secret", err, fault, reason, phrase)
	}
}

func TestKubeconfigAsPeopleSaveIt(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(sampleKubeconfig))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":                     sampleKubeconfig,
		"CRLF":                      strings.ReplaceAll(sampleKubeconfig, "\n", "\r\n"),
		"BOM":                       "\ufeff" + sampleKubeconfig,
		"JSON":                      string(asJSON),
		"JSON with a BOM":           "\ufeff" + string(asJSON),
		"comment and marker":        "# for the worker\n---\n" + sampleKubeconfig,
		"token in a block":          sampleWith("token: ", "token: |\n      "),
		"a plugin that is not used": sampleKubeconfig + "- name: other\n  user: {exec: {command: login}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := ParseKubeconfig([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if got.Config.Host != "https://worker.example:6443" || got.Config.BearerToken != secretText {
				t.Errorf("got server %q and token %q", got.Config.Host, got.Config.BearerToken)
			}
		})
	}
}

func TestKubeconfigRefusals(t *testing.T) {
	for _, c := range []struct{ text, reason, phrase string }{
		{sampleWith("token: ", "exec:\n      command: "), insecureKubeconfig, "exec plugin"},
		{sampleWith("token: ", "auth-provider:\n      name: "), insecureKubeconfig, "auth-provider"},
		{sampleWith("token: ", "tokenFile: "), insecureKubeconfig, "tokenFile"},
		{sampleWith("token: ", "password: "), insecureKubeconfig, "basic authentication"},
		{sampleWith("server:", "insecure-skip-tls-verify: true\n    server:"), insecureKubeconfig, "insecure-skip-tls-verify"},
		{sampleWith("server:", "certificate-authority: ca.crt\n    server:"), insecureKubeconfig, "certificate-authority path"},
		{"token: [" + secretText, badKubeconfig, "does not parse: line 1;"},
		{"", badKubeconfig, "current-context"},
		{sampleWith("current-context: worker", "current-context: other"), badKubeconfig, "current-context"},
		{sampleWith("{cluster: worker", "{cluster: other"), badKubeconfig, "lacks the cluster"},
		{sampleWith("user: dispatcher", "user: other"), badKubeconfig, "lacks the user"},
		{sampleWith("https://", "https://admin:"+secretText+"@"), badKubeconfig, "not a URL"},
		{sampleWith("server:", "proxy-url: ftp://admin:"+secretText+"@proxy.example\n    server:"), badKubeconfig, "proxy-url"},
	} {
		t.Run(c.phrase, func(t *testing.T) {
			_, err := ParseKubeconfig([]byte(c.text))
			expectFault(t, err, c.reason, c.phrase)
		})
	}
}

func clusterAt(kind kueue.LocationType, location string) *kueue.MultiKueueCluster {
	return &kueue.MultiKueueCluster{Spec: kueue.MultiKueueClusterSpec{
		ClusterSource: kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kind, Location: location}},
	}}
}

func TestKubeconfigLocations(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"good": sampleKubeconfig, "huge": strings.Repeat("#", maxKubeconfigSize+1)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	source := Sources{Kubeconfigs{Namespace: "system", Secrets: fake.NewFakeClient(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "other-key"}, Data: map[string][]byte{"value": []byte(sampleKubeconfig)}},
	)}}
	if _, err := source.Credentials(t.Context(), clusterAt(kueue.PathLocationType, filepath.Join(dir, "good"))); err != nil {
		t.Error(err)
	}
	for phrase, cluster := range map[string]*kueue.MultiKueueCluster{
		"Secret system/absent":    clusterAt(kueue.SecretLocationType, "absent"),
		`has no key "kubeconfig"`: clusterAt(kueue.SecretLocationType, "other-key"),
		"at most 1 MiB":           clusterAt(kueue.PathLocationType, filepath.Join(dir, "huge")),
		"not a regular file":      clusterAt(kueue.PathLocationType, dir),
	} {
		_, err := source.Credentials(t.Context(), cluster)
		expectFault(t, err, badKubeconfig, phrase)
	}
	_, err := source.Credentials(t.Context(), &kueue.MultiKueueCluster{})
	expectFault(t, err, "BadConfig", "spec.clusterSource")
}

// tokenEcho answers with the request's Authorization header, in a header of that name.
func tokenEcho(t *testing.T) (url string, ca []byte) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Authorization", r.Header.Get("Authorization"))
	}))
	t.Cleanup(server.Close)
	return server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func sentToken(t *testing.T, credentials *Credentials) (string, error) {
	client, err := HTTPClient(credentials.Config)
	if err != nil {
		t.Fatal(err)
	}
	response, err := client.Get(credentials.Config.Host)
	if err != nil {
		return "", err
	}
	return strings.TrimPrefix(response.Header.Get("Authorization"), "Bearer "), response.Body.Close()
}

func TestRenewedToken(t *testing.T) {
	url, ca := tokenEcho(t)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "worker"}}
	secrets := fake.NewFakeClient(secret)
	store := func(server, token, renewed string) *Credentials {
		kubeconfig, err := identity.Kubeconfig(&clientcmdapi.Cluster{Server: server, CertificateAuthorityData: ca}, token)
		secret.Data = map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig, api.RenewedTokenKey: []byte(renewed)}
		if err := errors.Join(err, secrets.Update(t.Context(), secret)); err != nil {
			t.Fatal(err)
		}
		credentials, err := Kubeconfigs{secrets, "system"}.Credentials(t.Context(), clusterAt(kueue.SecretLocationType, "worker"))
		if err != nil {
			t.Fatal(err)
		}
		return credentials
	}
	first := store(url, "first.token", "first.token")
	for _, c := range []struct {
		name, server, token, renewed string
		reconnects                   bool
		sent                         string
	}{
		{"renewed", url, "second.token", "second.token", false, "second.token"},
		{"edited by hand", url, "third.token", "second.token", true, "first.token"},
		{"moved", "https://elsewhere.example", "fourth.token", "fourth.token", true, "first.token"},
	} {
		reconnects := store(c.server, c.token, c.renewed).Fingerprint != first.Fingerprint
		sent, err := sentToken(t, first)
		if got, want := fmt.Sprint(reconnects, sent, err), fmt.Sprint(c.reconnects, c.sent, nil); got != want {
			t.Errorf("%s: reconnects, the first connection's token and the error are %s, want %s", c.name, got, want)
		}
	}
}
