package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// otherIdentity keeps the second dispatcher's requests apart, so that the checker judges the first's.
const otherIdentity = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: other-origin, namespace: %[1]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: other-origin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s-worker}
subjects: [{kind: ServiceAccount, name: other-origin, namespace: %[1]s}]`

// addOtherOrigin starts a second management cluster with the tenant's queue, over the same workers.
func addOtherOrigin(tenant *Tenant) (*sandbox.Cluster, *sandbox.Dispatcher) {
	GinkgoHelper()
	other, err := Fleet.AddManagement(Ctx, "other-management", sandbox.ClusterOptions{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(other.Stop)
	for _, worker := range tenant.Workers {
		applyForSpec(worker, otherIdentity, sandbox.Namespace, sandbox.Release)
		token, err := worker.Token(Ctx, sandbox.Namespace, "other-origin")
		Expect(err).NotTo(HaveOccurred())
		kubeconfig, err := worker.Kubeconfig(token)
		Expect(err).NotTo(HaveOccurred())
		Expect(other.Register(Ctx, worker.Name, kubeconfig)).To(Succeed())
	}
	Expect(other.CreateNamespace(Ctx, tenant.Namespace)).To(Succeed())
	Expect(other.CreateCheck(Ctx, tenant.Name, tenant.Workers...)).To(Succeed())
	queue := tenant.ClusterQueue()
	queue.Spec = Get(Management, queue).Spec
	Create(other, tenant.Flavor())
	Create(other, queue)
	Create(other, &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: Queue},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(queue.Name)},
	})

	dispatcher, err := other.InstallDispatcher(Ctx, nil, sandbox.DispatcherOptions{Values: []string{"config: {multiKueue: {origin: other, gcInterval: 1s}}"}})
	Expect(err).NotTo(HaveOccurred())
	Expect(dispatcher.Start(Ctx)).To(Succeed())
	return other, dispatcher
}

var _ = Describe("Two management clusters", Label("resilience"), func() {
	It("share workers without touching each other's copies", func() {
		tenant := NewTenant(On(Worker3, Plenty), On(Worker4, Plenty))
		job := func(name string) *batchv1.Job { return tenant.Job(name, KeepRunning, firstTrying(Worker3)) }
		ours, ourNamesake := noteRun(Submit(job("ours")), Worker3), noteRun(Submit(job("both")), Worker3)

		other, otherDispatcher := addOtherOrigin(tenant)
		theirs, theirNamesake := Create(other, job("theirs")), Create(other, job("both"))
		for _, job := range []*batchv1.Job{theirs, theirNamesake} {
			Eventually(Live(other, job)).Should(HaveField("Status.Ready", HaveValue(BeEquivalentTo(1))))
		}
		theirCopies := map[*sandbox.Cluster]*batchv1.Job{Worker3: Get(Worker3, theirs), Worker4: Get(Worker4, theirNamesake)}

		By("restarting both, to each of which the other's copies would look like orphans")
		crashDispatcher()
		otherDispatcher.Kill()
		Expect(otherDispatcher.Start(Ctx)).To(Succeed())
		LetFail(ourNamesake.job)
		ExpectFailed(ourNamesake.job)
		expectUndisturbed(Default, ourNamesake)
		Delete(Management, ourNamesake.job)
		ExpectNoCopy(ourNamesake.job, Worker3)
		for worker, before := range theirCopies {
			Expect(before.Labels).To(HaveKeyWithValue(kueue.MultiKueueOriginLabel, "other"))
			Expect(Get(worker, before).ResourceVersion).To(Equal(before.ResourceVersion))
		}

		for worker, job := range theirCopies {
			EndPods(worker, job, sandbox.PodSucceeded)
			Eventually(Live(other, job)).Should(HaveField("Status", And(HaveField("CompletionTime", Not(BeNil())), HaveField("Failed", BeZero()))))
			Delete(other, job)
			ExpectNoCopy(job, worker)
		}
		expectUndisturbed(Default, ours)
	})
})
