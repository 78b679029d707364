package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/config/chart"
)

// membership is one worker's place in the fleet, as join and leave see it.
type membership struct {
	access  accessFlags
	dryRun  bool
	timeout time.Duration

	name     string
	out      *display.Printer
	kube     client.Client
	config   *config.Configuration
	identity identity.Identity
	// worker and secret have only their names while they do not exist.
	worker *kueue.MultiKueueCluster
	secret *corev1.Secret
	// seen holds the clusterID of each worker that the dispatcher reaches.
	seen map[string]string
}

func (m *membership) addFlags(cmd *cobra.Command, cluster *management.Cluster) {
	m.access.addTo(cmd, cluster)
	cmd.Flags().BoolVar(&m.dryRun, "dry-run", false, "Print what would change, and change nothing")
}

func (m *membership) read(cmd *cobra.Command, cluster *management.Cluster, name string) error {
	ctx := cmd.Context()
	installed, err := cluster.Installation(ctx)
	if err != nil {
		return err
	}
	m.name, m.out, m.config = name, display.New(cmd.OutOrStdout()), installed.Config
	rules, err := chart.WorkerRules(m.config)
	if err != nil {
		return err
	}
	m.identity = identity.Identity{Namespace: m.config.Namespace, Origin: m.config.MultiKueue.Origin, Rules: rules, TokenSecret: true, DryRun: m.dryRun}
	if m.kube, err = cluster.Client(); err != nil {
		return err
	}
	m.worker = &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	m.secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: m.config.Namespace, Name: name + "-worker-kubeconfig"}}
	for _, object := range []client.Object{m.worker, m.secret} {
		if err := m.kube.Get(ctx, client.ObjectKeyFromObject(object), object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	if source := m.worker.Annotations[api.ClusterAPIClusterAnnotation]; source != "" {
		return fmt.Errorf("%s comes and goes with the Cluster API Cluster %s; change that, or the dispatcher's clusterAPI.selector", name, source)
	}
	return nil
}

func exists(object client.Object) bool { return object.GetUID() != "" }

// knownID is the clusterID that this name stands for, if that is known.
func (m *membership) knownID() string {
	return cmp.Or(m.seen[m.name], m.worker.Annotations[api.JoinedAnnotation], m.secret.Annotations[api.JoinedAnnotation])
}

// otherName returns the MultiKueueCluster, other than this one, that leads to the same worker.
func (m *membership) otherName(ctx context.Context, id string, addresses ...string) (string, error) {
	var all kueue.MultiKueueClusterList
	if err := m.kube.List(ctx, &all); err != nil {
		return "", err
	}
	for i := range all.Items {
		other := &all.Items[i]
		known := cmp.Or(m.seen[other.Name], other.Annotations[api.JoinedAnnotation])
		if other.Name != m.name && (known == id || known == "" && slices.Contains(addresses, m.storedServer(ctx, other).Server)) {
			return other.Name, nil
		}
	}
	return "", nil
}

// storedServer is empty unless the cluster has a usable kubeconfig in a Secret.
func (m *membership) storedServer(ctx context.Context, worker *kueue.MultiKueueCluster) *clientcmdapi.Cluster {
	server := &clientcmdapi.Cluster{}
	if ref := worker.Spec.ClusterSource.KubeConfig; ref == nil || ref.LocationType != kueue.SecretLocationType {
		return server
	}
	credentials, err := clusters.Kubeconfigs{Secrets: m.kube, Namespace: m.config.Namespace}.Credentials(ctx, worker)
	if err != nil {
		return server
	}
	cfg := credentials.Config
	server.Server, server.CertificateAuthorityData, server.TLSServerName = cfg.Host, cfg.CAData, cfg.ServerName
	if cfg.Proxy != nil {
		// A kubeconfig's proxy is the same for every request.
		if proxy, err := cfg.Proxy(nil); err == nil {
			server.ProxyURL = proxy.String()
		}
	}
	return server
}

func (m *membership) report(where string, changes ...identity.Change) {
	suffix := ""
	if m.dryRun {
		suffix = " (dry run)"
	}
	for _, change := range changes {
		m.out.Linef("%s: %s %s%s", where, change.Object, change.Outcome, suffix)
	}
}

func (m *membership) reportSecret(outcome identity.Outcome) {
	m.report("management", identity.Change{Object: "Secret " + client.ObjectKeyFromObject(m.secret).String(), Outcome: outcome})
}

func (m *membership) reportWorker(outcome identity.Outcome) {
	m.report("management", identity.Change{Object: "MultiKueueCluster " + m.name, Outcome: outcome})
}

// writer has the API server check a dry run's writes, and store none.
func (m *membership) writer() client.Client {
	if m.dryRun {
		return client.NewDryRunClient(m.kube)
	}
	return m.kube
}
