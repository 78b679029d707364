package apiserver

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// precedence picks the state of a job whose Workloads differ. All endings count alike, so that
// an elastic job's last slice speaks for it.
var precedence = map[v1alpha1.State]int{
	v1alpha1.Unreachable: 7, v1alpha1.Running: 6, v1alpha1.Starting: 5, v1alpha1.Stopping: 4,
	v1alpha1.Waiting: 3, v1alpha1.Queued: 2, v1alpha1.Deactivated: 1,
}

// lead returns the Workload that the job's state is read from.
func (j job) lead() *workload {
	return slices.MaxFunc(j, func(a, b *workload) int {
		stateA, _ := a.state()
		stateB, _ := b.state()
		return cmp.Or(precedence[stateA]-precedence[stateB], b.replaced()-a.replaced(),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(b.Name, a.Name))
	})
}

func (wl *workload) replaced() int {
	if c := wl.condition(kueue.WorkloadFinished, metav1.ConditionTrue); c != nil && c.Reason == kueue.WorkloadSliceReplaced {
		return 1
	}
	return 0
}

func (j job) summary() v1alpha1.Dispatch {
	lead := j.lead()
	first := slices.MinFunc(j, func(a, b *workload) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	d := v1alpha1.Dispatch{TypeMeta: dispatchType, Job: lead.key.Job(), Queue: string(lead.Spec.QueueName), Cluster: decision.WorkerOf(lead.Workload)}
	d.ObjectMeta = metav1.ObjectMeta{Namespace: lead.Namespace, Name: d.Job.DispatchName(), CreationTimestamp: first.CreationTimestamp}
	d.State, d.Message = lead.state()
	return d
}

var dispatchType = typeMeta("Dispatch")

func (wl *workload) condition(name string, status metav1.ConditionStatus) *metav1.Condition {
	if c := meta.FindStatusCondition(wl.Status.Conditions, name); c != nil && c.Status == status {
		return c
	}
	return nil
}

func (wl *workload) message(name string, status metav1.ConditionStatus) string {
	if c := wl.condition(name, status); c != nil {
		return c.Message
	}
	return ""
}

func (wl *workload) state() (state v1alpha1.State, why string) {
	holds := func(name string) bool { return wl.condition(name, metav1.ConditionTrue) != nil }
	reserved, evicted := holds(kueue.WorkloadQuotaReserved), holds(kueue.WorkloadEvicted)
	switch end := wl.condition(kueue.WorkloadFinished, metav1.ConditionTrue); {
	case end != nil && end.Reason == kueue.WorkloadFinishedReasonSucceeded:
		return v1alpha1.Succeeded, end.Message
	case end != nil:
		return v1alpha1.Failed, end.Message
	case api.PlacementOf(wl.Workload).State == api.Unreachable:
		return v1alpha1.Unreachable, wl.message(api.PlacedCondition, metav1.ConditionUnknown)
	case evicted && (reserved || decision.WorkerOf(wl.Workload) != ""):
		return v1alpha1.Stopping, wl.message(kueue.WorkloadEvicted, metav1.ConditionTrue)
	case !ptr.Deref(wl.Spec.Active, true):
		return v1alpha1.Deactivated, wl.message(kueue.WorkloadEvicted, metav1.ConditionTrue)
	case !reserved:
		return v1alpha1.Queued, wl.message(kueue.WorkloadQuotaReserved, metav1.ConditionFalse)
	case !holds(kueue.WorkloadAdmitted):
		return v1alpha1.Waiting, wl.openChecks()
	}
	unready := wl.condition(kueue.WorkloadPodsReady, metav1.ConditionFalse)
	if unready != nil && unready.Reason == kueue.WorkloadWaitForStart {
		return v1alpha1.Starting, unready.Message
	}
	return v1alpha1.Running, wl.message(kueue.WorkloadPodsReady, metav1.ConditionFalse)
}

func (wl *workload) openChecks() string {
	var open []string
	for _, check := range wl.Status.AdmissionChecks {
		if check.State != kueue.CheckStateReady {
			open = append(open, cmp.Or(check.Message, "Waiting for the admission check "+string(check.Name)))
		}
	}
	return strings.Join(open, ". ")
}

// timeline tells what the conditions record, which is the last time that each thing happened.
func (wl *workload) timeline() []v1alpha1.Step {
	steps := []v1alpha1.Step{{Time: wl.CreationTimestamp, What: "Submitted", Message: "To the LocalQueue " + string(wl.Spec.QueueName)}}
	// Times are cut to the second, so ties are told in the order in which things happen.
	for _, told := range []string{
		api.PreemptedCondition, kueue.WorkloadEvicted, kueue.WorkloadQuotaReserved, api.PlacedCondition,
		kueue.WorkloadAdmitted, kueue.WorkloadPodsReady, kueue.WorkloadFinished,
	} {
		c := meta.FindStatusCondition(wl.Status.Conditions, told)
		switch {
		case c == nil:
		case told == api.PlacedCondition && (c.Reason != string(api.Assigned) || decision.WorkerOf(wl.Workload) != ""):
			steps = append(steps, v1alpha1.Step{Time: c.LastTransitionTime, What: c.Reason, Message: c.Message})
		case told != api.PlacedCondition && c.Status == metav1.ConditionTrue:
			steps = append(steps, v1alpha1.Step{Time: c.LastTransitionTime, What: strings.TrimPrefix(told, api.Group+"/"), Message: c.Message})
		}
	}
	slices.SortStableFunc(steps, func(a, b v1alpha1.Step) int { return a.Time.Compare(b.Time.Time) })
	return steps
}
