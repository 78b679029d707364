package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
)

const (
	// How long a worker is passed over at first. Trying a job again costs an eviction, an offer only a request.
	offerRefusal = 2 * time.Second
	jobRefusal   = 15 * time.Second
	// jobAttempts is how often the creation of a job may fail for no fault of the job's.
	jobAttempts = 5
)

// remoteStore is a worker's mirror of Workloads or of jobs.
type remoteStore interface {
	Create(context.Context, metav1.Object) error
	Patch(context.Context, metav1.Object, cache.Patch) error
	Delete(ctx context.Context, o metav1.Object, propagation metav1.DeletionPropagation, unchanged bool) error
	Refresh(ctx context.Context, namespace, name string) error
}

// sendAll hands steps to their workers' lanes. The unit's site is busy until all have come back.
func (e *engine) sendAll(ctx context.Context, s *decision.Snapshot, steps []decision.RemoteStep) {
	for _, step := range steps {
		worker, known := e.fleet.State(step.Worker)
		if !known {
			e.queue.AddAfter(s.Key, time.Second)
			continue
		}
		epoch := e.inventory.beginCall(s.Key, step.Worker)
		worker.Connection.Do(
			func(ctx context.Context) error { return e.send(ctx, worker.Connection, s.Key, step) },
			func(err error) {
				if err != nil && !apierrors.IsConflict(err) && !errors.Is(err, clusters.ErrNotConnected) {
					log.FromContext(ctx).Info("A request to a worker failed", "job", s.Key.String(), "worker", step.Worker, "verb", step.Verb, "offer", step.Offer, "error", err.Error())
				}
				e.inventory.editSite(s.Key, step.Worker, func(u *unit, site *site) {
					site.calls--
					if err != nil {
						site.failed(s.Key, step, err, time.Now())
						return
					}
					site.failures = 0
					site.verified = step.Verb == decision.Verify && site.epoch == epoch
					u.count(step)
				})
			})
	}
}

func (inv *inventory) beginCall(key adapters.Key, worker string) (epoch int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	site := inv.unit(key).site(worker)
	site.calls++
	site.unverify()
	return site.epoch
}

func (e *engine) send(ctx context.Context, w *clusters.Worker, key adapters.Key, step decision.RemoteStep) error {
	var store remoteStore = w.Workloads
	kind := e.watchedKind(key)
	if !step.Offer {
		store = w.Jobs[kind.GVR()]
	}
	switch step.Verb {
	case decision.Create:
		err := store.Create(ctx, step.Object)
		if apierrors.IsAlreadyExists(err) {
			if err := store.Refresh(ctx, key.Namespace, step.Object.GetName()); err != nil {
				return err
			}
		}
		// The answer to this request, or to an earlier one, may have been lost.
		if e.inventory.has(key, step) {
			return nil
		}
		return err
	case decision.Patch:
		return store.Patch(ctx, step.Object, cache.Patch{Type: types.MergePatchType, Body: step.Patch})
	case decision.Verify:
		if key.PodGroup {
			return store.Refresh(ctx, key.Namespace, "")
		}
		return store.Refresh(ctx, key.Namespace, key.Name)
	}
	// In the foreground a job stays until its Pods are gone, which is what a next run waits for.
	propagation := metav1.DeletePropagationBackground
	if job, ok := step.Object.(*api.Object); ok && kind != adapters.Pod && !kind.Result(job).Finished {
		propagation = metav1.DeletePropagationForeground
	}
	return store.Delete(ctx, step.Object, propagation, step.Verb == decision.Withdraw)
}

// has reports whether the worker has an object of ours under the step's name.
func (inv *inventory) has(key adapters.Key, step decision.RemoteStep) bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if step.Offer {
		return inv.offers[types.NamespacedName{Namespace: key.Namespace, Name: step.Object.GetName()}][step.Worker] != nil
	}
	return inv.unit(key).site(step.Worker).jobs[step.Object.GetName()] != nil
}

// failed decides between trying again and trying another worker.
func (s *site) failed(key adapters.Key, step decision.RemoteStep, err error, now time.Time) {
	if apierrors.IsConflict(err) || errors.Is(err, clusters.ErrNotConnected) {
		// Neither says anything of the worker's will, and a change will be heard of soon.
		s.retryAt = now.Add(50 * time.Millisecond)
		return
	}
	definite := apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err)
	if step.Verb != decision.Create || !step.Offer && !definite && s.failures+1 < jobAttempts {
		s.fail(now)
		return
	}
	what, first := "job", jobRefusal
	if step.Offer {
		what, first = "Workload", offerRefusal
	}
	refusal := decision.Refusal{Message: fmt.Sprintf("refused the %s: %v", what, err), Unstarted: !step.Offer && definite && !key.PodGroup}
	if apierrors.IsAlreadyExists(err) {
		refusal.Message = fmt.Sprintf("already has a %s of this name that is not ours", what)
	}
	s.refuse(refusal, first, now)
	metrics.Offers.WithLabelValues(step.Worker, metrics.OfferRefused).Inc()
}

// count puts a step that succeeded into the metrics.
func (u *unit) count(step decision.RemoteStep) {
	switch {
	case step.Offer && step.Verb == decision.Create:
		metrics.Offers.WithLabelValues(step.Worker, metrics.OfferMade).Inc()
	case step.Offer && step.Verb == decision.Withdraw:
		metrics.Offers.WithLabelValues(step.Worker, metrics.OfferWithdrawn).Inc()
	case step.Verb == decision.Create && !u.waitingSince.IsZero():
		metrics.DispatchSeconds.Observe(time.Since(u.waitingSince).Seconds())
		u.waitingSince = time.Time{}
	}
}
