package decision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
)

// standsOn reports whether the unit can go on at its home.
func (d *decision) standsOn(home *site) bool {
	if d.jobSetback(home).happened() {
		return false
	}
	return slices.ContainsFunc(d.wanted, func(wl Workload) bool {
		offer := home.offer(wl.Name)
		if d.offerSetback(wl, home, offer).happened() {
			return false
		}
		// A service stays up while a group is offered again, and an elastic job while its next slice waits.
		slice := home.offer(d.runningSlice(home))
		return admitted(offer) || d.Kind.Divisible && len(home.copies) > 0 && wl.cluster() != "" ||
			admitted(slice) || finishedFor(slice, kueue.WorkloadSliceReplaced) && offer != nil
	})
}

// run starts the unit at its home, and keeps the two sides in step.
func (d *decision) run(home *site) {
	alone := d.clearOthers(home)
	d.resetChecks()
	var anchor *Workload
	for _, wl := range d.workloads {
		if d.runWorkload(wl, home) && (anchor == nil || wl.CreationTimestamp.After(anchor.CreationTimestamp.Time)) {
			anchor = &wl
		}
	}
	taken := make(map[string]bool, len(home.Jobs))
	for _, c := range home.Jobs {
		taken[c.Name] = true
	}
	for _, job := range d.unfinished {
		c := home.copies[job.Name]
		fits := anchor != nil && d.excess(job, *anchor) == ""
		if c == nil {
			if fits && alone && !taken[job.Name] && home.Refusal == nil && !home.Busy {
				d.send(home, RemoteStep{Verb: Create, Object: d.Kind.Copy(job, anchor.Workload, d.Origin)})
			}
			continue
		}
		current := fits
		if fits {
			if patch := d.Kind.Update(job, c, anchor.Workload); patch != nil {
				d.send(home, RemoteStep{Verb: Patch, Object: c, Patch: patch})
				current = false
			}
		}
		switch {
		case d.Kind.HasShadows():
			d.mirrorShadows(home, current && d.Kind.RolledOut(c))
		// Kueue cannot unsuspend a Job whose status says that it has started.
		case !d.Kind.Suspended(job) && !d.Kind.Suspended(c):
			d.setStatus(d.Kind, job, d.Kind.Mirror(job, c))
		}
	}
}

// excess says how a job has outgrown what was admitted. All groups of a divisible job share its one spec.
func (d *decision) excess(job *api.Object, wl Workload) string {
	workloads := []Workload{wl}
	if d.Kind.Divisible {
		workloads = d.live
	}
	for _, wl := range workloads {
		if excess := d.Kind.Excess(job, wl.Workload); excess != "" {
			return excess
		}
	}
	return ""
}

// runWorkload reports whether the job may run under this Workload, on both clusters' word.
func (d *decision) runWorkload(wl Workload, home *site) bool {
	offer := home.offer(wl.Name)
	if !wl.wanted() {
		if offer != nil && wl.Name != d.runningSlice(home) {
			d.remove(home, Delete, offer)
		}
		return false
	}
	if setback := d.offerSetback(wl, home, offer); setback.happened() {
		if !d.requeue(wl, home, setback) && offer != nil {
			d.remove(home, Delete, offer)
		}
		return false
	}
	current := d.keepOffered(wl, home)
	if admitted(offer) {
		return d.confirm(wl, home) && current
	}
	why := "the rest of the job runs there, and it has not answered yet"
	if home.Refusal != nil {
		why = home.Refusal.Message
	} else if offer != nil {
		if c := meta.FindStatusCondition(offer.Status.Conditions, kueue.WorkloadQuotaReserved); c != nil {
			why = cmp.Or(c.Message, why)
		}
	}
	d.explain(wl, home.name+": "+why, wl.Status.NominatedClusterNames)
	return false
}

// mirrorShadows gives each gated Pod the status of its namesake, from which the service's own
// controller works out the service's. During a rollout a new Pod is not ready on an old one's word.
func (d *decision) mirrorShadows(home *site, rolledOut bool) {
	for _, pod := range d.Shadows {
		remote := home.Shadows[pod.Name]
		if serving(remote) && (rolledOut || d.Kind.Vouches(remote, pod, d.Shadows)) && !adapters.Pod.RunsLocally(pod) {
			d.setStatus(adapters.Pod, pod, adapters.Pod.Mirror(pod, remote))
		} else {
			d.setStatus(adapters.Pod, pod, adapters.Pod.Idle(pod, d.now))
		}
	}
}

func serving(pod *api.Object) bool {
	return pod != nil && !adapters.Pod.Interrupted(pod) && !adapters.Pod.Result(pod).Finished
}
