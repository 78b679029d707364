package lifecycle

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// However long the backlog, explanations cost no more writes than this.
const (
	explanationsPerSecond = 5
	explanationBurst      = 20
)

// turns paces the writes that would otherwise come in floods: explanations, and each worker's drain.
type turns struct {
	drainRate rate.Limit
	wake      func(adapters.Key)
	explain   *line

	mu     sync.Mutex
	drains map[string]*line
	// draining has the worker in whose line a unit stands.
	draining map[adapters.Key]string
}

func newTurns(drainRate float64, wake func(adapters.Key)) *turns {
	return &turns{
		drainRate: rate.Limit(drainRate),
		wake:      wake,
		explain:   newLine(rate.NewLimiter(explanationsPerSecond, explanationBurst)),
		drains:    map[string]*line{},
		draining:  map[adapters.Key]string{},
	}
}

func (t *turns) run(ctx context.Context) { t.explain.serve(ctx, t.wake) }

func (t *turns) granted(key adapters.Key) (explain, drain bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	worker, draining := t.draining[key]
	return t.explain.granted(key), draining && t.drains[worker].granted(key)
}

// ask puts a unit in the lines that its plan wants, and takes it out of the others.
func (t *turns) ask(ctx context.Context, key adapters.Key, plan decision.Plan) {
	if plan.ExplainAfter > 0 {
		t.explain.join(key, plan.ExplainAfter)
	} else {
		t.explain.leave(key)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if worker, ok := t.draining[key]; ok && worker != plan.WantsToDrain {
		t.drains[worker].leave(key)
		delete(t.draining, key)
	}
	if worker := plan.WantsToDrain; worker != "" {
		if t.drains[worker] == nil {
			t.drains[worker] = newLine(rate.NewLimiter(t.drainRate, 1))
			go t.drains[worker].serve(ctx, t.wake)
		}
		t.draining[key] = worker
		t.drains[worker].join(key, 0)
	}
}

// line gives turns in order of arrival. A unit that has left costs none, and one keeps its turn until it leaves.
type line struct {
	limiter *rate.Limiter
	queue   workqueue.TypedDelayingInterface[adapters.Key]
	// members tells for each unit whether it has its turn.
	members sync.Map
}

func newLine(limiter *rate.Limiter) *line {
	return &line{limiter: limiter, queue: workqueue.NewTypedDelayingQueue[adapters.Key]()}
}

func (l *line) join(key adapters.Key, after time.Duration) {
	if _, in := l.members.LoadOrStore(key, false); !in {
		l.queue.AddAfter(key, after)
	}
}

func (l *line) leave(key adapters.Key) { l.members.Delete(key) }

func (l *line) granted(key adapters.Key) bool {
	turn, _ := l.members.Load(key)
	return turn == true
}

func (l *line) serve(ctx context.Context, wake func(adapters.Key)) {
	context.AfterFunc(ctx, l.queue.ShutDown)
	for {
		key, shutdown := l.queue.Get()
		if shutdown {
			return
		}
		if turn, _ := l.members.Load(key); turn == false && l.limiter.Wait(ctx) == nil && l.members.CompareAndSwap(key, false, true) {
			wake(key)
		}
		l.queue.Done(key)
	}
}
