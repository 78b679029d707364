package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// KueueOptions say how a cluster's Kueue differs from its release.
type KueueOptions struct {
	// BuiltInMultiKueue leaves the gate MultiKueue on in a management cluster. Workers always have it on.
	BuiltInMultiKueue bool
	// Config is YAML that is laid over Kueue's configuration file, such as "featureGates: {X: true}".
	Config string
	// Binary takes the place of the pinned Kueue.
	Binary string
}

// RestartKueue starts the cluster's Kueue anew, with other options.
func (c *Cluster) RestartKueue(ctx context.Context, options KueueOptions) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kueueOptions = options
	return c.startKueue(ctx)
}

// Serve installs the frameworks' CRDs and enables them in Kueue, which restarts if one is new to it.
func (c *Cluster) Serve(ctx context.Context, frameworks ...string) error {
	if err := c.InstallCRDs(ctx, frameworks...); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.frameworks)
	for _, framework := range frameworks {
		if !slices.Contains(c.frameworks, framework) {
			c.frameworks = append(c.frameworks, framework)
		}
	}
	if len(c.frameworks) == before {
		return nil
	}
	// The garbage collector looks for new kinds only twice a minute.
	if manager := c.components[ControllerManager]; manager != nil {
		manager.Kill()
		if err := manager.Start(ctx); err != nil {
			return err
		}
	}
	return c.startKueue(ctx)
}

// installKueue creates what Kueue's release manifest holds, as far as a process outside needs it.
func (c *Cluster) installKueue(ctx context.Context) error {
	c.kueueWebhook, c.kueueHealth = freePort(), freePort()
	crds, err := crdFiles{kueueModule, "config/components/crd/bases/*.yaml"}.load(ctx)
	if err != nil {
		return err
	}
	// Kueue waits until it has put its CA into the conversion webhooks, though one version needs none.
	for _, crd := range crds {
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: new("https://" + c.kueueWebhook.address() + "/convert"), CABundle: c.fleet.CA()},
		}}
	}
	if err := c.CreateCRDs(ctx, crds...); err != nil {
		return err
	}
	// Kueue keeps a valid certificate that it finds. With its certificate management off, it
	// would want files in a folder that only root can write.
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "kueue-webhook-server-cert"}, Data: map[string][]byte{}}
	for _, name := range []string{"ca.crt", "ca.key", "tls.crt", "tls.key"} {
		secret.Data[name] = c.fleet.pki[name]
	}
	if err := c.Create(ctx, secret); err != nil {
		return err
	}
	return c.installWebhooks(ctx, kueueModule, "config/components/webhook", "kueue-", c.kueueWebhook)
}

func (c *Cluster) startKueue(ctx context.Context) (err error) {
	binary := c.kueueOptions.Binary
	if binary == "" {
		if binary, err = tools.Kueue.Path(ctx, c.fleet.progress); err != nil {
			return err
		}
	}
	config, err := c.kueueConfig(ctx)
	if err != nil {
		return err
	}
	if err := writeFile(c.path("kueue.yaml"), config); err != nil {
		return err
	}
	// Kueue reads the file; the ConfigMap is where admins and their tools look.
	configMap := corev1apply.ConfigMap("kueue-manager-config", Namespace).WithData(map[string]string{"controller_manager_config.yaml": string(config)})
	if err := c.Apply(ctx, configMap, client.FieldOwner("sandbox"), client.ForceOwnership); err != nil {
		return err
	}
	kubeconfig, err := c.writeKubeconfig(KueueUser, c.tokens[KueueUser])
	if err != nil {
		return err
	}
	return c.Kueue.replace(ctx, command{
		binary: binary, args: []string{"--config=" + c.path("kueue.yaml"), "--kubeconfig=" + kubeconfig}, env: serverEnv,
		readyURL: "http://" + c.kueueHealth.address() + "/readyz",
	})
}

func (c *Cluster) kueueConfig(ctx context.Context) ([]byte, error) {
	dir, err := tools.ModuleDir(ctx, kueueModule)
	if err != nil {
		return nil, err
	}
	released, err := os.ReadFile(filepath.Join(dir, "config/components/manager/controller_manager_config.yaml"))
	if err != nil {
		return nil, err
	}
	frameworks, err := json.Marshal(c.frameworks)
	if err != nil {
		return nil, err
	}
	local := fmt.Sprintf(`
namespace: %s
leaderElection: {leaderElect: false}
metrics: {bindAddress: "0"}
integrations: {frameworks: %s}
featureGates: {VisibilityOnDemand: false, MultiKueue: %t}`, Namespace, frameworks, !c.management || c.kueueOptions.BuiltInMultiKueue)
	return mergeYAML(string(released), c.fleet.localServing(c.kueueWebhook, c.kueueHealth), local, c.kueueOptions.Config)
}
