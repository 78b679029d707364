package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

// preemptionText is what a victim should be told of a preemptor of ours.
func preemptionText(job client.Object, offer *kueue.Workload) string {
	GinkgoHelper()
	return fmt.Sprintf("Preempted to accommodate a workload (UID: %s, Worker UID: %s, JobUID: %s) due to prioritization in the ClusterQueue",
		WorkloadOf(job).UID, offer.UID, job.GetUID())
}

var _ = Describe("A preemption on a worker", func() {
	It("is told in the management cluster's UIDs, and the victim runs again elsewhere", func() {
		tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=0"))
		victim := Submit(tenant.Job("victim", Priority(Low), KeepRunning))
		ExpectRunning(victim, Worker1)
		urgent := Submit(tenant.Job("secret-plan", Priority(Urgent), KeepRunning))
		ExpectRunning(urgent, Worker1)

		text := preemptionText(urgent, Get(Worker1, WorkloadOf(urgent)))
		ExpectWaiting(victim, text, Worker1.Name)
		ExpectEvent(victim, text, Worker1.Name)
		Expect(Get(Management, victim).Status.Active).To(BeZero())
		Expect(WorkloadOf(victim).Status.ClusterName).To(BeNil())
		var found kueue.WorkloadList
		Expect(Management.List(Ctx, &found, client.MatchingLabels{kueueconstants.JobUIDLabel: string(urgent.UID)})).To(Succeed())
		Expect(found.Items).To(ConsistOf(HaveField("UID", WorkloadOf(urgent).UID)))

		tenant.SetQuota(Worker2, "cpu=1")
		ExpectRunning(victim, Worker2)
		Expect(WorkloadCondition(victim, api.PreemptedCondition)()).To(And(
			HaveField("Status", metav1.ConditionTrue), HaveField("Message", Says(text, Worker1.Name))))
		Expect(EventsOf(victim)).NotTo(ContainElement(ContainSubstring("secret-plan")))
	})

	It("names a preemptor whose copy has gone", func() {
		tenant := NewTenant(On(Worker1, "cpu=1"))
		preemption := func(policy kueue.PreemptionPolicy) {
			Edit(Worker1, tenant.ClusterQueue(), func(queue *kueue.ClusterQueue) { queue.Spec.Preemption.WithinClusterQueue = policy })
		}
		preemption(kueue.PreemptionPolicyNever)
		victim := Submit(tenant.Job("victim", Priority(Low), KeepRunning))
		ExpectRunning(victim)
		urgent := Submit(tenant.Job("urgent", Priority(Urgent), KeepRunning))
		offer := Get(Worker1, WorkloadOf(urgent))
		text := preemptionText(urgent, offer)

		By("keeping the dispatcher from writing to Workloads until the preemptor's copy has gone")
		Management.Kueue.Kill()
		preemption(kueue.PreemptionPolicyLowerPriority)
		Eventually(Live(Worker1, offer)).Should(HaveField("Status.Admission", Not(BeNil())))
		Delete(Worker1, offer)
		Eventually(Live(Worker1, offer)).Should(HaveField("UID", Not(Equal(offer.UID))))
		Expect(Management.Kueue.Start(Ctx)).To(Succeed())

		Eventually(WorkloadCondition(victim, api.PreemptedCondition)).Should(HaveField("Message", Says(text)))
	})

	It("says so when the preemptor was submitted on the worker itself", func() {
		tenant := NewTenant(On(Worker1, "cpu=1"))
		victim := Submit(tenant.Job("victim", Priority(Low), KeepRunning))
		ExpectRunning(victim)
		local := Create(Worker1, tenant.Job("local", Priority(Urgent), KeepRunning))
		DeferCleanup(Delete, Worker1, local)

		var preemptor kueue.WorkloadList
		Eventually(func() ([]kueue.Workload, error) {
			err := Worker1.List(Ctx, &preemptor, client.MatchingLabels{kueueconstants.JobUIDLabel: string(local.UID)})
			return preemptor.Items, err
		}).Should(HaveLen(1))
		ExpectWaiting(victim, fmt.Sprintf("submitted on the worker itself (Worker UID: %s)", preemptor.Items[0].UID))
	})
})
