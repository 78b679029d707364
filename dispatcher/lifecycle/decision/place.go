package decision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// place finds a worker for a unit that runs nowhere.
func (d *decision) place() {
	d.showIdle()
	d.resetChecks()
	d.requeuePod()
	for _, s := range d.sites {
		d.removeUselessOffers(s)
	}
	for _, wl := range d.wanted {
		if wl.ready() {
			d.retry(wl, ReasonRequeued, "The check is Ready, but no worker has the job")
			return
		}
	}
	// A job of several Workloads is placed by its whole size.
	if len(d.wanted) == 0 || len(d.live) < d.Kind.ExpectedWorkloads(d.jobs[0]) {
		return
	}
	if winner := d.winner(); winner != nil {
		for _, wl := range d.wanted {
			if admitted(winner.offer(wl.Name)) && !winner.Busy {
				d.confirm(wl, winner)
			}
		}
		return
	}
	d.plan.Request = d.request()
	switch n := d.Nomination; {
	case !n.Planned:
	case n.Reject:
		d.reject(d.wanted, d.Explanation)
	default:
		d.matchOffers(n.Workers)
		d.announce(n)
	}
}

// requeuePod makes up for Kueue, which does not requeue a single Pod that it has preempted: it
// expects to have deleted the Pod, but leaves a gated one alone.
func (d *decision) requeuePod() {
	for _, wl := range d.live {
		c := meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadRequeued)
		if d.Kind == adapters.Pod && c != nil && c.Status == metav1.ConditionFalse && c.Reason == kueue.WorkloadEvictedByPreemption {
			requeued := *c
			requeued.Status, requeued.LastTransitionTime = metav1.ConditionTrue, metav1.NewTime(d.now)
			d.do(Record{Workload: wl, Condition: requeued})
		}
	}
}

func (d *decision) request() *placement.Request {
	r := &placement.Request{
		ID:          d.Key.String(),
		Pool:        string(d.wanted[0].Check.Name),
		Framework:   d.Kind.Framework,
		Annotations: d.jobs[0].Annotations,
		Pinned:      d.pinned(),
		Siblings:    adapters.Siblings(d.jobs[0]),
		Refusals:    map[string]string{},
	}
	workloads := d.wanted
	if d.Kind.Divisible {
		workloads = d.live
	}
	for _, wl := range workloads {
		r.Workloads = append(r.Workloads, wl.Workload)
	}
	for _, s := range d.sites {
		if s.Refusal != nil {
			r.Refusals[s.name] = s.Refusal.Message
		}
	}
	return r
}

// useless reports whether the unit can never start under this offer.
func useless(wl Workload, offer *kueue.Workload) bool {
	return !wl.wanted() || evicted(offer) || finished(offer) || outdated(wl, offer)
}

func (d *decision) removeUselessOffers(s *site) {
	for _, wl := range d.workloads {
		offer := s.offer(wl.Name)
		if offer == nil || !useless(wl, offer) {
			continue
		}
		if setback := d.offerSetback(wl, s, offer); setback.refusal != nil && s.Refusal == nil && s.readable {
			d.do(Refuse{Worker: s.name, Refusal: *setback.refusal})
		}
		d.remove(s, Delete, offer)
	}
}

// winner returns a worker that has admitted the unit. Of several, it keeps to the one on record.
func (d *decision) winner() *site {
	var winner *site
	for _, s := range d.sites {
		if !s.readable || s.Draining || s.Refusal != nil || cmp.Or(d.pinned(), s.name) != s.name {
			continue
		}
		for _, wl := range d.wanted {
			if offer := s.offer(wl.Name); admitted(offer) && !useless(wl, offer) && (winner == nil || wl.record().Worker == s.name) {
				winner = s
			}
		}
	}
	return winner
}

// matchOffers withdraws before it offers: any queued offer can preempt, and a job should preempt once.
func (d *decision) matchOffers(nominated []string) {
	elsewhere := false
	for _, s := range d.sites {
		if !s.readable || slices.Contains(nominated, s.name) {
			continue
		}
		elsewhere = elsewhere || s.Busy || len(s.offers) > 0
		for _, wl := range d.wanted {
			if offer := s.offer(wl.Name); offer != nil && !useless(wl, offer) {
				d.remove(s, Withdraw, offer)
			}
		}
	}
	if elsewhere {
		return
	}
	for _, name := range nominated {
		s := d.site(name)
		for _, wl := range d.wanted {
			d.keepOffered(wl, s)
		}
	}
}

// announce shows the nomination on the Workloads.
func (d *decision) announce(n placement.Nomination) {
	for _, wl := range d.wanted {
		nominated := n.Workers
		if n.External {
			nominated = wl.Status.NominatedClusterNames
		}
		record := wl.record()
		switch {
		case d.PublishNominations && !n.External && !slices.Equal(nominated, wl.Status.NominatedClusterNames):
			d.do(SetCheck{Workload: wl, State: kueue.CheckStatePending, Message: waitingMessage(wl, d.Explanation), Nominated: nominated})
		case n.Waiting != "" && record.Held() && !n.External:
			d.do(d.placed(wl, record.Worker, api.NeverStarted))
		case n.Waiting != "":
			d.explain(wl, d.Explanation, nominated)
		case !d.PublishNominations && len(nominated) == 1 && !wl.everEvicted() && d.movable() && wl.tracksPods():
			// The first of the two writes that name a worker, made while the worker decides. Before
			// Kueue has written PodsReady, it would only make that write fail and be repeated.
			d.assign(wl, nominated[0])
		}
	}
}
