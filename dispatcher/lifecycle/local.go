package lifecycle

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueapi "sigs.k8s.io/kueue/pkg/util/api"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/metrics"
)

const (
	localTimeout = 30 * time.Second
	// statusWriters is how many Pods of a group are mirrored at once.
	statusWriters = 8
)

// takeAll takes a plan's steps on the management cluster. Statuses in a row do not depend on each other.
func (e *engine) takeAll(ctx context.Context, s *decision.Snapshot, steps []decision.LocalStep) error {
	var statuses errgroup.Group
	statuses.SetLimit(statusWriters)
	for _, step := range steps {
		if _, ok := step.(decision.SetStatus); ok {
			statuses.Go(func() error { return e.take(ctx, s, step) })
			continue
		}
		if err := statuses.Wait(); err != nil {
			return err
		}
		if err := e.take(ctx, s, step); err != nil {
			return err
		}
	}
	return statuses.Wait()
}

func (e *engine) take(ctx context.Context, s *decision.Snapshot, step decision.LocalStep) error {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	logger := log.FromContext(ctx).WithValues("job", s.Key.String())
	switch step := step.(type) {
	case decision.Record:
		if err := e.management.workloads.Patch(ctx, step.Workload, recordPatch(step)); err != nil {
			return fmt.Errorf("recording %s: %w", step.Condition.Type, err)
		}
		if step.Condition.Type == api.PreemptedCondition {
			metrics.Preemptions.WithLabelValues(decision.WorkerOf(step.Workload.Workload)).Inc()
		}
		logger.V(1).Info("Recorded", "condition", step.Condition.Type, "message", step.Condition.Message)
	case decision.SetCheck:
		patch, err := checkPatch(step, time.Now())
		if err == nil {
			err = e.management.workloads.Patch(ctx, step.Workload, patch)
		}
		if err != nil {
			return fmt.Errorf("setting the check to %s: %w", step.State, err)
		}
		if step.State == kueue.CheckStateReady && step.Workload.Check.State != step.State {
			metrics.Offers.WithLabelValues(step.Cluster, metrics.OfferAdmitted).Inc()
		}
		if step.State != kueue.CheckStatePending {
			logger.Info("Set the check", "state", step.State, "message", step.Message)
		}
	case decision.SetStatus:
		if err := e.management.jobs[step.Kind].Patch(ctx, step.Job, statusPatch(step)); err != nil {
			return fmt.Errorf("writing the status of %s %s: %w", step.Kind.GVK.Kind, step.Job.Name, err)
		}
	case decision.Notify:
		e.notify(s, step)
	case decision.Refuse:
		e.inventory.editSite(s.Key, step.Worker, func(_ *unit, site *site) { site.refuse(step.Refusal, jobRefusal, time.Now()) })
	}
	return nil
}

// statusPatch replaces the whole status. The version makes it fail on any other object than was read.
func statusPatch(step decision.SetStatus) cache.Patch {
	version, _ := json.Marshal(step.Job.ResourceVersion) // a string always encodes
	body := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%s},{"op":"add","path":"/status","value":%s}]`, version, step.Status)
	return cache.Patch{Type: types.JSONPatchType, Body: body, Status: true}
}

func (e *engine) notify(s *decision.Snapshot, step decision.Notify) {
	// Events that differ only in their text are merged. The Workload's version keeps ours apart.
	related := &metav1.PartialObjectMetadata{ObjectMeta: step.Workload.ObjectMeta}
	related.SetGroupVersionKind(kueue.SchemeGroupVersion.WithKind("Workload"))
	var regarding runtime.Object = related
	for _, owner := range step.Workload.OwnerReferences {
		if owner.Kind == s.Key.Kind.Kind {
			regarding = &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: s.Key.Namespace, Name: owner.Name, UID: owner.UID}
			break
		}
	}
	eventType := corev1.EventTypeNormal
	if step.Warning {
		eventType = corev1.EventTypeWarning
	}
	e.recorder.Eventf(regarding, related, eventType, step.Reason, "Dispatch", "%s", kueueapi.TruncateEventMessage(step.Message))
}
