package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// expectRetained waits until a finished job's copy costs its worker nothing, and checks that its logs are still there.
func expectRetained(tenant *Tenant, worker *sandbox.Cluster, job client.Object) {
	GinkgoHelper()
	Eventually(RunningPodsOf).WithArguments(worker, job).Should(BeEmpty())
	Eventually(Live(worker, tenant.ClusterQueue())).Should(HaveField("Status.ReservingWorkloads", BeZero()))
	Expect(Get(worker, job).GetDeletionTimestamp()).To(BeNil())
	Expect(PodsOf(worker, job)).To(ContainElement(HaveField("Status.Phase", corev1.PodSucceeded)))
}

var _ = Describe("A finished copy", func() {
	It("of a default MPIJob stays, with no running Pod and no quota, until the job is deleted", func() {
		tenant := NewTenant()
		job := Submit(tenant.MPIJob("allreduce", Pods(2), KeepRunning))
		worker := ExpectRunning(job)
		Eventually(RunningPodsOf).WithArguments(worker, job).Should(HaveLen(3))
		Expect(PodsOf(Management, job)).To(BeEmpty())

		LetSucceed(job)
		ExpectSucceeded(job)
		expectRetained(tenant, worker, job)
		Delete(Management, job)
		ExpectNoCopy(job)
	})

	It("of a RayJob with a shutdown TTL stays, without its Ray cluster", func() {
		tenant := NewTenant()
		job := tenant.RayJob("tune", KeepRunning)
		job.Spec.TTLSecondsAfterFinished = 3600
		worker := ExpectRunning(Submit(job))
		Eventually(Live(Management, job)).Should(HaveField("Status.JobDeploymentStatus", ray.JobDeploymentStatusRunning))
		var local ray.RayClusterList
		Expect(Management.List(Ctx, &local, client.InNamespace(tenant.Namespace))).To(Succeed())
		Expect(local.Items).To(BeEmpty())

		LetSucceed(job)
		ExpectSucceeded(job)
		Expect(Get(Management, job).Status.JobStatus).To(Equal(ray.JobStatusSucceeded))
		expectRetained(tenant, worker, job)
	})

	It("goes when the retention time is over", func() {
		Reconfigure("config: {multiKueue: {finishedCopyRetention: 6s}}")
		job := Submit(NewTenant().Job("train", KeepRunning))
		worker := ExpectRunning(job)
		LetSucceed(job)
		ExpectSucceeded(job)
		ended, err := WorkloadCondition(job, kueue.WorkloadFinished)()
		Expect(err).NotTo(HaveOccurred())

		ExpectNoCopy(job)
		ExpectGone(worker, WorkloadOf(job))
		Expect(RequestsSince(ended.LastTransitionTime.Add(6*time.Second), worker)).To(ContainElement(And(HaveField("Verb", "delete"), HaveField("Resource", "jobs"))))
	})

	It("goes at once with a retention of 0s, and leaves its result behind", func() {
		Reconfigure("config: {multiKueue: {finishedCopyRetention: 0s}}")
		job := Submit(NewTenant().Job("train"))
		ExpectSucceeded(job)
		ExpectNoCopy(job)
		Expect(Get(Management, job).Status.Succeeded).To(BeEquivalentTo(1))
	})
})

var _ = Describe("A RayCluster", func() {
	It("is run by its worker's operator alone, and shows its status", func() {
		cluster := Submit(NewTenant().RayCluster("notebook", Pods(2)))
		worker := ExpectRunning(cluster)
		Eventually(Live(Management, cluster)).Should(HaveField("Status.ReadyWorkerReplicas", BeEquivalentTo(2)))
		Eventually(RunningPodsOf).WithArguments(worker, cluster).Should(HaveLen(3))
		Expect(PodsOf(Management, cluster)).To(BeEmpty())
	})
})
