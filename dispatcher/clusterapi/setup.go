package clusterapi

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/config/chart"
)

// concurrency is high since a reconcile may wait for a worker that does not answer.
const concurrency = 32

type (
	clusterStore = cache.Store[clusterv1.Cluster, *clusterv1.Cluster]
	requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// Setup adds discovery to the manager, if the configuration enables it. It writes only while mayWrite.
func Setup(mgr manager.Manager, cfg *config.Configuration, sources clusters.Source, mayWrite func() bool) error {
	if !cfg.ClusterAPI.Enable {
		return nil
	}
	if err := clusterv1.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	rules, err := chart.WorkerRules(cfg)
	if err != nil {
		return err
	}
	management, err := cache.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		client:    mgr.GetClient(),
		live:      mgr.GetAPIReader(),
		recorder:  mgr.GetEventRecorder(config.Name),
		sources:   sources,
		mayWrite:  mayWrite,
		namespace: cfg.Namespace,
		selector:  labels.Everything(),
		identity:  identity.Identity{Namespace: cfg.Namespace, Origin: cfg.MultiKueue.Origin, Rules: rules},
		stores:    map[string]*clusterStore{},
	}
	if cfg.ClusterAPI.Selector != nil {
		if r.selector, err = metav1.LabelSelectorAsSelector(cfg.ClusterAPI.Selector); err != nil {
			return err
		}
	}
	byAnnotation := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		if namespace, name, ok := strings.Cut(o.GetAnnotations()[api.ClusterAPIClusterAnnotation], "/"); ok {
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}}
		}
		return nil
	})
	return builder.ControllerManagedBy(mgr).Named("clusterapi").
		// The manager's cache would stop the service for want of the CRD. These stores wait for it.
		WatchesRawSource(source.Func(func(ctx context.Context, queue requestQueue) error {
			for _, namespace := range cfg.ClusterAPI.Namespaces {
				if r.stores[namespace] == nil {
					r.stores[namespace] = watchClusters(ctx, management, namespace, queue)
				}
			}
			return nil
		})).
		Watches(&kueue.MultiKueueCluster{}, byAnnotation).
		Watches(&corev1.Secret{}, byAnnotation).
		WithOptions(controller.Options{MaxConcurrentReconciles: concurrency}).
		Complete(r)
}

// watchClusters takes no selector, so that a Cluster which has lost its label is still seen.
func watchClusters(ctx context.Context, management rest.Interface, namespace string, queue requestQueue) *clusterStore {
	logger := log.Log.WithName("clusterapi").WithValues("namespace", namespace)
	var store *clusterStore
	store = cache.New(cache.Options[clusterv1.Cluster]{
		Resource: clusterv1.GroupVersion.WithResource("clusters"),
		OnChange: func(before, after *clusterv1.Cluster) {
			if after == nil {
				after = before
			}
			queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(after)})
		},
		OnState: func() {
			switch state, err := store.State(); state {
			case cache.Synced:
				logger.Info("Watching Cluster API's Clusters")
			case cache.Missing:
				logger.Info("Cluster API is not installed; discovery begins when its CRD is served", "apiVersion", clusterv1.GroupVersion.String())
			case cache.Unreadable:
				logger.Error(err, "Cannot list Cluster API's Clusters; still trying")
			}
		},
	})
	go store.Run(ctx, cache.InNamespace(management, namespace))
	return store
}
