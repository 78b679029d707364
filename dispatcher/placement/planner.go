package placement

import (
	"context"
	"sync"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Planner nominates workers for jobs. Its methods are safe for concurrent use.
type Planner struct {
	notify func(id string)
	wake   chan struct{}

	mu    sync.Mutex
	state *state
}

// New returns a Planner that calls notify when a request's Nomination or explanation has changed.
func New(opts Options, notify func(id string)) *Planner {
	return &Planner{notify: notify, wake: make(chan struct{}, 1), state: newState(opts)}
}

// Run plans until ctx ends. Nothing is planned before, so that the whole backlog can be submitted first.
func (p *Planner) Run(ctx context.Context) {
	for {
		p.mu.Lock()
		start := time.Now()
		changed, next := p.state.plan(start)
		p.mu.Unlock()
		took := time.Since(start)
		for _, id := range changed {
			p.notify(id)
		}
		// Leaves the lock to the watch handlers for half of the time, and batches events under load.
		time.Sleep(min(took, 100*time.Millisecond))

		var due <-chan time.Time
		if !next.IsZero() {
			due = time.After(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-due:
		}
	}
}

func (p *Planner) update(change func(s *state)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(p.state)
	if p.state.dirty {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// SetPool adds or replaces a pool.
func (p *Planner) SetPool(pool Pool) {
	p.update(func(s *state) { s.setPool(pool) })
}

// RemovePool leaves the pool's jobs without workers.
func (p *Planner) RemovePool(name string) {
	p.SetPool(Pool{Name: name})
}

// SetWorker adds or replaces what is known of a worker, apart from its Workloads.
func (p *Planner) SetWorker(w Worker) {
	p.update(func(s *state) { s.setWorker(w) })
}

// RemoveWorker forgets a worker and its Workloads.
func (p *Planner) RemoveWorker(name string) {
	p.update(func(s *state) { s.removeWorker(name, time.Now()) })
}

// ObserveWorkload records a change of any Workload on a worker. One that was added has no before,
// and one that is gone has no after.
func (p *Planner) ObserveWorkload(worker string, before, after *kueue.Workload) {
	p.update(func(s *state) { s.observe(worker, before, after, time.Now()) })
}

// Submit adds or updates a request, and returns its current nomination.
func (p *Planner) Submit(r Request) (n Nomination) {
	p.update(func(s *state) { n = s.submit(r, time.Now()) })
	return n
}

// Remove forgets a request that needs no worker any more.
func (p *Planner) Remove(id string) {
	p.update(func(s *state) { s.remove(id, time.Now()) })
}

// Explain says, for each worker, why the request is not running there.
func (p *Planner) Explain(id string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.explain(id)
}

// Waiting counts the requests that wait, for every reason.
func (p *Planner) Waiting() map[Reason]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := map[Reason]int{}
	for _, reason := range []Reason{ReasonNoRoom, ReasonPreempting, ReasonWorkerChecks, ReasonNoWorker, ReasonUnplaceable, ReasonExternal} {
		counts[reason] = p.state.waiting[reason]
	}
	return counts
}
