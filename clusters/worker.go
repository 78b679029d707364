package clusters

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// Reach says whether a worker answers.
type Reach int

// The values of Reach.
const (
	// Connecting means that the first attempt with these credentials has not ended.
	Connecting Reach = iota
	// Reachable means that it answers, and its mirrors are current.
	Reachable
	// Suspect means that it missed a probe. It gets no work, but is not called inactive yet.
	Suspect
	// Down means that it cannot be reached.
	Down
)

// JobResource is a job kind to mirror on each worker.
type JobResource struct {
	Resource schema.GroupVersionResource
	Selector string
}

// Observer hears of changes. Its methods must not block.
type Observer interface {
	WorkloadChanged(worker string, before, after *kueue.Workload)
	JobChanged(worker string, resource schema.GroupVersionResource, before, after *api.Object)
	// WorkerChanged covers its reach, the states of its mirrors, and its queues.
	WorkerChanged(worker string)
}

// JobStore mirrors the jobs of one kind.
type JobStore = cache.Store[api.Object, *api.Object]

// Worker is the connection to one worker.
type Worker struct {
	Name      string
	Workloads *cache.Store[kueue.Workload, *kueue.Workload]
	Jobs      map[schema.GroupVersionResource]*JobStore

	observer Observer
	queues   queueStores
	mirrors  []mirror
	health   health
	lane     chan struct{}
	revision atomic.Uint64

	// switching serialises Connect and Disconnect.
	switching   sync.Mutex
	fingerprint string
	stop        func()

	mu    sync.Mutex
	reach Reach
	cause error
	// session ends with the connection, and takes the writes in the lane with it.
	session context.Context
}

// NewWorker returns a worker that is not connected yet.
func NewWorker(name string, jobs []JobResource, observer Observer) *Worker {
	w := &Worker{
		Name:     name,
		Jobs:     map[schema.GroupVersionResource]*JobStore{},
		observer: observer,
		health:   health{wake: make(chan struct{}, 1)},
		lane:     make(chan struct{}, laneWidth),
		stop:     func() {},
	}
	w.Workloads = addMirror(w, cache.Options[kueue.Workload]{
		Resource: kueue.SchemeGroupVersion.WithResource("workloads"),
		Trim:     trimWorkload,
		OnChange: func(before, after *kueue.Workload) { observer.WorkloadChanged(name, before, after) },
	})
	for _, job := range jobs {
		w.Jobs[job.Resource] = addMirror(w, cache.Options[api.Object]{
			Resource: job.Resource,
			Selector: job.Selector,
			OnChange: func(before, after *api.Object) { observer.JobChanged(name, job.Resource, before, after) },
		})
	}
	w.queues = newQueueStores(w)
	return w
}

// Reach returns whether the worker answers, and if not, why.
func (w *Worker) Reach() (Reach, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reach, w.cause
}

// Answers reports whether a connection stands, though its mirrors may still be filling.
func (w *Worker) Answers() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.session != nil && w.session.Err() == nil
}

func (w *Worker) setReach(reach Reach, cause error) {
	w.mu.Lock()
	changed := w.reach != reach
	w.reach, w.cause = reach, cause
	w.mu.Unlock()
	if changed {
		w.changed()
	}
}

// Revision changes whenever the Observer hears WorkerChanged.
func (w *Worker) Revision() uint64 { return w.revision.Load() }

func (w *Worker) changed() {
	w.revision.Add(1)
	w.observer.WorkerChanged(w.Name)
}

// Connect connects, and keeps reconnecting until ctx ends. It does nothing if the worker has
// these credentials already.
func (w *Worker) Connect(ctx context.Context, credentials *Credentials) {
	w.switching.Lock()
	defer w.switching.Unlock()
	if w.fingerprint == credentials.Fingerprint {
		return
	}
	w.stop()
	w.fingerprint = credentials.Fingerprint
	if reach, _ := w.Reach(); reach != Down {
		w.setReach(Connecting, nil)
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.keepConnected(ctx, credentials.Config) })
	w.stop = func() { cancel(); running.Wait() }
}

// Disconnect closes the connection. The mirrors keep what they last saw.
func (w *Worker) Disconnect(cause error) {
	w.switching.Lock()
	defer w.switching.Unlock()
	w.stop()
	w.fingerprint = ""
	w.setReach(Down, cause)
}

// Close disconnects for good, and has the Observer forget what the worker held.
func (w *Worker) Close() {
	w.Disconnect(ErrNotConnected)
	for _, m := range w.mirrors {
		m.Clear()
	}
}
