package lifecycle

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
	"github.com/multikueue-dev/dispatcher/dispatcher/preemption"
	"github.com/multikueue-dev/dispatcher/dispatcher/workers"
)

// passes is how many units are worked on at once. A pass mostly waits for the management cluster.
const passes = 16

// Gate is closed while the built-in controller runs.
type Gate interface {
	Open() bool
	// Changed returns a channel that is closed at the next change.
	Changed() <-chan struct{}
}

type engine struct {
	cfg      config.MultiKueue
	kinds    *adapters.Set
	gate     Gate
	client   rest.Interface
	recorder events.EventRecorder

	management management
	fleet      *workers.Fleet
	surround   surroundings
	inventory  *inventory
	preemptors *preemption.Directory
	planner    *placement.Planner
	turns      *turns
	queue      workqueue.TypedRateLimitingInterface[adapters.Key]

	// requests finds the unit that the planner speaks of.
	requests sync.Map
	// began is when the gate last opened, and nil until everything has been read.
	began atomic.Pointer[time.Time]
}

// Setup adds the life cycle, and the connections to the workers, to the manager.
func Setup(mgr manager.Manager, cfg *config.Configuration, kinds *adapters.Set, workloads *mirror.Workloads, sources clusters.Source, gate Gate) (*workers.Fleet, error) {
	client, err := cache.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	e := &engine{
		cfg:      cfg.MultiKueue,
		kinds:    kinds,
		gate:     gate,
		client:   client,
		recorder: mgr.GetEventRecorder(config.Name),
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[adapters.Key](100*time.Millisecond, 30*time.Second),
			workqueue.TypedRateLimitingQueueConfig[adapters.Key]{Name: "lifecycle"}),
	}
	e.inventory = newInventory(e.queue.Add)
	e.management = e.newManagement(workloads)
	e.preemptors = preemption.NewDirectory(e.cfg.Origin, e.inventory.identity)
	e.turns = newTurns(e.cfg.DrainJobsPerSecond, e.queue.Add)
	e.planner = placement.New(placement.Options{
		DispatcherName: e.cfg.DispatcherName,
		StepSize:       e.cfg.IncrementalDispatcherConfig.StepSize,
		RejectAfter:    e.cfg.RejectUnplaceableAfter.Duration,
		Origin:         e.cfg.Origin,
	}, func(id string) {
		if key, ok := e.requests.Load(id); ok {
			e.queue.Add(key.(adapters.Key))
		}
	})
	e.fleet, err = workers.Setup(mgr, workers.Options{
		Origin:   e.cfg.Origin,
		Kinds:    kinds,
		Sources:  sources,
		Listener: e,
		MayWrite: gate.Open,
	})
	if err != nil {
		return nil, err
	}
	if err := e.watchPools(mgr); err != nil {
		return nil, err
	}
	return e.fleet, mgr.Add(e)
}

// Start implements manager.Runnable. It runs on the leader alone.
func (e *engine) Start(ctx context.Context) error {
	ctx = log.IntoContext(ctx, log.Log.WithName("lifecycle"))
	context.AfterFunc(ctx, e.queue.ShutDown)
	e.management.workloads.Follow(e.inventory.fileWorkload)
	e.management.run(ctx, e.client)
	// What is absent is taken for deleted, so nothing is decided before everything has been read.
	if !poll(ctx, func() bool { return e.management.listed() && e.surround.poolsKnown() }) ||
		e.fleet.Settle(ctx) != nil || !poll(ctx, e.gate.Open) {
		return nil
	}
	e.began.Store(new(time.Now()))
	log.FromContext(ctx).Info("Dispatching", "mode", e.cfg.DispatcherName)

	var running sync.WaitGroup
	for range passes {
		running.Go(func() {
			for e.next(ctx) {
			}
		})
	}
	running.Go(func() { e.turns.run(ctx) })
	running.Go(func() { e.followGate(ctx) })
	running.Go(func() { wait.UntilWithContext(ctx, e.countWaiting, time.Second) })
	if interval := e.cfg.GCInterval.Duration; interval > 0 {
		running.Go(func() { wait.Until(e.inventory.wakeOrphans, interval, ctx.Done()) })
	}
	// The planner keeps order only among the jobs that it has heard of.
	backlogIn, cancel := context.WithTimeout(ctx, 10*time.Second)
	poll(backlogIn, func() bool { return e.queue.Len() == 0 })
	cancel()
	e.planner.Run(ctx)
	running.Wait()
	return nil
}

func poll(ctx context.Context, done func() bool) bool {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, false, func(context.Context) (bool, error) { return done(), nil }) == nil
}

// followGate looks at everything anew when the built-in controller has come or gone.
func (e *engine) followGate(ctx context.Context) {
	for changed := e.gate.Changed(); ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			changed = e.gate.Changed()
			e.began.Store(new(time.Now()))
			e.inventory.wakeAll()
		}
	}
}

func (e *engine) countWaiting(context.Context) {
	for reason, count := range e.planner.Waiting() {
		metrics.Waiting.WithLabelValues(string(reason)).Set(float64(count))
	}
}

func (e *engine) publishesNominations() bool { return e.cfg.DispatcherName != api.CapacityDispatcher }
