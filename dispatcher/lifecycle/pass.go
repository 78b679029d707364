package lifecycle

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

const (
	// quietFailures is how often a write may fail before the user is told.
	quietFailures = 5

	smallUnit     = 20
	restPerObject = 500 * time.Microsecond
)

// next makes a pass over the next unit, and reports whether there will be more.
func (e *engine) next(ctx context.Context) bool {
	key, shutdown := e.queue.Get()
	if shutdown {
		return false
	}
	size, err := e.pass(ctx, key)
	// Every change to a Pod group brings a pass over all of it, so a large one gathers its changes.
	if size > smallUnit {
		time.AfterFunc(time.Duration(size)*restPerObject, func() { e.queue.Done(key) })
	} else {
		e.queue.Done(key)
	}
	switch {
	case err == nil:
		e.queue.Forget(key)
	case apierrors.IsConflict(err), ctx.Err() != nil:
		// The watch is about to bring what we did not know.
		e.queue.AddAfter(key, time.Second)
	case apierrors.IsNotFound(err) && e.queue.NumRequeues(key) < quietFailures:
		e.queue.AddRateLimited(key)
	default:
		log.FromContext(ctx).Error(err, "Cannot write to the management cluster", "job", key.String())
		e.queue.AddRateLimited(key)
	}
	return true
}

// pass observes, decides and acts. It returns the number of the unit's objects.
func (e *engine) pass(ctx context.Context, key adapters.Key) (size int, err error) {
	now := time.Now()
	snapshot, recheck := e.observe(key, now)
	var plan decision.Plan
	if snapshot != nil && e.gate.Open() {
		size = len(snapshot.Jobs) + len(snapshot.Shadows)
		plan = decision.Decide(snapshot, now)
	}
	if e.nominate(key, snapshot, plan) {
		plan = decision.Decide(snapshot, now)
	}

	e.turns.ask(ctx, key, plan)
	for _, at := range []time.Time{recheck, plan.Recheck} {
		if !at.IsZero() {
			e.queue.AddAfter(key, at.Sub(now))
		}
	}
	e.sendAll(ctx, snapshot, plan.Remote)
	err = e.takeAll(ctx, snapshot, plan.Local)
	if err != nil && !apierrors.IsConflict(err) && e.queue.NumRequeues(key) == quietFailures && len(snapshot.Workloads) > 0 {
		e.notify(snapshot, decision.Notify{Workload: snapshot.Workloads[0], Warning: true, Reason: "WriteFailed", Message: "The dispatcher keeps failing at " + err.Error()})
	}
	return size, err
}

// nominate asks the planner if the plan needs a worker, and reports whether the snapshot has its answer now.
func (e *engine) nominate(key adapters.Key, snapshot *decision.Snapshot, plan decision.Plan) bool {
	id := key.String()
	if plan.Request == nil {
		if _, asked := e.requests.LoadAndDelete(id); asked {
			e.planner.Remove(id)
		}
		return false
	}
	if _, asked := e.requests.Swap(id, key); !asked {
		e.inventory.beginWait(key)
	}
	n := e.planner.Submit(*plan.Request)
	snapshot.Nomination = n
	if n.Waiting != "" || n.Reject {
		snapshot.Explanation = e.planner.Explain(id)
	}
	return n.Planned
}

func (inv *inventory) beginWait(key adapters.Key) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.unit(key).waitingSince = time.Now()
}
