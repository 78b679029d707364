package integration

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// holdersOfOffer returns a function, for Eventually, that lists the tenant's workers that have a copy of the job's Workload.
func holdersOfOffer(tenant *Tenant, job client.Object) func() ([]*sandbox.Cluster, error) {
	workload := WorkloadOf(job)
	return func() (holders []*sandbox.Cluster, err error) {
		for _, worker := range tenant.Workers {
			if _, err := Live(worker, workload)(); err == nil {
				holders = append(holders, worker)
			} else if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
		return holders, nil
	}
}

// evictionsIn returns a function, for Eventually, that counts how often the tenant's jobs were evicted.
func evictionsIn(tenant *Tenant) func() (int32, error) {
	return func() (total int32, err error) {
		var workloads kueue.WorkloadList
		err = Management.List(Ctx, &workloads, client.InNamespace(tenant.Namespace))
		for _, workload := range workloads.Items {
			if stats := workload.Status.SchedulingStats; stats != nil {
				for _, eviction := range stats.Evictions {
					total += eviction.Count
				}
			}
		}
		return total, err
	}
}

// fillWorkers runs one job of low priority on each of the workers.
func fillWorkers(tenant *Tenant, requests string, workers ...*sandbox.Cluster) (jobs []client.Object) {
	GinkgoHelper()
	for _, worker := range workers {
		jobs = append(jobs, Submit(tenant.Job("on-"+worker.Name, Requests(requests), Priority(Low), KeepRunning,
			Annotated(api.PreferredClustersAnnotation, worker.Name))))
	}
	for i, job := range jobs {
		ExpectRunning(job, workers[i])
	}
	return jobs
}

// markCluster edits a MultiKueueCluster's labels or annotations for the rest of the spec.
func markCluster(worker *sandbox.Cluster, mark func(*metav1.ObjectMeta)) (undo func()) {
	GinkgoHelper()
	like := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}}
	before := Get(Management, like)
	Edit(Management, like, func(cluster *kueue.MultiKueueCluster) { mark(&cluster.ObjectMeta) })
	undo = func() {
		Edit(Management, like, func(cluster *kueue.MultiKueueCluster) {
			cluster.Labels, cluster.Annotations = before.Labels, before.Annotations
		})
	}
	DeferCleanup(undo)
	return undo
}

