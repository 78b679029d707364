package workers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
)

// cloudKubeconfig is as the CLIs of several clouds leave one file.
const cloudKubeconfig = `# edited by hand
apiVersion: v1
kind: Config
current-context: eks
clusters:
- name: eks
  cluster: {server: "https://eks.example", certificate-authority-data: ZWtzLWNh}
- name: gke
  cluster: {server: "https://gke.example", certificate-authority: certs/gke.crt, proxy-url: "http://bastion.example:3128", tls-server-name: kubernetes}
- name: lab
  cluster: {server: "https://lab.example", insecure-skip-tls-verify: true}
- name: proxied
  cluster: {server: "http://localhost:8001"}
- name: moved
  cluster: {server: "https://moved.example", certificate-authority: certs/absent.crt}
users:
- name: plugin
  user:
    exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: cloud-auth, args: [get-token], env: [{name: PROFILE, value: admin-secret}]}
- name: token
  user: {token: admin-secret}
contexts:
- {name: eks, context: {cluster: eks, user: plugin}}
- {name: gke, context: {cluster: gke, user: token, namespace: team}}
- {name: lab, context: {cluster: lab, user: token}}
- {name: proxied, context: {cluster: proxied}}
- {name: moved, context: {cluster: moved, user: token}}
- {name: dangling, context: {cluster: absent, user: token}}
`

func save(t *testing.T, content string) string {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.Mkdir(filepath.Join(dir, "certs"), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "certs", "gke.crt"), []byte("gke-ca"), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "config"), []byte(content), 0o600)).To(Succeed())
	return filepath.Join(dir, "config")
}

// stored returns what the dispatcher makes of the kubeconfig that join would store.
func stored(t *testing.T, flags accessFlags, address string) (*rest.Config, error) {
	g := NewWithT(t)
	access, err := flags.load("")
	if err != nil {
		return nil, err
	}
	server, err := access.serverForDispatcher(address)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := identity.Kubeconfig(server, "narrow")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(kubeconfig)).NotTo(MatchRegexp("admin-secret|cloud-auth"))
	credentials, err := clusters.ParseKubeconfig(kubeconfig)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(credentials.Config.BearerToken).To(Equal("narrow"))
	return credentials.Config, nil
}

func TestCloudKubeconfigsBecomeSelfContained(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(cloudKubeconfig))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for form, content := range map[string]string{
		"YAML": cloudKubeconfig, "JSON": string(asJSON), "CRLF and BOM": "\ufeff" + strings.ReplaceAll(cloudKubeconfig, "\n", "\r\n"),
	} {
		t.Run(form, func(t *testing.T) {
			g, path := NewWithT(t), save(t, content)
			has := func(host, ca, serverName string) OmegaMatcher {
				return And(HaveField("Host", host), HaveField("CAData", BeEquivalentTo(ca)), HaveField("ServerName", serverName))
			}
			g.Expect(stored(t, accessFlags{kubeconfig: path}, "")).To(has("https://eks.example", "eks-ca", ""))
			g.Expect(stored(t, accessFlags{"gke", path}, "")).To(And(has("https://gke.example", "gke-ca", "kubernetes"), HaveField("Proxy", Not(BeNil()))))
			g.Expect(stored(t, accessFlags{"gke", path}, "https://10.0.0.1")).To(And(has("https://10.0.0.1", "gke-ca", ""), HaveField("Proxy", BeNil())))
		})
	}
}

func TestContextIsFoundAmongSeveralFiles(t *testing.T) {
	t.Setenv("KUBECONFIG", save(t, "current-context: management")+string(filepath.ListSeparator)+save(t, cloudKubeconfig))
	NewWithT(t).Expect(stored(t, accessFlags{context: "gke"}, "")).To(HaveField("CAData", BeEquivalentTo("gke-ca")))
}

func TestUnusableContextsAreNamed(t *testing.T) {
	path := save(t, cloudKubeconfig)
	for context, want := range map[string]string{
		"aks":      `no context "aks"; give --worker-context one of [dangling, eks, gke, lab, moved, proxied]`,
		"lab":      "insecure-skip-tls-verify",
		"proxied":  "does not begin with https://",
		"moved":    "absent.crt",
		"dangling": `names the cluster "absent"`,
	} {
		NewWithT(t).Expect(stored(t, accessFlags{context, path}, "")).Error().To(MatchError(ContainSubstring(want)))
	}
}
