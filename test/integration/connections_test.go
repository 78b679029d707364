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
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("Connections", Label("resilience"), func() {
	// Just after a probe, the dispatcher trusts a worker for longest.
	stallAfterProbe := func(worker *sandbox.Cluster) time.Time {
		GinkgoHelper()
		Eventually(worker.Requests).WithArguments(sandbox.DispatcherUser, time.Now()).Should(ContainElement(Satisfy(sandbox.Request.IsProbe)))
		worker.Link.Stall()
		return time.Now()
	}

	It("starts a job elsewhere that was first offered to a silent worker", Timed, func() {
		tenant := NewTenant()
		bystander := noteRun(Submit(tenant.Job("bystander", KeepRunning, firstTrying(Worker2))), Worker2)
		resident := noteRun(Submit(tenant.Job("resident", KeepRunning, firstTrying(Worker1))), Worker1)

		stalled := stallAfterProbe(Worker1)
		job := Submit(tenant.Job("new", KeepRunning, firstTrying(Worker1)))
		Eventually(placementRecord(job)).Should(HaveField("Worker", Worker1.Name))
		ExpectRunning(job, Worker2)
		Took("From submission to a running Pod, beside a silent worker", time.Since(stalled), 5*time.Second)

		LetSucceed(bystander.job)
		ExpectSucceeded(bystander.job)
		ExpectInactive(Worker1)
		Expect(ClusterCondition(Worker2, kueue.MultiKueueClusterActive)()).To(HaveField("Status", metav1.ConditionTrue))

		By("delivering the held-back offer late")
		Worker1.Link.Heal()
		ExpectActive(Worker1)
		ExpectGone(Worker1, WorkloadOf(job))
		ExpectNoCopy(job, Worker1)
		expectUndisturbed(Default, resident)
	})

	It("evicts nothing from a worker that returns in time, even to an empty cache", Timed, func() {
		tenant := NewTenant()
		long := noteRun(Submit(tenant.Job("long", KeepRunning, firstTrying(Worker1))), Worker1)
		short := noteRun(Submit(tenant.Job("short", KeepRunning, firstTrying(Worker1))), Worker1)

		stalled := stallAfterProbe(Worker1)
		ExpectInactive(Worker1)
		Took("From an idle worker's silence to Active=False", time.Since(stalled), 15*time.Second)
		ExpectEvent(long.job, "WorkerUnreachable", Worker1.Name)

		EndPods(Worker1, short.job, sandbox.PodSucceeded)
		crashDispatcher()
		ExpectSucceeded(Submit(tenant.Job("meanwhile")))
		expectUndisturbed(Default, long, short)

		Worker1.Link.Heal()
		ExpectSucceeded(short.job)
		Eventually(placementRecord(long.job)).Should(HaveField("State", api.Assigned))
		expectUndisturbed(Default, long, short)
	})

	It("misses no event when a proxy cuts the watches", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		var runs []firstRun
		for i := range 4 {
			runs = append(runs, noteRun(Submit(tenant.Job(fmt.Sprint("job", i), KeepRunning))))
		}
		for _, run := range runs {
			// The stall keeps the result in the connection that is then cut.
			Worker1.Link.Stall()
			EndPods(Worker1, run.job, sandbox.PodSucceeded)
			Eventually(Live(Worker1, tenant.Job(run.job.GetName()))).Should(HaveField("Status.CompletionTime", Not(BeNil())))
			Worker1.Link.Cut()
			Worker1.Link.Heal()
			ExpectSucceeded(run.job)
		}
		expectUndisturbed(Default, runs...)
	})
})
