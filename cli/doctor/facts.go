package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

// facts are what was seen. An error in them is a fact too.
type facts struct {
	version     string
	servesKueue bool

	// installed is nil before the chart is, and config is then the default one.
	installed *management.Installation
	config    *config.Configuration
	kinds     *adapters.Set
	apiErr    error

	kueueConfig    *kueueconfig.Configuration
	kueueConfigErr error

	missingKinds []*adapters.Kind
	// denied is what the dispatcher's ServiceAccount may not do on the management cluster.
	denied   []string
	webhooks map[string]*admissionv1.MutatingWebhookConfiguration
	trial    *trial

	checks  []kueue.AdmissionCheck
	pools   map[string][]string
	queues  []queue
	workers []worker
}

// queue is a LocalQueue of the management cluster whose jobs go to workers.
type queue struct {
	namespace, name string
	workers         []string
}

type worker struct {
	*kueue.MultiKueueCluster
	// These are unset if the dispatcher was not asked.
	clusterID  string
	inspection *v1alpha1.WorkerInspection
	err        error
}

func gather(ctx context.Context, cluster *management.Cluster, kueueConfigMap string) (*facts, error) {
	namespace, name, ok := strings.Cut(kueueConfigMap, "/")
	if !ok {
		return nil, fmt.Errorf("--kueue-config takes NAMESPACE/NAME, not %q", kueueConfigMap)
	}
	kube, err := cluster.Client()
	if err != nil {
		return nil, err
	}
	discovery, err := cluster.Flags.ToDiscoveryClient()
	if err != nil {
		return nil, err
	}
	version, err := discovery.ServerVersion()
	if err != nil {
		return nil, err
	}
	f := &facts{version: version.GitVersion, config: config.Default()}
	if f.servesKueue, err = management.Serves(kube, kueue.SchemeGroupVersion.WithKind("Workload")); !f.servesKueue {
		return f, err
	}
	if f.installed, err = cluster.Installation(ctx); err == nil {
		f.config = f.installed.Config
	} else if !errors.Is(err, management.ErrNotInstalled) {
		return nil, err
	}
	if f.kinds, err = adapters.NewSet(f.config); err != nil {
		return nil, err
	}
	f.kueueConfig, f.kueueConfigErr = readKueueConfig(ctx, kube, client.ObjectKey{Namespace: namespace, Name: name})
	if err := f.readFleet(ctx, kube); err != nil || f.installed == nil {
		return f, err
	}

	var reads errgroup.Group
	reads.Go(func() error { return f.readKinds(kube) })
	reads.Go(func() error { return f.readWebhooks(ctx, kube) })
	reads.Go(func() error { return f.reviewAccess(ctx, kube) })
	f.inspectWorkers(ctx, cluster)
	f.trial = f.tryJob(ctx, kube)
	return f, reads.Wait()
}

func readKueueConfig(ctx context.Context, kube client.Client, key client.ObjectKey) (*kueueconfig.Configuration, error) {
	const file = "controller_manager_config.yaml"
	var configMap corev1.ConfigMap
	if err := kube.Get(ctx, key, &configMap); err != nil {
		return nil, err
	}
	if configMap.Data[file] == "" {
		return nil, fmt.Errorf("ConfigMap %s has no %s", key, file)
	}
	cfg := &kueueconfig.Configuration{}
	if err := yaml.Unmarshal([]byte(configMap.Data[file]), cfg); err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", key, err)
	}
	return cfg, nil
}

// readFleet follows each LocalQueue to the workers that its jobs may be sent to.
func (f *facts) readFleet(ctx context.Context, kube client.Client) error {
	var (
		allChecks     kueue.AdmissionCheckList
		clusters      kueue.MultiKueueClusterList
		clusterQueues kueue.ClusterQueueList
		localQueues   kueue.LocalQueueList
	)
	for _, list := range []client.ObjectList{&allChecks, &clusters, &clusterQueues, &localQueues} {
		if err := kube.List(ctx, list); err != nil {
			return err
		}
	}
	for i := range clusters.Items {
		f.workers = append(f.workers, worker{MultiKueueCluster: &clusters.Items[i]})
	}
	f.checks = slices.DeleteFunc(allChecks.Items, func(check kueue.AdmissionCheck) bool { return !checks.Ours(&check) })
	f.pools = map[string][]string{}
	for i := range f.checks {
		pool, err := checks.PoolOf(ctx, kube, &f.checks[i])
		if err != nil && !errors.Is(err, checks.ErrBadConfig) {
			return err
		}
		f.pools[pool.Name] = pool.Workers
	}
	workersOf := map[string][]string{}
	for i := range clusterQueues.Items {
		if cq := &clusterQueues.Items[i]; cq.Spec.AdmissionChecksStrategy != nil {
			for _, rule := range cq.Spec.AdmissionChecksStrategy.AdmissionChecks {
				workersOf[cq.Name] = append(workersOf[cq.Name], f.pools[string(rule.Name)]...)
			}
		}
	}
	for i := range localQueues.Items {
		if lq := &localQueues.Items[i]; len(workersOf[string(lq.Spec.ClusterQueue)]) > 0 {
			f.queues = append(f.queues, queue{lq.Namespace, lq.Name, workersOf[string(lq.Spec.ClusterQueue)]})
		}
	}
	return nil
}

func (f *facts) readKinds(kube client.Client) error {
	for _, kind := range f.kinds.Kinds() {
		if served, err := management.Serves(kube, kind.GVK); err != nil {
			return err
		} else if !served {
			f.missingKinds = append(f.missingKinds, kind)
		}
	}
	return nil
}

func (f *facts) readWebhooks(ctx context.Context, kube client.Client) error {
	names := []string{config.Name}
	if slices.Contains(f.kinds.Watched(), adapters.Pod) {
		names = append(names, webhooks.PodGateConfiguration)
	}
	f.webhooks = map[string]*admissionv1.MutatingWebhookConfiguration{}
	for _, name := range names {
		found := &admissionv1.MutatingWebhookConfiguration{}
		if err := kube.Get(ctx, client.ObjectKey{Name: name}, found); apierrors.IsNotFound(err) {
			found = nil
		} else if err != nil {
			return err
		}
		f.webhooks[name] = found
	}
	return nil
}

func (f *facts) inspectWorkers(ctx context.Context, cluster *management.Cluster) {
	var ids map[string]string
	if ids, f.apiErr = cluster.ClusterIDs(ctx); f.apiErr != nil {
		return
	}
	var reads sync.WaitGroup
	for i := range f.workers {
		w := &f.workers[i]
		w.clusterID = ids[w.Name]
		reads.Go(func() {
			w.inspection, w.err = management.Get[v1alpha1.WorkerInspection](ctx, cluster, management.Path{Resource: v1alpha1.Workers, Name: w.Name, Subresource: v1alpha1.Inspection})
		})
	}
	reads.Wait()
}
