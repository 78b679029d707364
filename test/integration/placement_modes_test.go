package integration

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("Placement modes", func() {
	useMode := func(name string) {
		GinkgoHelper()
		Reconfigure(fmt.Sprintf("config: {multiKueue: {dispatcherName: %s, incrementalDispatcherConfig: {stepSize: 2}}}", name))
	}

	It("offers to every worker at once, and withdraws from those that lose", func() {
		useMode(kueueconfig.MultiKueueDispatcherModeAllAtOnce)
		tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=1"), On(Worker3, "cpu=1"))

		job := Submit(tenant.Job("job", Requests("cpu=2"), KeepRunning))

		Eventually(holdersOfOffer(tenant, job)).Should(HaveLen(3))
		ExpectWaiting(job, "needs 2 cpu")
		tenant.SetQuota(Worker3, "cpu=2")
		ExpectRunning(job, Worker3)
		Eventually(holdersOfOffer(tenant, job)).Should(ConsistOf(BeIdenticalTo(Worker3)))
	})

	It("offers to a step of workers at a time in the incremental mode", func() {
		useMode(kueueconfig.MultiKueueDispatcherModeIncremental)
		tenant := NewTenant(On(Worker3, "cpu=1"), On(Worker2, "cpu=1"), On(Worker1, Plenty))

		job := Submit(tenant.Job("job", Requests("cpu=2"), KeepRunning))

		firstRound := ConsistOf(BeIdenticalTo(Worker3), BeIdenticalTo(Worker2))
		Eventually(holdersOfOffer(tenant, job)).Should(firstRound)
		Eventually(LiveWorkload(job)).Should(HaveField("Status.NominatedClusterNames", ConsistOf(Worker3.Name, Worker2.Name)))
		ExpectWaiting(job, Worker1.Name+": not nominated")
		Consistently(holdersOfOffer(tenant, job), time.Second).Should(firstRound)
		tenant.SetQuota(Worker2, "cpu=2")
		ExpectRunning(job, Worker2)
	})

	It("waits for an external dispatcher, says so, and follows it", func() {
		useMode("example.com/mine")
		tenant := NewTenant()

		job := Submit(tenant.Job("job", KeepRunning))

		ExpectWaiting(job, `"example.com/mine"`, "nominatedClusterNames")
		Expect(holdersOfOffer(tenant, job)()).To(BeEmpty())
		EditStatus(Management, WorkloadOf(job), func(workload *kueue.Workload) { workload.Status.NominatedClusterNames = []string{Worker2.Name} })
		ExpectRunning(job, Worker2)
	})
})
