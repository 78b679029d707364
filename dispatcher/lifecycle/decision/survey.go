package decision

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
)

// decision is a snapshot sorted into what is current and what is left over.
type decision struct {
	*Snapshot
	now  time.Time
	plan Plan

	// jobs are the management jobs that are not being deleted; unfinished are those without a result.
	jobs, unfinished []*api.Object
	// workloads belong to those jobs. live ones have not finished, and wanted ones should be running.
	workloads, live, wanted []Workload
	// sites are the workers with a holding, in order of name.
	sites []*site
}

// site is a worker as this unit sees it.
type site struct {
	name string
	Worker
	Holding
	// readable means that its mirrors can be believed, and it can be written to.
	readable bool
	// offers and copies are of today's Workloads and jobs, by name.
	offers map[string]*kueue.Workload
	copies map[string]*api.Object
}

func survey(s *Snapshot, now time.Time) *decision {
	d := &decision{Snapshot: s, now: now}
	jobs := map[types.UID]bool{}
	for _, job := range s.Jobs {
		if job.DeletionTimestamp != nil {
			continue
		}
		jobs[job.UID] = true
		d.jobs = append(d.jobs, job)
		if s.Kind == nil || !s.Kind.Result(job).Finished {
			d.unfinished = append(d.unfinished, job)
		}
	}
	for _, wl := range s.Workloads {
		// A namesake's Workload outlives it for a moment.
		owned := slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return jobs[ref.UID] })
		if wl.DeletionTimestamp != nil || !owned && s.Disabled == "" {
			continue
		}
		d.workloads = append(d.workloads, wl)
		if !finished(wl.Workload) {
			d.live = append(d.live, wl)
		}
		if wl.wanted() {
			d.wanted = append(d.wanted, wl)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Holdings)) {
		d.sites = append(d.sites, d.surveySite(name))
	}
	return d
}

// site returns any worker, with or without a holding.
func (d *decision) site(name string) *site {
	for _, s := range d.sites {
		if s.name == name {
			return s
		}
	}
	return d.surveySite(name)
}

func (d *decision) surveySite(name string) *site {
	worker, exists := d.Workers[name]
	s := &site{name: name, Worker: worker, Holding: d.Holdings[name], offers: map[string]*kueue.Workload{}, copies: map[string]*api.Object{}}
	blind := d.Kind != nil && slices.Contains(worker.Blind, d.Kind.Framework)
	if d.Kind != nil && slices.Contains(worker.Missing, d.Kind.Framework) {
		// There is nothing to read, but a job that still owns its Workload lives on in another version.
		s.Verified = true
		blind = blind || slices.ContainsFunc(s.Offers, func(offer *kueue.Workload) bool {
			return len(offer.OwnerReferences) > 0 && offer.DeletionTimestamp == nil && !finished(offer)
		})
	}
	s.readable = worker.Reachable && !blind
	s.Down = worker.Down || !exists || worker.Reachable && blind

	workloads := make(map[string]types.UID, len(d.workloads))
	for _, wl := range d.workloads {
		workloads[wl.Name] = wl.UID
	}
	for _, offer := range s.Offers {
		// The built-in controller records no UID.
		uid, ok := workloads[offer.Name]
		if recorded := offer.Labels[api.MainWorkloadUIDLabel]; ok && (recorded == "" || recorded == string(uid)) {
			s.offers[offer.Name] = offer
		}
	}
	if len(s.Jobs) == 0 {
		return s
	}
	jobs := make(map[string]types.UID, len(d.jobs))
	for _, job := range d.jobs {
		jobs[job.Name] = job.UID
	}
	for _, c := range s.Jobs {
		if uid, ok := jobs[c.Name]; ok && adapters.IsCopyOf(c, uid, workloads) {
			s.copies[c.Name] = c
		}
	}
	return s
}

// offer returns the site's copy of a Workload, unless it is on its way out.
func (s *site) offer(name string) *kueue.Workload {
	if offer := s.offers[name]; offer != nil && offer.DeletionTimestamp == nil {
		return offer
	}
	return nil
}

// movable reports whether the unit may start on a second worker.
func (d *decision) movable() bool {
	return !slices.ContainsFunc(d.jobs, func(job *api.Object) bool { return !d.Kind.Movable(job) })
}

func (d *decision) recheckAt(t time.Time) {
	if d.plan.Recheck.IsZero() || t.Before(d.plan.Recheck) {
		d.plan.Recheck = t
	}
}

// due reports whether t has come, and otherwise asks to be run again then.
func (d *decision) due(t time.Time) bool {
	if d.now.Before(t) {
		d.recheckAt(t)
		return false
	}
	return true
}
