package placement

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/util/podset"

	"github.com/multikueue-dev/dispatcher/api"
)

// verdict is what a worker's Kueue has made of an offer. Later ones are closer to running.
type verdict int

const (
	absent verdict = iota
	pending
	undecided
	preempting
	reserved
	admitted
)

// record is what matters of one Workload on a worker.
type record struct {
	uid      types.UID
	priority int32
	holding  *holding
	// waitsIn is the LocalQueue of a waiting Workload that is not ours.
	waitsIn types.NamespacedName

	ours    bool
	mainUID types.UID
	verdict verdict
	message string
	// since is when the verdict was first seen.
	since time.Time
}

func (s *state) observe(name string, before, after *kueue.Workload, now time.Time) {
	w, key := s.worker(name), client.ObjectKeyFromObject(cmp.Or(after, before))
	old := w.records[key]
	if after == nil {
		if old != nil && old.uid == before.UID {
			s.replaceRecord(w, key, nil, now)
		}
		return
	}
	r := s.newRecord(after, now)
	if old != nil && old.uid == r.uid && old.verdict == r.verdict {
		r.since = old.since
	} else if r.verdict != undecided && r.verdict != absent {
		w.lastVerdict = now
		if w.learnIgnored(after) {
			s.reconfigured(w)
		}
	}
	s.replaceRecord(w, key, r, now)
}

func (s *state) replaceRecord(w *worker, key types.NamespacedName, r *record, now time.Time) {
	if old := w.records[key]; old != nil {
		if old.holding != nil && r != nil && r.holding != nil {
			r.holding.preemption = old.holding.preemption
		} else if old.holding != nil {
			s.yield(w, old.holding, now)
		}
		w.release(old.holding)
		w.countForeign(old, -1)
		delete(w.records, key)
		if s.offers[key] = slices.DeleteFunc(s.offers[key], func(o *worker) bool { return o == w }); len(s.offers[key]) == 0 {
			delete(s.offers, key)
		}
	}
	if r != nil {
		w.records[key] = r
		w.hold(r.holding)
		w.countForeign(r, 1)
		if r.ours {
			s.offers[key] = append(s.offers[key], w)
		}
	}
	s.changed()
	if j := s.byWorkload[key]; j != nil {
		s.offerChanged(j, w, now)
	}
}

func (s *state) newRecord(wl *kueue.Workload, now time.Time) *record {
	origin, labelled := wl.Labels[kueue.MultiKueueOriginLabel]
	r := &record{
		uid: wl.UID, priority: ptr.Deref(wl.Spec.Priority, 0), since: now,
		ours: labelled && origin == s.opts.Origin, mainUID: types.UID(wl.Labels[api.MainWorkloadUIDLabel]),
	}
	is := func(condition string) bool { return meta.IsStatusConditionTrue(wl.Status.Conditions, condition) }
	quota := meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadQuotaReserved)
	switch {
	case is(kueue.WorkloadFinished):
	case is(kueue.WorkloadQuotaReserved) && wl.Status.Admission != nil:
		r.holding = &holding{
			queue: wl.Status.Admission.ClusterQueue, claims: usageOf(wl), priority: r.priority,
			since: quota.LastTransitionTime.Time, serial: s.nextSerial(),
			leaving: is(kueue.WorkloadEvicted) || wl.DeletionTimestamp != nil,
		}
		if r.ours {
			r.holding.siblings = siblingsKey(wl.Namespace, wl.Annotations[api.SiblingsAnnotation])
		}
		if !r.holding.leaving {
			r.verdict = reserved
			if is(kueue.WorkloadAdmitted) {
				r.verdict = admitted
			}
		}
	case wl.DeletionTimestamp != nil:
	default:
		r.verdict, r.message = verdictOf(quota)
		if !r.ours && ptr.Deref(wl.Spec.Active, true) {
			r.waitsIn = types.NamespacedName{Namespace: wl.Namespace, Name: string(wl.Spec.QueueName)}
		}
	}
	return r
}

func verdictOf(quota *metav1.Condition) (verdict, string) {
	switch {
	case quota == nil || quota.Reason == kueue.WorkloadQuotaReservedReasonPendingEvaluation:
		return undecided, ""
	case strings.Contains(quota.Message, "Pending the preemption"):
		return preempting, ""
	default:
		return pending, quota.Message
	}
}

// usageOf is a Workload's admission, less its reclaimable Pods.
func usageOf(wl *kueue.Workload) []claim {
	var claims []claim
	for _, a := range wl.Status.Admission.PodSetAssignments {
		var asked, left int64
		if ps := podset.FindPodSetByName(wl.Spec.PodSets, a.Name); ps != nil {
			asked, left = int64(ps.Count), podsLeft(wl, ps)
		}
		granted := int64(ptr.Deref(a.Count, int32(asked)))
		for name, quantity := range a.ResourceUsage {
			amount := amountOf(name, quantity)
			if left < min(asked, granted) {
				amount = amount / granted * left
			}
			if flavor, counted := a.Flavors[name]; counted {
				claims = append(claims, claim{key: cellKey{flavor, name}, amount: amount})
			}
		}
	}
	return claims
}

// offerOf returns the worker's copy of a management Workload, or nil.
func (w *worker) offerOf(wl *kueue.Workload) *record {
	if r := w.records[client.ObjectKeyFromObject(wl)]; r != nil && r.ours && (r.mainUID == "" || r.mainUID == wl.UID) {
		return r
	}
	return nil
}

// offer sums up a job's copies on a worker: the one furthest on if it has got anywhere, else the one furthest behind.
func (w *worker) offer(j *job) record {
	var first, last record
	for i, wl := range j.Workloads {
		r := ptr.Deref(w.offerOf(wl), record{})
		if i == 0 || r.verdict > first.verdict {
			first = r
		}
		if i == 0 || r.verdict < last.verdict {
			last = r
		}
	}
	if first.verdict >= preempting {
		return first
	}
	return last
}
