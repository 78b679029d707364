package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/constants"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("An elastic job", func() {
	BeforeEach(func() { useEveryKind() })
	elastic := Annotated(kueueconstants.ElasticJobAnnotation, "true")

	// Each kind starts with three Pods of one CPU.
	DescribeTable("scales in place, within its worker's quota",
		func(build func(*Tenant) client.Object, scale func(job client.Object, pods int32), shown func(client.Object) int32) {
			tenant := NewTenant(On(Worker1, "cpu=4"), On(Worker2, "cpu=0"))
			job := Submit(build(tenant))
			expectPods := func(count int32) {
				GinkgoHelper()
				Eventually(runningPodUIDs).WithArguments(Worker1, job).Should(HaveLen(int(count)))
				Eventually(shown).WithArguments(job).Should(Equal(count))
				Eventually(reservedCPU).WithArguments(Worker1, tenant).Should(BeEquivalentTo(count))
			}
			expectPods(3)
			running := Get(Worker1, job).GetUID()
			tenant.SetQuota(Worker2, Plenty)

			By("shrinking the first slice")
			scale(job, 2)
			expectPods(2)
			first := runningPodUIDs(Worker1, job)

			By("growing")
			scale(job, 4)
			expectPods(4)

			By("growing beyond the worker's quota")
			scale(job, 6)
			Eventually(liveWorkloadsOf).WithArguments(job).Should(ContainElement(HaveField("Status.AdmissionChecks",
				ConsistOf(And(HaveField("State", kueue.CheckStatePending), HaveField("Message", Says(Worker1.Name, "quota")))))))
			Expect(len(PodsOf(Worker1, job))).To(Equal(4))
			tenant.SetQuota(Worker1, "cpu=6")
			expectPods(6)
			Expect(runningPodUIDs(Worker1, job)).To(ContainElements(first))

			By("shrinking a later slice")
			scale(job, 3)
			expectPods(3)
			Expect(Get(Worker1, job).GetUID()).To(Equal(running))
			ExpectNoCopy(job, Worker2)
		},
		Entry("Job",
			func(t *Tenant) client.Object {
				job := t.Job("elastic", elastic, Pods(3), KeepRunning)
				// A Pod that a scale-down stops counts as failed.
				job.Spec.Completions, job.Spec.BackoffLimit = new(int32(100)), new(int32(100))
				return job
			},
			func(job client.Object, pods int32) {
				Edit(Management, job.(*batchv1.Job), func(j *batchv1.Job) { j.Spec.Parallelism = &pods })
			},
			func(job client.Object) int32 { return Get(Management, job.(*batchv1.Job)).Status.Active }),
		Entry("RayCluster",
			func(t *Tenant) client.Object {
				cluster := t.RayCluster("elastic", elastic, Pods(2))
				cluster.Spec.WorkerGroupSpecs[0].MinReplicas, cluster.Spec.WorkerGroupSpecs[0].MaxReplicas = new(int32(0)), new(int32(10))
				return cluster
			},
			func(job client.Object, pods int32) {
				Edit(Management, job.(*ray.RayCluster), func(c *ray.RayCluster) { c.Spec.WorkerGroupSpecs[0].Replicas = new(pods - 1) })
			},
			func(job client.Object) int32 {
				return 1 + Get(Management, job.(*ray.RayCluster)).Status.ReadyWorkerReplicas
			}),
	)
})

func runningPodUIDs(cluster *sandbox.Cluster, job client.Object) (uids []types.UID) {
	for _, pod := range RunningPodsOf(cluster, job) {
		uids = append(uids, pod.UID)
	}
	return uids
}

func reservedCPU(cluster *sandbox.Cluster, t *Tenant) (cpu int64) {
	for _, flavor := range Get(cluster, t.ClusterQueue()).Status.FlavorsReservation {
		for _, usage := range flavor.Resources {
			if usage.Name == corev1.ResourceCPU {
				cpu += usage.Total.Value()
			}
		}
	}
	return cpu
}
