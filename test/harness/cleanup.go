package harness

import (
	"slices"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// jobs lists the tenant's jobs of every kind on a cluster, with its Pods and Workloads.
func (t *Tenant) jobs(cluster *sandbox.Cluster) []unstructured.Unstructured {
	var all []unstructured.Unstructured
	for _, kind := range Checker.Kinds(cluster, t.Namespace) {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		if cluster.List(Ctx, &list, client.InNamespace(t.Namespace)) == nil {
			all = append(all, list.Items...)
		}
	}
	return all
}

// deleteJobs deletes what users submitted, and leaves the copies for the dispatcher to collect.
func (t *Tenant) deleteJobs() {
	for _, cluster := range t.Clusters() {
		t.releasePods(cluster)
	}
	Expect(Management.DeleteAllOf(Ctx, &appsv1.Deployment{}, client.InNamespace(t.Namespace))).To(Succeed())
	for _, job := range t.jobs(Management) {
		if len(job.GetOwnerReferences()) == 0 {
			Delete(Management, &job)
		}
	}
	Eventually(func() (names []string) {
		var workloads kueue.WorkloadList
		Expect(Management.List(Ctx, &workloads, client.InNamespace(t.Namespace))).To(Succeed())
		for i := range workloads.Items {
			// Kueue may keep the Workload of a deleted job, finished, for the record.
			if w := &workloads.Items[i]; !meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished) {
				names = append(names, w.Name)
			}
		}
		return names
	}).Should(BeEmpty(), "Workloads should go with their jobs")
}

// releasePods lets go of the Pods that a spec made linger.
func (t *Tenant) releasePods(cluster *sandbox.Cluster) {
	var pods corev1.PodList
	Expect(cluster.List(Ctx, &pods, client.InNamespace(t.Namespace))).To(Succeed())
	annotate(cluster, slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.Annotations[sandbox.LingerAnnotation] != "true" }), sandbox.LingerAnnotation, "false")
}

// removeTenants takes away all that is left, without the dispatcher's help, so that the next spec
// starts clean even after a failure.
func removeTenants() {
	for _, t := range spec.tenants {
		for _, cluster := range t.Clusters() {
			t.releasePods(cluster)
			Delete(cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.Namespace}})
			// The namespace controller begins only after some seconds.
			for _, object := range t.jobs(cluster) {
				Delete(cluster, &object)
			}
			Delete(cluster, t.ClusterQueue())
			Delete(cluster, t.Flavor())
		}
		Delete(Management, &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: t.Name + "-" + LocalQueue}})
		Delete(Management, t.Check())
		Delete(Management, t.Config())
	}
}
