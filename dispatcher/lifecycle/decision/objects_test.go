package decision_test

import (
	"encoding/json"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

const (
	origin      = "main"
	unitName    = "train"
	lostTimeout = 15 * time.Minute
	retention   = time.Hour
)

var (
	epoch    = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	batchJob = must(adapters.NewSet(config.Default())).Kinds()[0]
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(kind *adapters.Kind) adapters.Key {
	return adapters.Key{Kind: kind.GVK.GroupKind(), Namespace: "team", Name: unitName, PodGroup: kind == adapters.Pod}
}

func settings(began time.Time) decision.Settings {
	return decision.Settings{Origin: origin, WorkerLostTimeout: lostTimeout, Retention: retention, Began: began}
}

// phase is what a Job's or a Pod's status says.
type phase string

const (
	idle      phase = "idle"
	running   phase = "running"
	succeeded phase = "succeeded"
	failed    phase = "failed"
)

func (p phase) ended() bool { return p == succeeded || p == failed }

var (
	jobStatuses = map[phase]string{
		idle:      `{"conditions":[{"type":"Suspended","status":"True"}]}`,
		running:   `{"active":1}`,
		succeeded: `{"succeeded":1,"conditions":[{"type":"Complete","status":"True"}]}`,
		failed:    `{"failed":1,"conditions":[{"type":"Failed","status":"True"}]}`,
	}
	podStatuses = map[phase]string{
		idle:      `{"phase":"Pending"}`,
		running:   `{"phase":"Running"}`,
		succeeded: `{"phase":"Succeeded"}`,
		failed:    `{"phase":"Failed"}`,
	}
)

// Kueue marks a Pod before it deletes it, and the kubelet then reports a failure.
const (
	evictedPod = `{"phase":"Running","conditions":[{"type":"TerminationTarget","status":"True"}]}`
	killedPod  = `{"phase":"Failed","conditions":[{"type":"TerminationTarget","status":"True"}]}`
)

func statusOf(kind *adapters.Kind, p phase) json.RawMessage {
	if kind == adapters.Pod {
		return json.RawMessage(podStatuses[p])
	}
	return json.RawMessage(jobStatuses[p])
}

// phases spares the simulation from decoding the same few statuses again and again.
var phases = map[string]phase{"": idle}

// phaseOf reads a status as Kueue does, without the adapters that are under test.
func phaseOf(job *api.Object) phase {
	if p, ok := phases[string(job.Status)]; ok {
		return p
	}
	var status struct {
		batchv1.JobStatus
		Phase corev1.PodPhase `json:"phase"`
	}
	must(0, json.Unmarshal(job.Status, &status))
	holds := map[batchv1.JobConditionType]bool{}
	for _, c := range status.Conditions {
		holds[c.Type] = c.Status == corev1.ConditionTrue
	}
	p := idle
	switch {
	case status.Phase == corev1.PodSucceeded, holds[batchv1.JobComplete]:
		p = succeeded
	case status.Phase == corev1.PodFailed, holds[batchv1.JobFailed]:
		p = failed
	case status.Phase == corev1.PodRunning, status.Active > 0:
		p = running
	}
	phases[string(job.Status)] = p
	return p
}

// The specs of a job that Kueue holds back, and of one that it has let go.
const (
	suspendedJob = `{"managedBy":"kueue.x-k8s.io/multikueue","suspend":true}`
	resumedJob   = `{"managedBy":"kueue.x-k8s.io/multikueue","suspend":false}`
	gatedPod     = `{"schedulingGates":[{"name":"` + podconstants.SchedulingGateName + `"}]}`
	startedCopy  = `{}`
	stoppedCopy  = `{"suspend":true}`
)

func newJob(kind *adapters.Kind, name string, uid types.UID) *api.Object {
	job := &api.Object{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: uid, Annotations: map[string]string{}},
		Spec:       json.RawMessage(suspendedJob),
	}
	if kind == adapters.Pod {
		job.Spec, job.Status = json.RawMessage(gatedPod), statusOf(kind, idle)
	}
	return job
}

func newWorkload(name string, uid types.UID, now time.Time, owners ...*api.Object) *kueue.Workload {
	wl := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: uid, CreationTimestamp: metav1.NewTime(now)},
		Spec:       kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Name: kueue.DefaultPodSetName, Count: 1}}},
		Status:     kueue.WorkloadStatus{AdmissionChecks: []kueue.AdmissionCheckState{{Name: "fleet", State: kueue.CheckStatePending}}},
	}
	for _, owner := range owners {
		own(wl, owner)
	}
	return wl
}

func own(wl *kueue.Workload, owner *api.Object) {
	wl.OwnerReferences = append(wl.OwnerReferences, metav1.OwnerReference{Name: owner.Name, UID: owner.UID})
}

func checkOf(wl *kueue.Workload) *kueue.AdmissionCheckState { return &wl.Status.AdmissionChecks[0] }

func is(wl *kueue.Workload, condition string) bool {
	return wl != nil && meta.IsStatusConditionTrue(wl.Status.Conditions, condition)
}

func set(wl *kueue.Workload, condition, reason string, now time.Time) {
	meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{
		Type: condition, Status: metav1.ConditionTrue, Reason: reason, Message: reason, LastTransitionTime: metav1.NewTime(now),
	})
}

func unset(wl *kueue.Workload, conditions ...string) {
	for _, name := range conditions {
		if c := meta.FindStatusCondition(wl.Status.Conditions, name); c != nil {
			c.Status = metav1.ConditionFalse
		}
	}
}

func record(wl *kueue.Workload, c metav1.Condition) {
	meta.RemoveStatusCondition(&wl.Status.Conditions, c.Type)
	wl.Status.Conditions = append(wl.Status.Conditions, c)
}

// evict does to a management Workload what Kueue does.
func evict(wl *kueue.Workload, now time.Time) {
	set(wl, kueue.WorkloadEvicted, kueue.WorkloadEvictedByPreemption, now)
	wl.Status.ClusterName = nil
	if check := checkOf(wl); check.State != kueue.CheckStatePending {
		check.State, check.Message = kueue.CheckStatePending, "Reset to Pending after eviction. Previously: "+string(check.State)
	}
}

// preemptions stands in for the directory of preemptors.
func preemptions(offers []*kueue.Workload) map[string]decision.Preemption {
	found := map[string]decision.Preemption{}
	for _, offer := range offers {
		c := meta.FindStatusCondition(offer.Status.Conditions, kueue.WorkloadEvicted)
		if is(offer, kueue.WorkloadEvicted) && c.Reason == kueue.WorkloadEvictedByPreemption {
			found[offer.Name] = decision.Preemption{Message: "Preempted for " + string(offer.UID), WorkerUID: offer.UID}
		}
	}
	return found
}
