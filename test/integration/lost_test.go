package integration

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("A lost worker", Label("resilience"), func() {
	const timeout = 15 * time.Second
	BeforeEach(func() {
		for _, cluster := range []*sandbox.Cluster{Management, Worker1, Worker2} {
			Expect(cluster.Serve(Ctx, "pod", "statefulset")).To(Succeed())
		}
		Reconfigure(fmt.Sprintf("config: {integrations: {frameworks: [batch/job, pod, statefulset]}, multiKueue: {workerLostTimeout: %s}}", timeout))
	})
	lostSince := func(run firstRun) time.Time {
		GinkgoHelper()
		Eventually(placementRecord(run.job)).Should(HaveField("State", api.Unreachable))
		return api.PlacementOf(WorkloadOf(run.job)).Since
	}

	It("gives up the jobs that may move, by a clock that outlasts a restart", Timed, func() {
		tenant := NewTenant()
		set := Submit(tenant.StatefulSet("service", firstTrying(Worker1)))
		start := func(name string, options ...JobOption) firstRun {
			return noteRun(Submit(tenant.Job(name, append(options, KeepRunning, firstTrying(Worker1))...)), Worker1)
		}
		movable, evicted := start("movable"), start("evicted")
		fixed, evictedFixed, released := start("fixed", neverMoving), start("evictedfixed", neverMoving), start("released", neverMoving)
		service := noteRun(set, Worker1)

		Worker1.Link.Cut()
		since := map[firstRun]time.Time{movable: lostSince(movable), evicted: lostSince(evicted)}
		evictOnManagement(evicted.job)
		evictOnManagement(evictedFixed.job)

		By("restarting the dispatcher half-way")
		clockStands := func(g Gomega) {
			g.Expect(placementRecord(movable.job)()).To(Or(HaveField("Since", BeTemporally("==", since[movable])), HaveField("State", Not(Equal(api.Unreachable)))))
		}
		Consistently(clockStands, max(time.Until(since[movable].Add(timeout/2)), time.Second)).Should(Succeed())
		crashDispatcher()
		Consistently(clockStands, max(time.Until(since[movable].Add(timeout)), time.Second)).Should(Succeed())
		for run, lost := range since {
			ExpectRunning(run.job, Worker2)
			Expect(Get(Worker2, run.job).GetCreationTimestamp().Time).To(BeTemporally(">=", lost.Add(timeout)))
		}
		reportTime(fmt.Sprintf("From the loss to running elsewhere, with a timeout of %s and a restart", timeout), since[movable])

		By("keeping those that may not move, until their user allows it")
		ExpectWaiting(evictedFixed.job, Worker1.Name, "may not move")
		Consistently(func(g Gomega) { expectUndisturbed(g, fixed, released, service) }).Should(Succeed())
		Edit(Management, tenant.Job("released"), func(j *batchv1.Job) { j.Annotations[api.MoveAnnotation] = api.MoveAllowed })
		ExpectRunning(released.job, Worker2)
		ExpectNoCopy(evictedFixed.job, Worker2)

		By("removing the stale copies when it returns, whatever they have come to")
		EndPods(Worker1, released.job, sandbox.PodFailed)
		Worker1.Link.Heal()
		healed := time.Now()
		for _, run := range []firstRun{movable, evicted, released} {
			ExpectNoCopy(run.job, Worker1)
			ExpectGone(Worker1, WorkloadOf(run.job))
		}
		Took("From a worker's return until its stale copies and their Pods are gone", time.Since(healed), 10*time.Second)
		// It has its quota back, and the eviction never reached its copy.
		ExpectRunning(evictedFixed.job, Worker1)
		Expect(Get(Worker1, evictedFixed.job).GetUID()).To(Equal(evictedFixed.copy.GetUID()))
		expectUndisturbed(Default, fixed, service)
		for _, run := range []firstRun{movable, released, fixed} {
			LetSucceed(run.job)
			ExpectSucceeded(run.job)
		}
	})

	It("is not given up when all vanish together, nor when another returns first", func() {
		tenant := NewTenant()
		first := noteRun(Submit(tenant.Job("first", KeepRunning, firstTrying(Worker1))), Worker1)
		second := noteRun(Submit(tenant.Job("second", KeepRunning, firstTrying(Worker2))), Worker2)
		undisturbed := func(g Gomega) { expectUndisturbed(g, first, second) }

		Worker1.Link.Cut()
		Worker2.Link.Cut()
		lostSince(first)
		lostSince(second)
		Consistently(undisturbed, timeout+2*time.Second, time.Second).Should(Succeed())

		Worker1.Link.Heal()
		Eventually(placementRecord(first.job)).Should(HaveField("State", api.Assigned))
		Consistently(undisturbed, time.Second).Should(Succeed())
		Worker2.Link.Heal()
		Eventually(placementRecord(second.job)).Should(HaveField("State", api.Assigned))
		undisturbed(Default)
	})
})

var _ = Describe("A job that may not move", Label("resilience"), func() {
	It("waits for its own worker, whoever evicts it", func() {
		tenant, began := NewTenant(On(Worker1, "cpu=2"), On(Worker2, Plenty)), time.Now()
		byWorker := noteRun(Submit(tenant.Job("byworker", KeepRunning, firstTrying(Worker1), neverMoving)), Worker1)
		byManagement := noteRun(Submit(tenant.Job("bymanagement", KeepRunning, firstTrying(Worker1), neverMoving, Priority(High))), Worker1)

		local := Create(Worker1, tenant.Job("local", Priority(High), KeepRunning))
		Eventually(RunningPodsOf).WithArguments(Worker1, local).Should(HaveLen(1))
		tenant.SetQuota(Worker1, "cpu=1")
		evictOnManagement(byManagement.job)
		crashDispatcher()
		// This one shows that the other worker takes jobs.
		ExpectSucceeded(Submit(tenant.Job("free")))
		for _, run := range []firstRun{byWorker, byManagement} {
			ExpectCheck(run.job, kueue.CheckStatePending, "may only run on "+Worker1.Name)
		}

		tenant.SetQuota(Worker1, Plenty)
		expectSecondRun(byWorker, Worker1)
		expectSecondRun(byManagement, Worker1)
		Expect(jobRequests(tenant, "create", began, Worker2)).To(ConsistOf(HaveField("Name", "free")))
	})
})
