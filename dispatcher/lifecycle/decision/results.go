package decision

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// finishGrace is how long a worker's Kueue has to free the quota of an ended job by itself.
const finishGrace = 10 * time.Second

// fetchResults brings back what has ended on a worker, whatever else has happened to the job
// meanwhile. It reports whether it is at that. Kueue then finishes the Workload by itself.
func (d *decision) fetchResults(home *site) bool {
	// Even a worker that has gone since may have shown the result, and one that was given up
	// is heard until the job has a new copy.
	sites := d.sites
	if home != nil && len(home.copies) > 0 {
		sites = []*site{home}
	}
	for _, s := range sites {
		fetching := false
		for _, job := range d.unfinished {
			if c := s.copies[job.Name]; c != nil && d.Kind.Result(c).Finished && !d.Kind.Interrupted(c) {
				d.setStatus(d.Kind, job, d.Kind.Mirror(job, c))
				fetching = true
			}
		}
		if fetching || d.conclude(s) {
			return true
		}
	}
	return false
}

// conclude takes the worker's Kueue's word that the job has ended, where the job's copy cannot say so.
func (d *decision) conclude(s *site) bool {
	i := slices.IndexFunc(d.live, func(wl Workload) bool { return concluded(s.offer(wl.Name)) })
	if i < 0 || len(d.unfinished) == 0 || !s.readable {
		return false
	}
	if !d.verified(s) {
		return true
	}
	wl := d.live[i]
	for _, job := range d.unfinished {
		c := s.copies[job.Name]
		// Taking a job off a worker can look like its end.
		if c != nil && d.Kind.Interrupted(c) || c == nil && (d.Key.PodGroup || !wl.wanted() || !wl.ready()) {
			return false
		}
	}
	for _, job := range d.unfinished {
		if c := s.copies[job.Name]; c != nil {
			d.setStatus(d.Kind, job, d.Kind.Mirror(job, c))
		}
	}
	end := *holds(s.offer(wl.Name), kueue.WorkloadFinished)
	end.ObservedGeneration, end.LastTransitionTime = wl.Generation, metav1.NewTime(d.now)
	d.do(Record{Workload: wl, Condition: end})
	return true
}

// ended reports whether the unit will never run again.
func (d *decision) ended() bool {
	if len(d.live) > 0 {
		// A Pod group may wait for replacements of the Pods that failed.
		return len(d.unfinished) == 0 && (!d.Key.PodGroup || slices.ContainsFunc(d.sites, func(s *site) bool { return concluded(s.offer(d.live[0].Name)) }))
	}
	return len(d.unfinished) == 0 ||
		slices.ContainsFunc(d.workloads, func(wl Workload) bool { return !finishedFor(wl.Workload, kueue.WorkloadSliceReplaced) })
}

// retain keeps the ended copy, and with it the logs, for the retention time. All else goes at once.
func (d *decision) retain() {
	if len(d.workloads) > 0 {
		d.showIdle()
	}
	for _, s := range d.sites {
		endedAt := d.endedAt(s)
		expired := !d.ranOn(s) || d.expired(s, endedAt)
		kept := false
		for _, c := range s.Jobs {
			if s.copies[c.Name] != c {
				continue
			}
			if expired || !d.atRest(s, c) {
				d.remove(s, Delete, c)
			} else {
				kept = true
			}
		}
		for _, offer := range s.Offers {
			if s.offers[offer.Name] == offer && (!kept || !finished(offer) && d.due(endedAt.Add(finishGrace))) {
				d.remove(s, Delete, offer)
			}
		}
	}
}

// expireOffers is retain for a kind that is no longer enabled, of which only the Workloads can be seen.
func (d *decision) expireOffers() {
	for _, s := range d.sites {
		for _, wl := range d.workloads {
			end, offer := holds(wl.Workload, kueue.WorkloadFinished), s.offer(wl.Name)
			if end != nil && concluded(offer) && d.expired(s, end.LastTransitionTime.Time) {
				d.remove(s, Delete, offer)
			}
		}
	}
}

func (d *decision) expired(s *site, endedAt time.Time) bool {
	return s.Leaving || d.Retention == 0 || d.due(endedAt.Add(d.Retention))
}

// ranOn tells the worker that gave the result from one that was given up before.
func (d *decision) ranOn(s *site) bool {
	return !slices.ContainsFunc(d.workloads, func(wl Workload) bool { return wl.cluster() != "" && wl.cluster() != s.name })
}

func (d *decision) atRest(s *site, c *api.Object) bool {
	if d.Kind.TellsResult() {
		return d.Kind.Result(c).Finished
	}
	return slices.ContainsFunc(s.Offers, concluded)
}

// endedAt prefers the management cluster's clock, which the Workload has.
func (d *decision) endedAt(s *site) time.Time {
	var at time.Time
	later := func(t time.Time) {
		if t.After(at) {
			at = t
		}
	}
	if len(d.live) > 0 {
		return d.now
	}
	for _, wl := range d.workloads {
		later(holds(wl.Workload, kueue.WorkloadFinished).LastTransitionTime.Time)
	}
	if at.IsZero() {
		for _, c := range s.copies {
			later(c.CreationTimestamp.Time)
			later(d.Kind.Result(c).At)
		}
	}
	return at
}
