package decision

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// adoptionTimeout is how long a worker's Kueue may ignore a job's copy.
const adoptionTimeout = 2 * time.Minute

// setback is why a unit, or one of its Workloads, cannot go on at a worker.
type setback struct {
	message string
	// refusal is set when the same would happen again, so another worker should be tried.
	refusal *Refusal
	// preemption is set when the worker made room for another Workload.
	preemption *Preemption
	// missing is set when the cause is something's absence, which only a read over the wire proves.
	missing bool
}

func (s setback) happened() bool { return s.message != "" }

func refused(s *site, unstarted bool, format string, args ...any) setback {
	why := fmt.Sprintf(format, args...)
	return setback{message: s.name + ": " + why, refusal: &Refusal{Message: why, Unstarted: unstarted}}
}

// offerSetback reads what the worker has done to one Workload. The offer may be nil.
func (d *decision) offerSetback(wl Workload, s *site, offer *kueue.Workload) setback {
	switch {
	case offer == nil:
		// A group's Workload is owned by its Pods alone, and is collected when they restart.
		if wl.ready() && !d.Kind.Divisible {
			return setback{message: fmt.Sprintf("The Workload's copy on %s was removed", s.name), missing: true}
		}
	case evicted(offer):
		if preemption, ok := s.Preemptions[offer.Name]; ok {
			return setback{message: preemption.Message, preemption: &preemption}
		}
		return refused(s, false, "evicted the job: %s", holds(offer, kueue.WorkloadEvicted).Message)
	case finishedFor(offer, kueue.WorkloadFinishedReasonOutOfSync):
		unstarted := !d.Key.PodGroup && !slices.ContainsFunc(s.Jobs, func(c *api.Object) bool { return !d.Kind.Suspended(c) })
		return refused(s, unstarted && !d.shownRunning(),
			"its copy of the job no longer matches the Workload, as when an admission webhook there changes containers, tolerations or the number of Pods")
	case finished(offer):
		c := holds(offer, kueue.WorkloadFinished)
		return setback{message: fmt.Sprintf("%s finished the Workload's copy without a result (%s: %s)", s.name, c.Reason, c.Message)}
	case outdated(wl, offer):
		return setback{message: "The job was changed"}
	}
	return setback{}
}

// shownRunning reports whether the management job has ever had a copy's status.
func (d *decision) shownRunning() bool {
	return slices.ContainsFunc(d.jobs, func(job *api.Object) bool { return len(job.Status) > len("{}") })
}

// jobSetback reads what stops the unit as a whole.
func (d *decision) jobSetback(home *site) setback {
	assigned := slices.ContainsFunc(d.wanted, func(wl Workload) bool { return wl.cluster() != "" })
	if home.Draining && d.movable() {
		if assigned {
			d.plan.WantsToDrain = home.name
		}
		if d.MayDrain || !assigned {
			return setback{message: home.name + " is being drained"}
		}
	}
	// The worker's Kueue makes the job the owner of the Workload that it runs under.
	adopted := slices.ContainsFunc(d.wanted, func(wl Workload) bool {
		offer := home.offer(wl.Name)
		return offer != nil && len(offer.OwnerReferences) > 0
	})
	// Without its Workload a copy is suspended too, by a Kueue that does know the kind.
	ignored := !adopted && len(home.offers) > 0
	for _, job := range d.unfinished {
		switch c := home.copies[job.Name]; {
		case c == nil && home.Refusal != nil:
			return setback{message: home.name + ": " + home.Refusal.Message}
		case c == nil && adopted && !d.Key.PodGroup:
			return setback{message: fmt.Sprintf("The job's copy on %s was removed", home.name), missing: true}
		case c == nil:
		case d.Kind.Interrupted(c):
			// An eviction shows on the Pods and on the Workload in either order, and the latter says why.
			return setback{message: fmt.Sprintf("The job's copy on %s was stopped there", home.name), missing: true}
		case ignored && d.Kind.Suspended(c) && d.due(c.CreationTimestamp.Add(adoptionTimeout)):
			return refused(home, !d.shownRunning(), "its Kueue does not start the job; enable the integration %q there", d.Kind.Framework)
		}
	}
	return setback{}
}

// requeue tells the user and Kueue of a setback. It reports whether there was anything left to tell.
func (d *decision) requeue(wl Workload, home *site, s setback) bool {
	if wl.cluster() == "" && !wl.ready() {
		return false
	}
	if s.missing && !d.verified(home) {
		return true
	}
	if s.refusal != nil && home.Refusal == nil {
		d.do(Refuse{Worker: home.name, Refusal: *s.refusal})
	}
	if s.preemption == nil {
		d.retry(wl, ReasonRequeued, s.message)
		return true
	}
	// What is on record stands: after a restart the preemptor may no longer be known.
	if c := holds(wl.Workload, api.PreemptedCondition); c != nil && strings.Contains(c.Message, string(s.preemption.WorkerUID)) {
		d.retry(wl, ReasonPreempted, c.Message)
		return true
	}
	d.do(Record{Workload: wl, Condition: metav1.Condition{
		Type: api.PreemptedCondition, Status: metav1.ConditionTrue, Reason: kueue.WorkloadEvictedByPreemption,
		Message: s.message, LastTransitionTime: metav1.NewTime(d.now),
	}})
	return true
}