var _ = Describe("Placement", func() {
	DescribeTable("preempts one job for an urgent one when every worker is full", func(managementQuota string) {
		tenant := NewTenant(On(Management, managementQuota), On(Worker1, "cpu=2"), On(Worker2, "cpu=2"), On(Worker3, "cpu=2"))
		low := fillWorkers(tenant, "cpu=2", tenant.Workers...)

		chosen := ExpectRunning(Submit(tenant.Job("urgent", Requests("cpu=2"), Priority(Urgent), KeepRunning)))

		Eventually(evictionsIn(tenant)).Should(BeEquivalentTo(1))
		Consistently(evictionsIn(tenant), 2*time.Second).Should(BeEquivalentTo(1))
		for i, worker := range tenant.Workers {
			if worker != chosen {
				Expect(RunningPodsOf(worker, low[i])).To(HaveLen(1))
			}
		}
	},
		Entry("and the workers preempt", Plenty),
		Entry("and the management cluster preempts, its quota being the workers' sum", "cpu=6"),
	)

	It("preempts nothing while a worker has room, even on a preferred one", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"), On(Worker2, "cpu=2"))
		low := fillWorkers(tenant, "cpu=2", Worker1)[0]

		urgent := Submit(tenant.Job("urgent", Requests("cpu=2"), Priority(Urgent), KeepRunning, Annotated(api.PreferredClustersAnnotation, Worker1.Name)))

		ExpectRunning(urgent, Worker2)
		Expect(evictionsIn(tenant)()).To(BeZero())
		Expect(RunningPodsOf(Worker1, low)).To(HaveLen(1))
	})

	It("says for each worker why a job waits, and places it once one can take it", func() {
		tenant := NewTenant(On(Worker1, "nvidia.com/gpu=16"), On(Worker2, "nvidia.com/gpu=4"), On(Worker3, "nvidia.com/gpu=16"))
		Delete(Worker3, &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: Queue}})
		fillWorkers(tenant, "nvidia.com/gpu=14", Worker1)

		job := Submit(tenant.Job("waits", Requests("nvidia.com/gpu=8"), Priority(Low)))
		huge := Submit(tenant.Job("huge", Requests("nvidia.com/gpu=32")))

		reasons := []string{
			Worker1.Name + ": needs 8 nvidia.com/gpu, 2 of 16 free",
			Worker2.Name + ": needs 8 nvidia.com/gpu, but its queue holds at most 4",
			fmt.Sprintf("%s: no LocalQueue %q in namespace %q", Worker3.Name, Queue, tenant.Namespace),
		}
		ExpectWaiting(job, reasons...)
		ExpectEvent(job, reasons...)
		ExpectWaiting(huge, Worker1.Name+": needs 32 nvidia.com/gpu, but its queue holds at most 16")
		Expect(holdersOfOffer(tenant, huge)()).To(BeEmpty())
		Eventually(holdersOfOffer(tenant, job)).Should(ConsistOf(BeIdenticalTo(Worker1)))

		By("writing nothing while nothing changes")
		// The offer may be followed by one more message.
		Eventually(func(g Gomega) {
			g.Consistently(LiveWorkload(job)).Should(HaveField("ResourceVersion", WorkloadOf(job).ResourceVersion))
		}).Should(Succeed())

		By("withdrawing the offer when room appears elsewhere")
		tenant.SetQuota(Worker2, "nvidia.com/gpu=8")
		ExpectAdmitted(job, Worker2)
		ExpectGone(Worker1, WorkloadOf(job))
	})

	It("goes on to the next worker when the first will not admit what seemed to fit", func() {
		tenant := NewTenant()
		Create(Worker1, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "small"},
			Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}}},
		})

		only := Submit(tenant.Job("only", Requests("cpu=2"), Annotated(api.RequiredClustersAnnotation, Worker1.Name)))
		job := Submit(tenant.Job("either", Requests("cpu=2"), Annotated(api.PreferredClustersAnnotation, Worker1.Name)))

		ExpectAdmitted(job, Worker2)
		ExpectWaiting(only, Worker1.Name+": ", "LimitRange")
	})

	It("borrows in a worker's cohort before it preempts", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"), On(Worker2, "cpu=1"))
		fillWorkers(tenant, "cpu=2", Worker1)
		cohort := Create(Worker2, &kueue.Cohort{
			ObjectMeta: metav1.ObjectMeta{Name: tenant.Name},
			Spec:       kueue.CohortSpec{ResourceGroups: Get(Worker2, tenant.ClusterQueue()).Spec.ResourceGroups},
		})
		DeferCleanup(func() { Delete(Worker2, cohort) })
		witness := Submit(tenant.Job("witness", Requests("cpu=3"), Priority(Low)))
		Edit(Worker2, tenant.ClusterQueue(), func(queue *kueue.ClusterQueue) { queue.Spec.CohortName = kueue.CohortReference(tenant.Name) })
		ExpectWaiting(witness, Worker2.Name, "holds at most 2")
		Eventually(CheckOf(witness)).ShouldNot(HaveField("Message", ContainSubstring("at most 1")))

		ExpectAdmitted(Submit(tenant.Job("urgent", Requests("cpu=2"), Priority(Urgent))), Worker2)
		Expect(evictionsIn(tenant)()).To(BeZero())
	})

	DescribeTable("follows the MultiKueueConfig's policy", func(policy string, want []int) {
		tenant := NewTenant(On(Worker1, "cpu=2"), On(Worker2, "cpu=3"))
		Edit(Management, tenant.Config(), func(config *kueue.MultiKueueConfig) {
			metav1.SetMetaDataAnnotation(&config.ObjectMeta, api.PolicyAnnotation, policy)
		})
		fillWorkers(tenant, "cpu=1", Worker2)

		for i, worker := range want {
			ExpectAdmitted(Submit(tenant.Job(fmt.Sprint("job-", i), KeepRunning)), tenant.Workers[worker])
		}
	},
		Entry(nil, "spread", []int{0, 1, 0}),
		Entry(nil, "pack", []int{1, 1, 0}),
		Entry(nil, "ordered", []int{0, 0, 1}),
	)

	It("overflows to the next cluster only after the wait", func() {
		const wait = 5 * time.Second
		tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=1"))
		Edit(Management, tenant.Config(), func(config *kueue.MultiKueueConfig) {
			config.Annotations = map[string]string{api.PolicyAnnotation: "ordered", api.OverflowAfterAnnotation: wait.String()}
		})
		fillWorkers(tenant, "cpu=1", Worker1)

		submitted := time.Now()
		job := Submit(tenant.Job("overflows", Priority(Low)))

		ExpectAdmitted(job, Worker2)
		Expect(time.Since(submitted)).To(BeNumerically(">=", wait))
		ExpectEvent(job, Worker2.Name+": later in the order")
	})

	It("keeps a job to its required clusters, within those of its queue", func() {
		markCluster(Worker2, func(cluster *metav1.ObjectMeta) { metav1.SetMetaDataLabel(cluster, "region", "eu") })
		markCluster(Worker3, func(cluster *metav1.ObjectMeta) { metav1.SetMetaDataLabel(cluster, "region", "eu") })
		tenant := NewTenant(On(Worker1, Plenty), On(Worker2, "cpu=3"))

		for name, annotation := range map[string]JobOption{
			"by-name":     Annotated(api.RequiredClustersAnnotation, Worker2.Name+", "+Worker3.Name),
			"by-selector": Annotated(api.RequiredClusterSelectorAnnotation, "region in (eu)"),
			"preferred":   Annotated(api.PreferredClusterSelectorAnnotation, "region=eu"),
		} {
			ExpectAdmitted(Submit(tenant.Job(name, KeepRunning, annotation)), Worker2)
		}
		ExpectAdmitted(Submit(tenant.Job("second-best", Annotated(api.PreferredClusterSelectorAnnotation, "region=eu"))), Worker1)
		ExpectWaiting(Submit(tenant.Job("outside", Annotated(api.RequiredClustersAnnotation, Worker3.Name))), "not among the job's required clusters")
		Expect(Management.Create(Ctx, tenant.Job("malformed", Annotated(api.RequiredClusterSelectorAnnotation, "region in (")))).
			To(MatchError(Says(api.RequiredClusterSelectorAnnotation, "not a label selector")))
	})

	It("gives a cordoned cluster nothing new, and leaves its jobs running", func() {
		tenant := NewTenant(On(Worker1, "cpu=4"), On(Worker2, "cpu=1"))
		running := fillWorkers(tenant, "cpu=1", Worker1)[0]
		witness := Submit(tenant.Job("witness", Requests("cpu=5")))
		uncordon := markCluster(Worker1, func(cluster *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(cluster, api.CordonAnnotation, "true") })
		ExpectWaiting(witness, Worker1.Name+": cordoned")

		job := Submit(tenant.Job("new", Requests("cpu=2")))

		ExpectWaiting(job, Worker1.Name+": cordoned")
		Expect(holdersOfOffer(tenant, job)()).To(BeEmpty())
		Expect(RunningPodsOf(Worker1, running)).To(HaveLen(1))
		uncordon()
		ExpectAdmitted(job, Worker1)
	})

})

