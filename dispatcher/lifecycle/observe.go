package lifecycle

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// observe returns a unit's snapshot, or nil if there is nothing to decide on, and when time will change it.
func (e *engine) observe(key adapters.Key, now time.Time) (*decision.Snapshot, time.Time) {
	kind := e.watchedKind(key)
	state := e.management.state(kind)
	// The workers are read first. One that was reachable then had its objects filed already.
	pools, workers := e.surround.current()
	s := &decision.Snapshot{
		Settings: decision.Settings{
			Origin:             e.cfg.Origin,
			WorkerLostTimeout:  e.cfg.WorkerLostTimeout.Duration,
			Retention:          e.cfg.FinishedCopyRetention.Duration,
			PublishNominations: e.publishesNominations(),
			Began:              *e.began.Load(),
		},
		Key:      key,
		Workers:  workers,
		Holdings: map[string]decision.Holding{},
	}
	recheck := e.inventory.fill(s, pools, now)
	if len(s.Jobs)+len(s.Workloads)+len(s.Holdings) == 0 || e.management.state(kind) != state || !complete(s, state) {
		return nil, time.Time{}
	}

	var job *api.Object
	if len(s.Jobs) > 0 {
		job = s.Jobs[0]
	}
	if s.Disabled = e.kinds.Disabled(key, job); s.Disabled == "" {
		s.Kind = kind
	}
	for worker, holding := range s.Holdings {
		for _, offer := range holding.Offers {
			if message, uid := e.preemptors.Describe(worker, offer); message != "" {
				if holding.Preemptions == nil {
					holding.Preemptions = map[string]decision.Preemption{}
				}
				holding.Preemptions[offer.Name] = decision.Preemption{Message: message, WorkerUID: uid}
				s.Holdings[worker] = holding
			}
		}
	}
	s.MayExplain, s.MayDrain = e.turns.granted(key)
	return s, recheck
}

func (e *engine) watchedKind(key adapters.Key) *adapters.Kind {
	for kind := range e.management.jobs {
		if kind.GVK.GroupKind() == key.Kind {
			return kind
		}
	}
	return nil
}

func byName[T any](m map[string]*T) []*T {
	values := make([]*T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// fill copies a unit's objects into its snapshot, and forgets what is spent.
func (inv *inventory) fill(s *decision.Snapshot, pools map[string]placement.Pool, now time.Time) (recheck time.Time) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	u := inv.unit(s.Key)
	s.Jobs, s.Shadows = byName(u.jobs), byName(u.shadows)

	var names []string
	for _, wl := range byName(u.workloads) {
		names = append(names, wl.Name)
		if check, ok := checkOf(&wl.Workload, pools); ok {
			s.Workloads = append(s.Workloads, decision.Workload{Workload: &wl.Workload, RawSpec: wl.RawSpec, RawStatus: wl.RawStatus, Check: check})
			s.Pool = pools[string(check.Name)].Workers
		}
	}
	if len(names) == 0 && inv.keyOfOffer(types.NamespacedName{Namespace: s.Key.Namespace, Name: s.Key.Name}) == s.Key {
		names = []string{s.Key.Name}
	}
	for _, name := range names {
		for worker, offer := range inv.offers[types.NamespacedName{Namespace: s.Key.Namespace, Name: name}] {
			holding := s.Holdings[worker]
			holding.Offers = append(holding.Offers, offer)
			s.Holdings[worker] = holding
		}
	}

	pending := func(t time.Time) bool {
		if now.Before(t) && (recheck.IsZero() || t.Before(recheck)) {
			recheck = t
		}
		return now.Before(t)
	}
	for worker, site := range u.sites {
		holding, hasOffers := s.Holdings[worker]
		if !hasOffers && site.spent(u, now) {
			delete(u.sites, worker)
			continue
		}
		holding.Jobs, holding.Shadows = byName(site.jobs), maps.Clone(site.shadows)
		holding.Busy = pending(site.retryAt) || site.calls > 0
		holding.Verified = site.verified
		if pending(site.refusedUntil) {
			holding.Refusal = new(site.refusal)
		}
		s.Holdings[worker] = holding
	}
	if len(u.jobs)+len(u.shadows)+len(u.workloads)+len(u.sites) == 0 {
		delete(inv.units, s.Key)
	}
	return recheck
}

// checkOf returns a Workload's MultiKueue check. One that is on a worker stays ours without it.
func checkOf(wl *kueue.Workload, pools map[string]placement.Pool) (kueue.AdmissionCheckState, bool) {
	for _, check := range wl.Status.AdmissionChecks {
		if _, ok := pools[string(check.Name)]; ok {
			return check, true
		}
	}
	// An elastic job's next slice can inherit its worker before it has the check, or an offer.
	state := kueue.CheckStatePending
	if meta.IsStatusConditionTrue(wl.Status.Conditions, kueue.WorkloadAdmitted) {
		state = kueue.CheckStateReady
	}
	return kueue.AdmissionCheckState{State: state}, decision.WorkerOf(wl) != ""
}
