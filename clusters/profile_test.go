package clusters

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"
	"sigs.k8s.io/cluster-inventory-api/pkg/access"

	"github.com/multikueue-dev/dispatcher/config"
)

func script(text string) []access.Provider {
	return []access.Provider{{Name: "script", ExecConfig: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", text},
	}}}
}

func profileOf(cluster clientcmdv1.Cluster) *inventory.ClusterProfile {
	return &inventory.ClusterProfile{Status: inventory.ClusterProfileStatus{AccessProviders: []inventory.AccessProvider{{Name: "script", Cluster: cluster}}}}
}

func mustCredentials(t *testing.T, providers []access.Provider, profile *inventory.ClusterProfile) *Credentials {
	t.Helper()
	credentials, err := profileCredentials(providers, profile)
	if err != nil {
		t.Fatal(err)
	}
	return credentials
}

func TestAccessProvidersAsKueueConfiguresThem(t *testing.T) {
	const list = "[{name: vault, execConfig: {apiVersion: client.authentication.k8s.io/v1, command: login, interactiveMode: Never}}]"
	for section, refusal := range map[string]string{
		"accessProviders: " + list:                                     "",
		"credentialsProviders: " + list:                                "",
		"accessProviders: " + list + ", credentialsProviders: " + list: "not both",
		"accessProviders: [{name: vault}]":                             "execConfig.command",
	} {
		cfg, err := config.Parse([]byte("multiKueue: {clusterProfile: {" + section + "}}"))
		if err != nil {
			t.Fatal(err)
		}
		providers, err := accessProviders(cfg.MultiKueue.ClusterProfile)
		if refusal == "" && (len(providers) != 1 || providers[0].ExecConfig.Command != "login") ||
			refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal)) {
			t.Errorf("%s: got %v, %v", section, providers, err)
		}
	}
}

func TestProfileReconnectsOnlyForItsEntry(t *testing.T) {
	profile := profileOf(clientcmdv1.Cluster{Server: "https://worker.example"})
	first := mustCredentials(t, script("true"), profile).Fingerprint

	profile.ResourceVersion, profile.Status.Version.Kubernetes = "2", "1.36"
	profile.Status.CredentialProviders = []inventory.AccessProvider{{Name: "script", Cluster: clientcmdv1.Cluster{Server: "https://older.example"}}}
	if mustCredentials(t, script("true"), profile).Fingerprint != first {
		t.Error("a change beside the entry in use changed the fingerprint")
	}
	profile.Status.AccessProviders = nil
	if got := mustCredentials(t, script("true"), profile); got.Fingerprint == first || got.Config.Host != "https://older.example" {
		t.Errorf("the older field gave %s with fingerprint %s", got.Config.Host, got.Fingerprint)
	}
}

func TestProfileCannotSteerTheProgram(t *testing.T) {
	got := mustCredentials(t, script("true"), profileOf(clientcmdv1.Cluster{Server: "https://worker.example", Extensions: []clientcmdv1.NamedExtension{
		{Name: "clusterprofiles.multicluster.x-k8s.io/exec/additional-args", Extension: runtime.RawExtension{Raw: []byte(`["more"]`)}},
		{Name: "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs", Extension: runtime.RawExtension{Raw: []byte(`{"MORE": "1"}`)}},
	}})).Config.ExecProvider
	if !slices.Equal(got.Args, []string{"-c", "true"}) || len(got.Env) > 0 {
		t.Errorf("got arguments %v and environment %v", got.Args, got.Env)
	}
	if _, err := profileCredentials(script("true"), profileOf(clientcmdv1.Cluster{Server: "http://worker.example"})); err == nil {
		t.Error("a server without TLS was accepted")
	}
}

func TestProviderOutputStaysOutOfErrors(t *testing.T) {
	url, ca := tokenEcho(t)
	profile := profileOf(clientcmdv1.Cluster{Server: url, CertificateAuthorityData: ca})
	const status = `"status": {"token": "` + secretText + `"}`

	good := script(`echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", ` + status + `}'`)
	if sent, err := sentToken(t, mustCredentials(t, good, profile)); sent != secretText {
		t.Errorf("sent %q: %v", sent, err)
	}
	for text, phrase := range map[string]string{
		"exit 3":             "exit code 3",
		"echo " + secretText: "not a valid ExecCredential",
		`echo '{"kind": "Token", ` + status + `}'`: "not a valid ExecCredential",
	} {
		_, err := sentToken(t, mustCredentials(t, script(text), profile))
		expectFault(t, err, badProfile, phrase)
	}
}

func TestHungProviderKeepsToTheDeadline(t *testing.T) {
	url, ca := tokenEcho(t)
	// The program ends when the test's folder goes.
	hold := filepath.Join(t.TempDir(), "hold")
	if err := os.WriteFile(hold, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	credentials := mustCredentials(t, script("while [ -e '"+hold+"' ]; do sleep 0.1; done"), profileOf(clientcmdv1.Cluster{Server: url, CertificateAuthorityData: ca}))
	client, err := HTTPClient(credentials.Config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Do(request); !errors.Is(err, context.DeadlineExceeded) { //nolint:bodyclose // There is no response.
		t.Errorf("got %v", err)
	}
}