var _ = Describe("Placement with a time limit", func() {
	BeforeEach(func() { Reconfigure("config: {multiKueue: {rejectUnplaceableAfter: 3s}}") })

	It("runs a job that asks for a resource which the worker's Kueue is told to ignore", func() {
		Expect(Worker4.RestartKueue(Ctx, sandbox.KueueOptions{Config: "resources: {excludeResourcePrefixes: [ephemeral-storage]}"})).To(Succeed())
		DeferCleanup(func() { Expect(Worker4.RestartKueue(Ctx, sandbox.KueueOptions{})).To(Succeed()) })
		tenant := NewTenant(On(Management, "ephemeral-storage=1Gi"), On(Worker3, Plenty), On(Worker4, Plenty))

		ExpectAdmitted(Submit(tenant.Job("job", Requests("cpu=1,ephemeral-storage=1Mi"))), Worker4)
	})

	It("rejects only a job that no worker could ever admit", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"), On(Worker2, "cpu=1"))
		fillWorkers(tenant, "cpu=2", Worker1)

		waits := Submit(tenant.Job("waits", Requests("cpu=2"), Priority(Low)))
		huge := Submit(tenant.Job("huge", Requests("cpu=3")))

		Eventually(LiveWorkload(huge)).Should(HaveField("Spec.Active", HaveValue(BeFalse())))
		ExpectEvent(huge, "Rejected", "needs 3 cpu, but its queue holds at most 2")
		Eventually(holdersOfOffer(tenant, huge)).Should(BeEmpty())
		ExpectWaiting(waits, "needs 2 cpu, 0 of 2 free")
	})
})
