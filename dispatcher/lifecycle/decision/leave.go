package decision

import (
	"fmt"
	"slices"
	"time"

	"github.com/multikueue-dev/dispatcher/api"
)

// returnGrace is how long some worker must have been back before others are given up. After an
// outage on our side they reconnect one by one, and the first must not take everybody's jobs.
const returnGrace = 30 * time.Second

// leave takes the unit off its home, and then off the record.
func (d *decision) leave(home *site) {
	d.clearOthers(home)
	// The cause is told first, since removing the copies removes the evidence.
	telling := false
	for _, wl := range d.wanted {
		cause := d.offerSetback(wl, home, home.offer(wl.Name))
		if whole := d.jobSetback(home); whole.happened() && (!cause.happened() || cause.missing) {
			cause = whole
		}
		if !cause.happened() {
			cause.message = fmt.Sprintf("%s no longer admits the job", home.name)
		}
		telling = d.requeue(wl, home, cause) || telling
	}
	if telling {
		return
	}
	// A copy may start after its worker was passed over. It is withdrawn only as it is seen here.
	if r := home.Refusal; r != nil && r.Unstarted && slices.ContainsFunc(home.Jobs, d.mayHaveRun) {
		d.do(Refuse{Worker: home.name, Refusal: Refusal{Message: r.Message}})
		return
	}
	if !d.clear(home) || !d.verified(home) {
		for _, wl := range d.wanted {
			d.explain(wl, home.name+": the previous run is stopping there", wl.Status.NominatedClusterNames)
		}
		return
	}
	if home.Refusal != nil && home.Refusal.Unstarted && d.pinned() == "" {
		d.release(home, api.NeverStarted)
	} else {
		d.release(home, api.Stopped)
	}
}

// mayHaveRun relies on a copy being created suspended, so that starting it raises its generation.
func (d *decision) mayHaveRun(c *api.Object) bool {
	return c.DeletionTimestamp == nil && (!d.Kind.Suspended(c) || c.Generation > 1)
}

// awaitReturn waits for a worker that cannot be reached, and gives it up when the time has come.
func (d *decision) awaitReturn(home *site) {
	assigned := slices.DeleteFunc(slices.Clone(d.wanted), func(wl Workload) bool { return wl.cluster() == "" })
	if len(assigned) == 0 {
		d.showIdle()
	}
	// A home that is on no record is a guess, and the others may hold inherited offers.
	if slices.ContainsFunc(d.live, func(wl Workload) bool { return WorkerOf(wl.Workload) != "" }) {
		d.clearOthers(home)
	}
	if !home.Down {
		return
	}
	prospect := fmt.Sprintf("the job moves after %s, if another worker can be reached", d.WorkerLostTimeout)
	if !d.movable() {
		prospect = "the job may not move, and waits for it"
	}
	since, running := d.lostClock(home, prospect)
	if !running {
		return
	}
	if !d.movable() || !d.due(since.Add(d.WorkerLostTimeout)) || !d.somewhereElse(home) {
		for _, wl := range d.wanted {
			d.explain(wl, fmt.Sprintf("%s: cannot be reached and may still run the job; %s", home.name, prospect), wl.Status.NominatedClusterNames)
		}
		return
	}
	for _, wl := range assigned {
		d.retry(wl, ReasonRequeued, fmt.Sprintf("%s could not be reached for %s", home.name, d.WorkerLostTimeout))
	}
	if len(assigned) == 0 {
		d.release(home, api.Lost)
	}
}

// stopClock notes that the worker is back, so that another outage has a clock of its own. It
// reports whether it is at that.
func (d *decision) stopClock(home *site) (stopping bool) {
	for _, wl := range d.live {
		if wl.record().State != api.Unreachable {
			continue
		}
		state := api.Resumed
		if wl.cluster() != "" && d.movable() {
			state = api.Assigned
		}
		d.do(d.placed(wl, home.name, state))
		stopping = true
	}
	if stopping {
		d.clearOthers(home)
	}
	return stopping
}

// lostClock returns since when the worker has been unreachable. The clock is on the Workloads,
// so that it outlasts a restart and the MultiKueueCluster itself.
func (d *decision) lostClock(home *site, prospect string) (since time.Time, running bool) {
	running = len(d.live) > 0
	for _, wl := range d.live {
		if record := wl.record(); record.State == api.Unreachable {
			if since.IsZero() || record.Since.Before(since) {
				since = record.Since
			}
			continue
		}
		running = false
		d.do(d.placed(wl, home.name, api.Unreachable),
			Notify{Workload: wl, Warning: true, Reason: ReasonUnreachable, Message: fmt.Sprintf("%s cannot be reached; %s", home.name, prospect)})
	}
	// The stored time is cut to the second.
	return since.Add(time.Second), running
}

// somewhereElse reports whether the unit has a worker to go to. If all have vanished, the fault is probably ours.
func (d *decision) somewhereElse(home *site) bool {
	if home.Leaving {
		return true
	}
	return slices.ContainsFunc(d.Pool, func(name string) bool {
		worker := d.Workers[name]
		return name != home.name && worker.Reachable && !worker.Cordoned &&
			d.due(worker.ActiveSince.Add(min(returnGrace, d.WorkerLostTimeout)))
	})
}
