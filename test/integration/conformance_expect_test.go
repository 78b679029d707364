package integration

import (
	"fmt"
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The expectations here look once, and do not wait: a phase polls them.

const managementOnly = "example.com/management-only"

func (k *kindTrial) on(cluster *sandbox.Cluster) *unstructured.Unstructured {
	object, err := Live(cluster, k.job)()
	Expect(err).NotTo(HaveOccurred(), "on %s", cluster)
	return object
}

// liveWorkloadsOf lists the unfinished management Workloads of a job, or of its Pods.
func liveWorkloadsOf(job client.Object) []kueue.Workload {
	owners := []types.UID{job.GetUID()}
	for _, pod := range PodsOf(Management, job) {
		owners = append(owners, pod.UID)
	}
	var list kueue.WorkloadList
	Expect(Management.List(Ctx, &list, client.InNamespace(job.GetNamespace()))).To(Succeed())
	return slices.DeleteFunc(list.Items, func(wl kueue.Workload) bool {
		return meta.IsStatusConditionTrue(wl.Status.Conditions, kueue.WorkloadFinished) ||
			!slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return slices.Contains(owners, ref.UID) })
	})
}

func (k *kindTrial) managementWorkloads() []kueue.Workload {
	workloads := liveWorkloadsOf(k.job)
	Expect(len(workloads)).To(Equal(k.workloads), "unfinished Workloads")
	return workloads
}

func expectWorkloadCondition(wl *kueue.Workload, name string, status metav1.ConditionStatus) {
	Expect(meta.IsStatusConditionPresentAndEqual(wl.Status.Conditions, name, status)).To(BeTrue(), "%s should be %s in %+v", name, status, wl.Status.Conditions)
}

func (k *kindTrial) expectStarted(worker *sandbox.Cluster) {
	k.workloadNames = nil
	for _, wl := range k.managementWorkloads() {
		Expect(wl.Status.ClusterName).To(HaveValue(Equal(worker.Name)), "with the check %+v", wl.Status.AdmissionChecks)
		expectWorkloadCondition(&wl, kueue.WorkloadAdmitted, metav1.ConditionTrue)
		k.workloadNames = append(k.workloadNames, wl.Name)
	}
	if k.playedRunning != "" {
		Expect(fmt.Sprint(k.on(worker).Object["spec"])).NotTo(MatchRegexp(managementOnly + "|managedBy:" + kueue.MultiKueueControllerName))
		k.playStart(worker)
	}
	Expect(len(RunningPodsOf(worker, k.job))).To(Equal(k.pods), "running Pods on %s", worker)
}

func (k *kindTrial) expectMirrored(worker *sandbox.Cluster) {
	for _, wl := range k.managementWorkloads() {
		// This is Kueue's own reading of the mirrored status.
		if !k.custom {
			expectWorkloadCondition(&wl, kueue.WorkloadPodsReady, metav1.ConditionTrue)
		}
	}
	if !k.gated {
		Expect(statusOn(k.on(Management))).To(Equal(statusOn(k.on(worker))))
		Expect(len(PodsOf(Management, k.job))).To(BeZero(), "Pods on the management cluster")
		return
	}
	shown := RunningPodsOf(Management, k.job)
	Expect(len(shown)).To(Equal(k.pods), "Pods that show as running on the management cluster")
	for _, pod := range shown {
		Expect(pod.Spec.SchedulingGates).To(ContainElement(corev1.PodSchedulingGate{Name: podconstants.SchedulingGateName}))
		Expect(pod.Spec.NodeSelector).To(BeEmpty())
	}
	if k.countsReplicas {
		Expect(readyReplicasIn(k.on(Management))).To(Equal(2), "ready replicas")
	}
}

// statusOn leaves out the generation, which each cluster counts for itself.
func statusOn(job *unstructured.Unstructured) map[string]any {
	status, _, _ := unstructured.NestedMap(job.Object, "status")
	delete(status, "observedGeneration")
	return status
}

func readyReplicasIn(service *unstructured.Unstructured) int {
	ready, _, _ := unstructured.NestedInt64(service.Object, "status", "readyReplicas")
	return int(ready)
}

func (k *kindTrial) expectFutureFields() {
	// The worker's operator may drop the field a moment later.
	if !k.rewrittenByKueue {
		sent := k.sent()
		first := slices.IndexFunc(sent, func(v Version) bool { return v.GetName() == k.name })
		Expect(first).NotTo(BeNumerically("<", 0))
		Expect(sent[first].Object["spec"]).To(HaveKeyWithValue(futureField, "from the user"))
	}
	if !k.gated {
		mergeStatus(Worker1, k.job, "{"+futureField+": from the worker}")
		Expect(statusOn(k.on(Management))).To(HaveKeyWithValue(futureField, "from the worker"))
	}
}

// expectRequeued relies on Kueue, which reserves quota anew only for a job whose status shows it stopped.
func (k *kindTrial) expectRequeued() {
	if k.custom {
		k.playEviction()
	}
	for _, wl := range k.managementWorkloads() {
		expectWorkloadCondition(&wl, api.PreemptedCondition, metav1.ConditionTrue)
		expectWorkloadCondition(&wl, kueue.WorkloadEvicted, metav1.ConditionFalse)
		expectWorkloadCondition(&wl, kueue.WorkloadQuotaReserved, metav1.ConditionTrue)
		Expect(wl.Status.ClusterName).To(BeNil())
	}
	k.expectNoCopyOn(Worker1)
	Expect(len(RunningPodsOf(Management, k.job))).To(BeZero(), "Pods that show as running on the management cluster")
	Expect(readyReplicasIn(k.on(Management))).To(BeZero(), "ready replicas")
}

func (k *kindTrial) expectSucceeded() {
	finished, err := WorkloadCondition(k.job, kueue.WorkloadFinished)()
	Expect(finished, err).To(And(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", kueue.WorkloadFinishedReasonSucceeded)))
	if k.custom {
		Expect(statusOn(k.on(Management))).To(HaveKeyWithValue("phase", "Succeeded"))
	}
	Expect(k.on(Worker2).GetDeletionTimestamp()).To(BeNil(), "the copy should be kept, for its logs")
	Expect(len(RunningPodsOf(Worker2, k.job))).To(BeZero(), "running Pods")
}

func (k *kindTrial) expectNoCopyOn(worker *sandbox.Cluster) {
	_, err := Live(worker, k.job)()
	Expect(err).To(MatchError(apierrors.IsNotFound, "not found"), "the copy on %s", worker)
	Expect(len(PodsOf(worker, k.job))).To(BeZero(), "Pods on %s", worker)
}

func (k *kindTrial) expectNothingOn(worker *sandbox.Cluster) {
	k.expectNoCopyOn(worker)
	for _, name := range k.workloadNames {
		err := worker.Get(Ctx, client.ObjectKey{Namespace: k.job.GetNamespace(), Name: name}, &kueue.Workload{})
		Expect(err).To(MatchError(apierrors.IsNotFound, "not found"), "the Workload %s on %s", name, worker)
	}
	Expect(len(PodsOf(Management, k.job))).To(BeZero(), "Pods on the management cluster")
}
