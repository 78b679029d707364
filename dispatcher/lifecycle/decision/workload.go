package decision

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// holds returns a condition if it is True.
func holds(wl *kueue.Workload, name string) *metav1.Condition {
	if wl == nil {
		return nil
	}
	if c := meta.FindStatusCondition(wl.Status.Conditions, name); c != nil && c.Status == metav1.ConditionTrue {
		return c
	}
	return nil
}

func finished(wl *kueue.Workload) bool { return holds(wl, kueue.WorkloadFinished) != nil }
func evicted(wl *kueue.Workload) bool  { return holds(wl, kueue.WorkloadEvicted) != nil }
func reserved(wl *kueue.Workload) bool { return holds(wl, kueue.WorkloadQuotaReserved) != nil }

// admitted reports whether a job may run under this offer.
func admitted(offer *kueue.Workload) bool {
	return holds(offer, kueue.WorkloadAdmitted) != nil && !evicted(offer) && !finished(offer)
}

func finishedFor(wl *kueue.Workload, reasons ...string) bool {
	c := holds(wl, kueue.WorkloadFinished)
	return c != nil && slices.Contains(reasons, c.Reason)
}

// concluded reports whether the worker's Kueue saw the job itself end.
func concluded(offer *kueue.Workload) bool {
	return finishedFor(offer, kueue.WorkloadFinishedReasonSucceeded, kueue.WorkloadFinishedReasonFailed)
}

// wanted reports whether the management cluster wants the Workload to run.
func (wl Workload) wanted() bool {
	if !reserved(wl.Workload) || evicted(wl.Workload) || finished(wl.Workload) || !ptr.Deref(wl.Spec.Active, true) {
		return false
	}
	return !slices.ContainsFunc(wl.Status.AdmissionChecks, func(c kueue.AdmissionCheckState) bool {
		return c.State != kueue.CheckStateReady && (c.Name != wl.Check.Name || c.State != kueue.CheckStatePending)
	})
}

func (wl Workload) cluster() string { return ptr.Deref(wl.Status.ClusterName, "") }

func (wl Workload) ready() bool { return wl.Check.State == kueue.CheckStateReady }

func (wl Workload) record() api.Placement { return api.PlacementOf(wl.Workload) }

func (wl Workload) everEvicted() bool {
	return meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadEvicted) != nil
}

func (wl Workload) tracksPods() bool {
	return meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadPodsReady) != nil
}

// WorkerOf returns the worker on which a Workload's job may be running, by what is stored on it.
func WorkerOf(wl *kueue.Workload) string {
	w := Workload{Workload: wl}
	if w.cluster() != "" {
		return w.cluster()
	}
	// Only an eviction clears the cluster name. Without one it was never set, and no job was sent.
	if record := w.record(); record.Held() && (record.State != api.Assigned || w.everEvicted()) {
		return record.Worker
	}
	return ""
}
