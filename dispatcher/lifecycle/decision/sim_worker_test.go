package decision_test

import (
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// mutatedAnnotation stands for a webhook's change that makes a copy differ from its Workload.
const mutatedAnnotation = "mutated"

// worker is a worker cluster: its API server, Kueue, garbage collector, Job controller and kubelets.
type worker struct {
	*world
	name   string
	copies *resource[*api.Object]
	offers *resource[*kueue.Workload]

	cut, draining, full, refusing, mutating bool
	activeSince                             time.Time
}

func started(c *api.Object) bool { return string(c.Spec) == startedCopy }

// stopping reports whether the copy's Pods have been told to go.
func stopping(c *api.Object) bool { return c.DeletionTimestamp != nil || !started(c) }

func (w *worker) updateOffer(offer *kueue.Workload, what string, edit func(*kueue.Workload)) bool {
	w.offers.edit(offer, edit)
	return w.logf("%s: %s %s", w.name, what, offer.UID)
}

func (w *worker) updateCopy(c *api.Object, what string, edit func(*api.Object)) bool {
	w.copies.edit(c, func(edited *api.Object) {
		if edit(edited); started(edited) != started(c) {
			edited.Generation++
		}
	})
	return w.logf("%s: %s %s", w.name, what, c.UID)
}

// schedule admits an offer, also one that was evicted and whose Pods have gone.
func (w *worker) schedule() bool {
	for _, offer := range w.offers.items.sorted() {
		switch reserved := is(offer, kueue.WorkloadQuotaReserved); {
		case is(offer, kueue.WorkloadFinished):
		case reserved && is(offer, kueue.WorkloadEvicted) && count(w.members(offer.Name), running) == 0:
			return w.updateOffer(offer, "requeues", func(o *kueue.Workload) { unset(o, kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted) })
		case !reserved && !w.full:
			return w.updateOffer(offer, "admits", func(o *kueue.Workload) {
				set(o, kueue.WorkloadQuotaReserved, "QuotaReserved", w.now)
				set(o, kueue.WorkloadAdmitted, "Admitted", w.now)
				unset(o, kueue.WorkloadEvicted)
			})
		}
	}
	return false
}

func (w *worker) evict(reason string) bool {
	for _, offer := range w.offers.items.sorted() {
		if is(offer, kueue.WorkloadAdmitted) && !is(offer, kueue.WorkloadEvicted) && !is(offer, kueue.WorkloadFinished) {
			return w.updateOffer(offer, "evicts ("+reason+")", func(o *kueue.Workload) { set(o, kueue.WorkloadEvicted, reason, w.now) })
		}
	}
	return false
}

func (w *worker) members(workload string) []*api.Object {
	return slices.DeleteFunc(w.copies.items.sorted(), func(c *api.Object) bool { return adapters.PrebuiltWorkload(c) != workload })
}

// some tries the copies from a random one on, until one is acted on.
func (w *worker) some(act func(*api.Object) bool) bool {
	if len(w.copies.items) == 0 {
		return false
	}
	copies := w.copies.items.sorted()
	first := w.rand.IntN(len(copies))
	return slices.ContainsFunc(copies[first:], act) || slices.ContainsFunc(copies[:first], act)
}

// reconcile makes one write of Kueue's job controller.
func (w *worker) reconcile(c *api.Object) bool {
	offer := w.offers.items[adapters.PrebuiltWorkload(c)]
	finish := func(reason string) bool {
		return w.updateOffer(offer, "finishes as "+reason, func(o *kueue.Workload) { set(o, kueue.WorkloadFinished, reason, w.now) })
	}
	switch {
	case c.DeletionTimestamp != nil:
		return false
	case offer == nil, !w.group() && len(offer.OwnerReferences) > 0 && !owns(c, offer):
	case !owns(c, offer):
		return w.updateOffer(offer, "adopts", func(o *kueue.Workload) { own(o, c) })
	case is(offer, kueue.WorkloadFinished):
		return len(c.Finalizers) > 0 && w.updateCopy(c, "finalizes", func(c *api.Object) { c.Finalizers = nil })
	case c.Annotations[mutatedAnnotation] != "":
		w.disturbed = true
		return finish(kueue.WorkloadFinishedReasonOutOfSync)
	case w.complete(w.members(offer.Name)):
		return finish(kueue.WorkloadFinishedReasonSucceeded)
	case is(offer, kueue.WorkloadAdmitted) && !is(offer, kueue.WorkloadEvicted):
		return !started(c) && !phaseOf(c).ended() && w.updateCopy(c, "starts", func(c *api.Object) { c.Spec = json.RawMessage(startedCopy) })
	}
	return started(c) && !phaseOf(c).ended() && w.updateCopy(c, "stops", func(c *api.Object) {
		if w.group() {
			mark(c, phaseOf(c) == running)
			c.DeletionTimestamp = new(metav1.NewTime(w.now))
		} else {
			c.Spec = json.RawMessage(stoppedCopy)
		}
	})
}

// mark gives a Pod the status of one that Kueue has evicted.
func mark(pod *api.Object, stillRunning bool) {
	pod.Status = json.RawMessage(killedPod)
	if stillRunning {
		pod.Status = json.RawMessage(evictedPod)
	}
}

// runPods starts and ends a copy's Pods. A deleted copy stays until they are gone.
func (w *worker) runPods(c *api.Object) bool {
	switch p := phaseOf(c); {
	case p == idle && !stopping(c):
		w.updateCopy(c, "runs", func(c *api.Object) { c.Status = statusOf(w.kind, running) })
		w.judgeStart(w, c)
		return true
	case p == running && stopping(c):
		return w.updateCopy(c, "kills", func(c *api.Object) {
			switch {
			case string(c.Status) == evictedPod:
				mark(c, false)
			case w.group():
				c.Status = statusOf(w.kind, failed)
			default:
				c.Status = statusOf(w.kind, idle)
			}
		})
	case p != running && c.DeletionTimestamp != nil && len(c.Finalizers) == 0:
		w.copies.remove(c)
		return w.logf("%s: removes %s", w.name, c.UID)
	}
	return false
}

func (w *worker) end(c *api.Object, result phase) bool {
	if phaseOf(c) != running || stopping(c) {
		return false
	}
	w.judgeEnd(c, result)
	return w.updateCopy(c, "ends as "+string(result), func(c *api.Object) { c.Status = statusOf(w.kind, result) })
}

func (w *worker) collect() bool {
	for _, offer := range w.offers.items.sorted() {
		if orphaned(offer, w.copies.items) {
			w.offers.remove(offer)
			return w.logf("%s: collects %s", w.name, offer.UID)
		}
	}
	return false
}

// deleteCopy and deleteOffer are the work of the worker's admin.
func (w *worker) deleteCopy(c *api.Object) bool {
	return !phaseOf(c).ended() && c.DeletionTimestamp == nil &&
		w.updateCopy(c, "its admin deletes", func(c *api.Object) { c.DeletionTimestamp = new(metav1.NewTime(w.now)) })
}

func (w *worker) deleteOffer() bool {
	for _, offer := range w.offers.items.sorted() {
		w.offers.remove(offer)
		return w.logf("%s: its admin deletes %s", w.name, offer.UID)
	}
	return false
}

// answer is the body of a response.
type answer struct {
	offer  *kueue.Workload
	copies []*api.Object
}

// serve carries out a request of the dispatcher's.
func (w *worker) serve(step decision.RemoteStep) (answer, error) {
	switch step.Verb {
	case decision.Verify:
		return answer{copies: w.copies.items.sorted()}, nil
	case decision.Create:
		return w.create(step.Object.(*api.Object).DeepCopy(), step.Offer)
	case decision.Patch:
		// Nothing edits the job, so the only patch is the one that releases a Pod.
		c, err := w.copies.current(step.Object, true)
		if err != nil {
			return answer{}, err
		}
		return answer{copies: []*api.Object{w.copies.edit(c, func(c *api.Object) { c.Finalizers = nil })}}, nil
	}
	if step.Offer {
		offer, err := w.offers.current(step.Object, step.Verb == decision.Withdraw)
		if err == nil {
			w.offers.remove(offer)
		}
		return answer{}, err
	}
	c, err := w.copies.current(step.Object, step.Verb == decision.Withdraw)
	if err == nil && c.DeletionTimestamp == nil {
		w.copies.edit(c, func(c *api.Object) { c.DeletionTimestamp = new(metav1.NewTime(w.now)) })
	}
	return answer{}, err
}

// create answers a name that is taken with its holder, which the dispatcher then reads.
func (w *worker) create(o *api.Object, isOffer bool) (answer, error) {
	o.CreationTimestamp = metav1.NewTime(w.now)
	if isOffer {
		if w.offers.items[o.Name] == nil {
			o.UID = w.uid("offer")
			w.offers.put(&kueue.Workload{ObjectMeta: o.ObjectMeta})
		}
		return answer{offer: w.offers.items[o.Name]}, nil
	}
	// Admission comes before storage, so it also refuses an object that exists.
	if w.refusing {
		w.disturbed = true
		return answer{}, errForbidden
	}
	if w.copies.items[o.Name] == nil {
		o.UID, o.Generation = w.uid("copy"), 1
		if w.mutating {
			o.Annotations[mutatedAnnotation] = "true"
		}
		if w.group() {
			o.Finalizers, o.Status = []string{podconstants.PodFinalizer}, statusOf(w.kind, idle)
		}
		w.copies.put(o)
	}
	return answer{copies: []*api.Object{w.copies.items[o.Name]}}, nil
}
