package integration

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("Taking a worker out of service", Label("resilience"), func() {
	const jobsPerSecond = 1
	var (
		tenant  *Tenant
		cluster *kueue.MultiKueueCluster
	)
	BeforeEach(func() {
		Reconfigure(fmt.Sprintf("config: {multiKueue: {drainJobsPerSecond: %d, workerLostTimeout: 3s}}", jobsPerSecond))
		tenant = NewTenant(On(Worker3, Plenty), On(Worker4, Plenty))
		cluster = Get(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: Worker3.Name}})
	})
	start := func(name string, options ...JobOption) firstRun {
		GinkgoHelper()
		return noteRun(Submit(tenant.Job(name, append(options, KeepRunning, firstTrying(Worker3))...)), Worker3)
	}
	expectJobsLeft := func(count int) {
		GinkgoHelper()
		Eventually(ClusterCondition(Worker3, api.DrainedCondition)).Should(And(
			HaveField("Status", metav1.ConditionFalse), HaveField("Message", Says(fmt.Sprintf("Jobs left: %d.", count)))))
	}
	deleteCluster := func() {
		GinkgoHelper()
		Eventually(Live(Management, cluster)).Should(HaveField("Finalizers", ContainElement(api.ClusterFinalizer)))
		DeferCleanup(func() {
			if leaving, err := Live(Management, cluster)(); err == nil {
				Edit(Management, leaving, func(c *kueue.MultiKueueCluster) { c.Finalizers = nil })
			}
			Expect(Dispatcher.Join(Ctx, Worker3)).To(Succeed())
		})
		Delete(Management, cluster)
	}

	It("drains it at a bounded rate", func() {
		fixed := start("fixed", neverMoving)
		var runs []firstRun
		for i := range 6 {
			runs = append(runs, start(fmt.Sprint("job", i)))
		}

		DeferCleanup(func() {
			Edit(Management, cluster, func(c *kueue.MultiKueueCluster) { delete(c.Annotations, api.DrainAnnotation) })
		})
		began := time.Now()
		Edit(Management, cluster, func(c *kueue.MultiKueueCluster) {
			metav1.SetMetaDataAnnotation(&c.ObjectMeta, api.DrainAnnotation, "true")
		})
		for _, run := range runs {
			ExpectRunning(run.job, Worker4)
			ExpectEvent(run.job, "worker-3 is being drained")
		}
		reportTime("Draining 6 jobs at 1 a second", began)
		removed := map[string]bool{}
		for _, request := range jobRequests(tenant, "delete", began, Worker3) {
			removed[request.Name] = true
			Expect(len(removed)).To(BeNumerically("<=", 1+jobsPerSecond*request.Time.Sub(began).Seconds()))
		}
		Expect(removed).To(HaveLen(len(runs)))

		ExpectRunning(Submit(tenant.Job("new", KeepRunning, firstTrying(Worker3))), Worker4)
		expectJobsLeft(1)
		expectUndisturbed(Default, fixed)
		LetSucceed(fixed.job)
		Eventually(ClusterCondition(Worker3, api.DrainedCondition)).Should(HaveField("Status", metav1.ConditionTrue))
	})

	It("keeps a deleted MultiKueueCluster until nothing of ours is left there", func() {
		movable, fixed, done := start("movable"), start("fixed", neverMoving), start("done")
		LetSucceed(done.job)
		ExpectSucceeded(done.job)

		deleteCluster()
		ExpectRunning(movable.job, Worker4)
		expectJobsLeft(1)
		expectUndisturbed(Default, fixed)

		LetSucceed(fixed.job)
		ExpectGone(Management, cluster)
		ExpectSucceeded(fixed.job)
		for _, run := range []firstRun{movable, fixed, done} {
			ExpectNoCopy(run.job, Worker3)
			ExpectGone(Worker3, WorkloadOf(run.job))
		}
	})

	It("says what stays behind when the deleted cluster cannot be reached", func() {
		run := start("train")
		Worker3.Link.Cut()
		ExpectInactive(Worker3)
		deleteCluster()

		ExpectRunning(run.job, Worker4)
		ExpectGone(Management, cluster)
		ExpectEvent(cluster, "CopiesLeftBehind", kueue.MultiKueueOriginLabel)

		By("joining it again")
		Worker3.Link.Heal()
		Expect(Dispatcher.Join(Ctx, Worker3)).To(Succeed())
		ExpectNoCopy(run.job, Worker3)
	})

	It("goes on mirroring a job whose worker is taken out of the config, and says so", func() {
		run := start("train")
		Edit(Management, tenant.Config(), func(c *kueue.MultiKueueConfig) { c.Spec.Clusters = []string{Worker4.Name} })
		ExpectCheck(run.job, kueue.CheckStateReady, Worker3.Name, "MultiKueueConfig no longer has")
		ExpectRunning(Submit(tenant.Job("new", KeepRunning, firstTrying(Worker3))), Worker4)

		crashDispatcher()
		LetSucceed(run.job)
		ExpectSucceeded(run.job)
		expectUndisturbed(Default, run)
	})
})
