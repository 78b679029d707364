package decision

import (
	"fmt"
	"slices"
	"strings"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// waitingPrefix also tells our nominations from the built-in controller's.
const waitingPrefix = "Waiting for a worker"

// Most jobs start before their wait is worth a word, and a reason that keeps changing is told now and then.
const (
	firstExplanationAfter = time.Second
	nextExplanationAfter  = 5 * time.Second
)

// withPreemption keeps the last preemption in the check's message, which Kueue overwrites on eviction.
func withPreemption(wl Workload, message string) string {
	if c := holds(wl.Workload, api.PreemptedCondition); c != nil {
		return message + ". Earlier: " + c.Message
	}
	return message
}

func waitingMessage(wl Workload, why string) string {
	if why == "" {
		return withPreemption(wl, waitingPrefix)
	}
	return withPreemption(wl, waitingPrefix+": "+why)
}

// explain says why a Workload waits, when that has changed and it is the unit's turn.
func (d *decision) explain(wl Workload, why string, nominated []string) {
	message := waitingMessage(wl, why)
	if wl.ready() || message == wl.Check.Message && slices.Equal(nominated, wl.Status.NominatedClusterNames) {
		return
	}
	switch {
	case d.MayExplain:
		d.do(SetCheck{Workload: wl, State: kueue.CheckStatePending, Message: message, Cluster: wl.cluster(), Nominated: nominated},
			Notify{Workload: wl, Reason: ReasonWaiting, Message: message})
	case strings.HasPrefix(wl.Check.Message, waitingPrefix+":"):
		d.plan.ExplainAfter = nextExplanationAfter
	default:
		d.plan.ExplainAfter = firstExplanationAfter
	}
}

// resetChecks tidies the checks of Workloads that have no quota.
func (d *decision) resetChecks() {
	for _, wl := range d.live {
		if reserved(wl.Workload) || wl.Check.Name == "" {
			continue
		}
		// A StatefulSet that is scaled to zero loses its quota without an eviction, and stays Ready.
		preemption := holds(wl.Workload, api.PreemptedCondition)
		forgotten := wl.Check.State == kueue.CheckStatePending && preemption != nil && !strings.Contains(wl.Check.Message, preemption.Message)
		if wl.ready() || forgotten {
			d.do(SetCheck{Workload: wl, State: kueue.CheckStatePending, Message: withPreemption(wl, "Waiting for quota on the management cluster")})
		}
	}
}

// assign puts the worker on record, and reports whether it is. Kueue takes only a cluster name that is nominated.
func (d *decision) assign(wl Workload, worker string) bool {
	record := wl.record()
	nominated := wl.cluster() == worker || slices.Contains(wl.Status.NominatedClusterNames, worker)
	if nominated && record.Worker == worker && (record.State == api.Assigned || record.State == api.Resumed) {
		return true
	}
	step := d.placed(wl, worker, api.Assigned)
	if d.pinned() != "" {
		step = d.placed(wl, worker, api.Resumed)
	}
	if !nominated {
		step.Nominate = worker
	}
	d.do(step)
	return false
}

// confirm names the worker that has admitted the Workload, and reports whether that is stored.
func (d *decision) confirm(wl Workload, s *site) bool {
	if !d.assign(wl, s.name) {
		return false
	}
	if wl.Check.Name == "" {
		return true
	}
	message := withPreemption(wl, fmt.Sprintf("The workload was admitted on %q", s.name)+d.remarks(wl, s))
	if stored := wl.ready() && wl.cluster() == s.name; stored && wl.Check.Message == message {
		return true
	}
	d.do(SetCheck{Workload: wl, State: kueue.CheckStateReady, Message: message, Cluster: s.name})
	return false
}

// remarks tells what is unusual about a running job.
func (d *decision) remarks(wl Workload, s *site) string {
	var remarks string
	if len(d.Pool) > 0 && !slices.Contains(d.Pool, s.name) {
		remarks += ", which its MultiKueueConfig no longer has; it runs on there until it ends or the cluster is drained"
	}
	if excess := d.Kind.Excess(d.jobs[0], wl.Workload); excess != "" && d.Kind.HasShadows() {
		remarks += ". Its spec is held back from the worker: " + excess
	}
	return remarks
}

func (d *decision) reject(workloads []Workload, message string) {
	for _, wl := range workloads {
		if wl.Check.Name != "" && wl.Check.State != kueue.CheckStateRejected {
			d.do(SetCheck{Workload: wl, State: kueue.CheckStateRejected, Message: message, Cluster: wl.cluster()},
				Notify{Workload: wl, Warning: true, Reason: ReasonRejected, Message: message})
		}
	}
}

// rejectLocalRun rejects a job that would run on the management cluster as well.
func (d *decision) rejectLocalRun() bool {
	i := slices.IndexFunc(d.unfinished, d.Kind.RunsLocally)
	if i < 0 || len(d.live) == 0 {
		return false
	}
	cause := "has lost its scheduling gate"
	if path := d.Kind.ManagedByPath(); path != nil {
		cause = fmt.Sprintf("does not have %s: %s", strings.Join(path, "."), kueue.MultiKueueControllerName)
	}
	d.reject(d.live, fmt.Sprintf("The %s %s, so it would run on the management cluster too; submit it again", d.Kind.GVK.Kind, cause))
	d.clearOthers(nil)
	return true
}

// refuseKind rejects the Workloads of a kind that is not enabled, unless the built-in controller has started the job.
func (d *decision) refuseKind(home *site) {
	for _, wl := range d.live {
		running := home
		for _, s := range d.sites {
			if running == nil && admitted(s.offer(wl.Name)) {
				running = s
			}
		}
		if running == nil {
			d.reject([]Workload{wl}, d.Disabled)
			d.clearOthers(nil)
			continue
		}
		message := fmt.Sprintf("%s. The job is left alone on %s, and its status does not come back until then", d.Disabled, running.name)
		if known := wl.cluster() != "" || running.readable; known && wl.Check.Name != "" && wl.Check.Message != message {
			d.do(SetCheck{Workload: wl, State: wl.Check.State, Message: message, Cluster: wl.cluster(), Nominated: wl.Status.NominatedClusterNames},
				Notify{Workload: wl, Warning: true, Reason: ReasonLeftAlone, Message: message})
		}
	}
}
