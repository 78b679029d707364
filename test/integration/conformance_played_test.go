package integration

import (
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"
	"sigs.k8s.io/yaml"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// mergeStatus patches a status with YAML.
func mergeStatus(cluster *sandbox.Cluster, like *unstructured.Unstructured, status string) {
	patch, err := yaml.YAMLToJSON([]byte("status: " + status))
	Expect(err).NotTo(HaveOccurred())
	Expect(cluster.Status().Patch(Ctx, like.DeepCopy(), client.RawPatch(types.MergePatchType, patch))).To(Succeed())
}

// playStart does as an operator would: it reports the copy as running once Kueue has let it go.
func (k *kindTrial) playStart(worker *sandbox.Cluster) {
	running := k.on(worker)
	for _, path := range [][]string{{"spec", "suspend"}, {"spec", "runPolicy", "suspend"}} {
		suspended, _, _ := unstructured.NestedBool(running.Object, path...)
		Expect(suspended).To(BeFalse(), "Kueue on %s should start the copy", worker)
	}
	if k.custom {
		Edit(worker, prebuiltWorkloadOf(running), func(wl *kueue.Workload) { wl.OwnerReferences = controlledBy(running) })
	}
	mergeStatus(worker, running, k.playedRunning)
}

func (k *kindTrial) playEnd(worker *sandbox.Cluster) {
	mergeStatus(worker, k.job, k.playedEnd)
	if k.custom {
		EditStatus(worker, prebuiltWorkloadOf(k.on(worker)), func(wl *kueue.Workload) {
			meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: kueue.WorkloadFinishedReasonSucceeded})
		})
	}
}

// playWorkload is the first duty of a custom kind's Kueue integration.
func (k *kindTrial) playWorkload(t *Tenant) {
	Submit(&kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: k.name, OwnerReferences: controlledBy(k.job)},
		Spec:       kueue.WorkloadSpec{QueueName: Queue, PodSets: []kueue.PodSet{{Name: kueue.DefaultPodSetName, Count: 1, Template: t.Shape(k.name).Template}}},
	})
}

// playEviction is another: it frees an evicted Workload's quota once the job has stopped.
func (k *kindTrial) playEviction() {
	Expect(k.on(Management).Object).NotTo(HaveKeyWithValue("status", HaveKey("phase")))
	EditStatus(Management, WorkloadOf(k.job), func(wl *kueue.Workload) {
		evicted := meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadEvicted)
		if evicted == nil || evicted.Status != metav1.ConditionTrue || wl.Status.Admission == nil {
			return
		}
		wl.Status.Admission = nil
		for name, reason := range map[string]string{kueue.WorkloadQuotaReserved: "Pending", kueue.WorkloadAdmitted: "NoReservation", kueue.WorkloadRequeued: evicted.Reason} {
			meta.SetStatusCondition(&wl.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason})
		}
	})
}

func prebuiltWorkloadOf(running client.Object) *kueue.Workload {
	return &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: running.GetNamespace(), Name: running.GetAnnotations()[kueueconstants.PrebuiltWorkloadAnnotation]}}
}

func controlledBy(job *unstructured.Unstructured) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())}
}
