package decision

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
)

func (d *decision) do(steps ...LocalStep) { d.plan.Local = append(d.plan.Local, steps...) }

// send drops a step for a worker that cannot take it now. The next plan will have it again.
func (d *decision) send(s *site, step RemoteStep) {
	if s.readable && !s.Busy {
		step.Worker = s.name
		d.plan.Remote = append(d.plan.Remote, step)
	}
}

func (d *decision) remove(s *site, verb Verb, o metav1.Object) {
	job, isJob := o.(*api.Object)
	if o.GetDeletionTimestamp() == nil {
		d.send(s, RemoteStep{Verb: verb, Offer: !isJob, Object: o})
	} else if isJob && d.Key.PodGroup {
		if patch := adapters.Release(job); patch != nil {
			d.send(s, RemoteStep{Verb: Patch, Object: job, Patch: patch})
		}
	}
}

// clear takes the unit off a worker, and reports whether all of it is gone.
func (d *decision) clear(s *site) bool {
	standing := false
	for _, c := range s.Jobs {
		if s.copies[c.Name] == c {
			standing = standing || c.DeletionTimestamp == nil
			d.remove(s, Withdraw, c)
		}
	}
	// The job goes first: without its Workload the worker would suspend it, result or not.
	for _, offer := range s.Offers {
		if s.offers[offer.Name] == offer && !standing {
			d.remove(s, Delete, offer)
		}
	}
	return len(s.copies) == 0 && len(s.offers) == 0 && !s.Busy
}

// clearOthers reports whether no reachable worker but home has a copy of the job.
func (d *decision) clearOthers(home *site) bool {
	alone := true
	for _, s := range d.sites {
		if s != home && s.readable {
			d.clear(s)
			alone = alone && len(s.copies) == 0
		}
	}
	return alone
}

// removeStrays removes the copies of jobs and Workloads that no longer exist.
func (d *decision) removeStrays() {
	for _, s := range d.sites {
		for _, c := range s.Jobs {
			if s.copies[c.Name] != c {
				d.remove(s, Delete, c)
			}
		}
		for _, offer := range s.Offers {
			if s.offers[offer.Name] != offer {
				d.remove(s, Delete, offer)
			}
		}
	}
}

// verified reports whether the site's jobs are known from a read over the wire, and otherwise asks for one.
func (d *decision) verified(s *site) bool {
	if !s.Verified || s.Busy {
		d.send(s, RemoteStep{Verb: Verify})
		return false
	}
	return true
}

func (d *decision) setStatus(kind *adapters.Kind, job *api.Object, status json.RawMessage) {
	if status != nil {
		d.do(SetStatus{Kind: kind, Job: job, Status: status})
	}
}

// showIdle makes the management job say that nothing runs. Kueue waits for that to free the quota.
func (d *decision) showIdle() {
	// Where only the Workload tells that a job has ended, the status may be its result.
	if d.Kind.TellsResult() || len(d.live) > 0 && d.live[0].everEvicted() {
		for _, job := range d.unfinished {
			d.setStatus(d.Kind, job, d.Kind.Idle(job, d.now))
		}
	}
	for _, pod := range d.Shadows {
		d.setStatus(adapters.Pod, pod, adapters.Pod.Idle(pod, d.now))
	}
}

func (d *decision) placed(wl Workload, worker string, state api.PlacementState) Record {
	record := api.Placement{Worker: worker, State: state, Since: d.now}
	return Record{Workload: wl, Condition: record.Condition(), Unassign: !record.Held()}
}

// release takes the worker off the record, which lets the unit be offered again.
func (d *decision) release(home *site, state api.PlacementState) {
	for _, wl := range d.live {
		if WorkerOf(wl.Workload) != "" {
			d.do(d.placed(wl, home.name, state))
		}
	}
}

// retry has Kueue evict and requeue the Workload.
func (d *decision) retry(wl Workload, reason, message string) {
	if wl.Check.Name == "" {
		d.do(d.placed(wl, wl.cluster(), api.Stopped))
		return
	}
	d.do(SetCheck{Workload: wl, State: kueue.CheckStateRetry, Message: message, Cluster: wl.cluster()},
		Notify{Workload: wl, Warning: true, Reason: reason, Message: message})
}
