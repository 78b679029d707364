package clusters

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/klog/v2"
)

func TestProviderOutputStaysOutOfTheLog(t *testing.T) {
	var logged strings.Builder
	defer klog.CaptureState().Restore()
	klog.SetLogger(funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{}))
	klog.SetLogFilter(LogFilter{})

	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	// The provider is well-formed once, and lacks its apiVersion and kind when the token is refreshed.
	ran := filepath.Join(t.TempDir(), "ran")
	provider := script(`[ -e '` + ran + `' ] || kind='"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",'; ` +
		`touch '` + ran + `'; echo "{$kind \"status\": {\"token\": \"` + secretText + `\"}}"`)
	if _, err := sentToken(t, mustCredentials(t, provider, profileOf(clientcmdv1.Cluster{Server: server.URL, CertificateAuthorityData: ca}))); err != nil {
		t.Fatal(err)
	}
	if log := logged.String(); strings.Contains(log, secretText) || !strings.Contains(log, "failed to refresh") {
		t.Errorf("the log is %q", log)
	}
}
