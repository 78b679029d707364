package harness

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// PodsOf lists a job's Pods on a cluster, by JobLabel. Eventually takes it WithArguments.
func PodsOf(cluster *sandbox.Cluster, job client.Object) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(cluster.List(Ctx, &pods, client.InNamespace(job.GetNamespace()), client.MatchingLabels{JobLabel: job.GetName()})).To(Succeed())
	return pods.Items
}

// RunningPodsOf is PodsOf for the phase Running.
func RunningPodsOf(cluster *sandbox.Cluster, job client.Object) []corev1.Pod {
	GinkgoHelper()
	return slices.DeleteFunc(PodsOf(cluster, job), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
}

// LetSucceed ends a job that was told to KeepRunning, on the worker that its Workload names.
func LetSucceed(job client.Object) {
	GinkgoHelper()
	EndPods(ExpectRunning(job), job, sandbox.PodSucceeded)
}

// LetFail is LetSucceed with the other result.
func LetFail(job client.Object) {
	GinkgoHelper()
	EndPods(ExpectRunning(job), job, sandbox.PodFailed)
}

// EndPods takes a job's Pods that KeepRunning on a cluster to a phase, such as sandbox.PodSucceeded.
// It waits for one such Pod, and for as many as a batch Job runs in parallel.
func EndPods(cluster *sandbox.Cluster, job client.Object, phase string) {
	GinkgoHelper()
	want := 1
	if batch, ok := job.(*batchv1.Job); ok {
		want = int(*batch.Spec.Parallelism)
	}
	var held []corev1.Pod
	Eventually(func() int {
		held = heldPods(cluster, job)
		return len(held)
	}).Should(BeNumerically(">=", want), "Pods of %s that keep running on %s", job.GetName(), cluster)
	annotate(cluster, held, sandbox.PodAnnotation, phase)
}

// SteerPods is EndPods for the Pods that there are, and waits for none.
func SteerPods(cluster *sandbox.Cluster, job client.Object, phase string) {
	GinkgoHelper()
	annotate(cluster, heldPods(cluster, job), sandbox.PodAnnotation, phase)
}

func heldPods(cluster *sandbox.Cluster, job client.Object) []corev1.Pod {
	GinkgoHelper()
	return slices.DeleteFunc(RunningPodsOf(cluster, job), func(pod corev1.Pod) bool {
		return pod.Annotations[sandbox.PodAnnotation] != sandbox.PodRunning || pod.DeletionTimestamp != nil
	})
}

// LetTerminate lets the Lingering Pods of a job on a cluster go, once they are deleted.
func LetTerminate(cluster *sandbox.Cluster, job client.Object) {
	GinkgoHelper()
	annotate(cluster, PodsOf(cluster, job), sandbox.LingerAnnotation, "false")
}

func annotate(cluster *sandbox.Cluster, pods []corev1.Pod, key, value string) {
	GinkgoHelper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, key, value))
	for i := range pods {
		Expect(client.IgnoreNotFound(cluster.Patch(Ctx, &pods[i], patch))).To(Succeed())
	}
}
