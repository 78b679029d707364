// Package workers keeps a connection for each MultiKueueCluster, and reports on it there.
package workers

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
)

// How long a start waits for a worker to answer, and for one that has answered to be read.
// Without a worker, a job might preempt on another although it has room.
const (
	answerTimeout = 3 * time.Second
	readTimeout   = 30 * time.Second
)

// Listener is who uses the workers. Its methods must not block.
type Listener interface {
	WorkloadChanged(worker string, before, after *kueue.Workload)
	JobChanged(worker string, resource schema.GroupVersionResource, before, after *api.Object)
	SetWorker(State)
	RemoveWorker(name string)
	// Load counts the jobs that may be running on a worker, and the objects of ours that it holds.
	// It is not ok before the management cluster has been read.
	Load(worker string) (jobs, objects int, ok bool)
}

// Options configure a Fleet.
type Options struct {
	Origin   string
	Kinds    *adapters.Set
	Sources  clusters.Source
	Listener Listener
	// MayWrite is false while the built-in controller runs.
	MayWrite func() bool
}

// Fleet is the controller of MultiKueueClusters.
type Fleet struct {
	Options
	client   client.Client
	recorder events.EventRecorder

	mu sync.Mutex
	// running and queue are set when the controller starts. Connections end with running.
	running context.Context
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	workers map[string]*clusters.Worker
	states  map[string]State
	// claims has, by name, the cluster that it stands for. A twin's is empty.
	claims map[string]string
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, opts Options) (*Fleet, error) {
	f := &Fleet{
		Options:  opts,
		client:   mgr.GetClient(),
		recorder: mgr.GetEventRecorder(config.Name),
		workers:  map[string]*clusters.Worker{},
		states:   map[string]State{},
		claims:   map[string]string{},
	}
	return f, builder.ControllerManagedBy(mgr).Named("multikueuecluster").
		For(&kueue.MultiKueueCluster{}).
		Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(f.usersOf)).
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.running, f.queue = ctx, queue
			return nil
		})).
		WithOptions(controller.Options{MaxConcurrentReconciles: 8}).
		Complete(f)
}

func (f *Fleet) usersOf(ctx context.Context, secret client.Object) []reconcile.Request {
	var list kueue.MultiKueueClusterList
	if err := f.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil // the periodic reconcile makes up for it
	}
	var requests []reconcile.Request
	for i := range list.Items {
		if ref := list.Items[i].Spec.ClusterSource.KubeConfig; ref != nil && ref.Location == secret.GetName() {
			requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Name: list.Items[i].Name}})
		}
	}
	return requests
}

// State returns what was last reported of a worker.
func (f *Fleet) State(name string) (State, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	state, ok := f.states[name]
	return state, ok
}

// Settle waits until the Listener knows every cluster, and for a while until each has been tried.
func (f *Fleet) Settle(ctx context.Context) error {
	began := time.Now()
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var list kueue.MultiKueueClusterList
		if err := f.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return false, err
		}
		for i := range list.Items {
			state, known := f.State(list.Items[i].Name)
			if !known {
				return false, nil
			}
			patience := answerTimeout
			if state.Connection.Answers() {
				patience = readTimeout
			}
			if state.Reach == clusters.Connecting && time.Since(began) < patience {
				return false, nil
			}
		}
		return true, nil
	})
}

// observer passes a worker's objects on to the Listener, and its other changes to the controller.
type observer struct {
	Listener
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

func (o observer) WorkerChanged(name string) {
	o.queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}})
}

func (f *Fleet) worker(name string) *clusters.Worker {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.workers[name] == nil {
		var jobs []clusters.JobResource
		for _, kind := range f.Kinds.Watched() {
			jobs = append(jobs, clusters.JobResource{Resource: kind.GVR(), Selector: kind.CopySelector(f.Origin)})
		}
		f.workers[name] = clusters.NewWorker(name, jobs, observer{f.Listener, f.queue})
	}
	return f.workers[name]
}
