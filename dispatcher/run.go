// Package dispatcher wires the service together. Each concern has a package of its own below.
package dispatcher

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/adoption"
	"github.com/multikueue-dev/dispatcher/dispatcher/apiserver"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/clusterapi"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
	"github.com/multikueue-dev/dispatcher/dispatcher/quota"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

// Options are what the service runs with.
type Options struct {
	Config *config.Configuration
	Kinds  *adapters.Set
	// Cluster reaches the management cluster.
	Cluster *rest.Config
	// Namespace is the service's own, which holds its Lease, Service and certificate.
	Namespace string
}

// Run serves until the context ends, or the lead is lost. The process has to exit then, since
// another replica may already be dispatching.
func Run(ctx context.Context, o Options) error {
	mgr, err := newManager(o)
	if err == nil {
		err = setup(ctx, mgr, o)
	}
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("the management cluster does not serve %s; install Kueue there first: %w", kueue.SchemeGroupVersion, err)
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(o Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), kueue.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	cluster := rest.CopyConfig(o.Cluster)
	// The API server's priority and fairness is the limit.
	cluster.QPS = -1
	cluster.UserAgent = config.Name
	election := o.Config.LeaderElection
	return manager.New(cluster, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}: {Namespaces: map[string]cache.Config{o.Config.Namespace: {}}},
			},
		},
		Metrics:                       metricsServer(o.Config),
		HealthProbeBindAddress:        o.Config.Health.HealthProbeBindAddress,
		LeaderElection:                election.LeaderElect,
		LeaderElectionID:              config.Name,
		LeaderElectionNamespace:       o.Namespace,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &election.LeaseDuration.Duration,
		RenewDeadline:                 &election.RenewDeadline.Duration,
		RetryPeriod:                   &election.RetryPeriod.Duration,
	})
}

func setup(ctx context.Context, mgr manager.Manager, o Options) error {
	server, err := addWebhookServer(mgr, o)
	if err != nil {
		return err
	}
	gate, err := checks.Setup(mgr)
	if err != nil {
		return err
	}
	workloads, err := mirror.Setup(mgr)
	if err != nil {
		return err
	}
	if err := webhooks.Setup(ctx, mgr, server, o.Config, o.Kinds, workloads); err != nil {
		return err
	}
	profiles, err := clusters.SetupProfiles(mgr, o.Config)
	if err != nil {
		return err
	}
	sources := clusters.Sources{clusters.Kubeconfigs{Secrets: mgr.GetClient(), Namespace: o.Config.Namespace}, profiles}
	fleet, err := lifecycle.Setup(mgr, o.Config, o.Kinds, workloads, sources, gate)
	if err != nil {
		return err
	}
	return errors.Join(
		clusterapi.Setup(mgr, o.Config, sources, gate.Open),
		quota.Setup(mgr, o.Config, fleet, gate.Open),
		adoption.Setup(mgr, server, o.Config.ServiceAdoption, o.Kinds, o.Namespace),
		apiserver.Setup(mgr, server, o.Config, o.Kinds, workloads, sources),
		metrics.ReportDispatching(gate.Open),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		// A standby is ready too: it serves the webhooks.
		mgr.AddReadyzCheck("webhooks", server.StartedChecker()),
	)
}
