package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("A LeaderWorkerSet's groups", func() {
	patchSpec := func(set client.Object, format string, value int) {
		GinkgoHelper()
		Expect(Management.Patch(Ctx, set, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": `+format+`}`, value)))).To(Succeed())
	}
	const replicas, size = `{"replicas": %d}`, `{"leaderWorkerTemplate": {"size": %d}}`

	Context("by default", func() {
		BeforeEach(func() { useEveryKind() })

		It("each pass through quota on the one worker, and leave those that serve alone", func() {
			tenant := NewTenant(On(Worker1, "cpu=6"), On(Worker2, "cpu=0"))
			set := Submit(tenant.LeaderWorkerSet("llm", Pods(2)))
			expectReadyReplicas(Management, set, 2)
			expectReadyReplicas(Worker1, set, 2)
			tenant.SetQuota(Worker2, Plenty)
			first := runningPodUIDs(Worker1, set)
			serving, shown, offered := History(Worker1, set), History(Management, set), History(Worker2, WorkloadOf(set))

			patchSpec(set, replicas, 4)
			expectReadyReplicas(Management, set, 3)
			Eventually(liveWorkloadsOf).WithArguments(set).Should(ContainElement(HaveField("Status.AdmissionChecks",
				ConsistOf(And(HaveField("State", kueue.CheckStatePending), HaveField("Message", Says(Worker1.Name, "quota")))))))
			Expect(runningPodUIDs(Worker1, set)).To(HaveLen(6))
			tenant.SetQuota(Worker1, "cpu=8")
			expectReadyReplicas(Management, set, 4)

			patchSpec(set, replicas, 2)
			Eventually(runningPodUIDs).WithArguments(Worker1, set).Should(ConsistOf(first))
			Eventually(reservedCPU).WithArguments(Worker1, tenant).Should(BeEquivalentTo(4))
			expectReadyReplicas(Management, set, 2)
			Expect(readyReplicasOver(serving(), set)).To(HaveEach(BeNumerically(">=", 2)))
			Expect(readyReplicasOver(shown(), set)).To(HaveEach(BeNumerically(">=", 2)))
			Expect(offered()).To(BeEmpty())
		})
	})

	Context("with every guard of their size off", func() {
		restartKueues := func(options sandbox.KueueOptions) error {
			var group errgroup.Group
			for _, cluster := range []*sandbox.Cluster{Management, Worker1} {
				group.Go(func() error { return cluster.RestartKueue(Ctx, options) })
			}
			return group.Wait()
		}
		BeforeEach(func() {
			useEveryKind("config: {leaderWorkerSet: {allowSizeChange: true}}")
			DeferCleanup(restartKueues, sandbox.KueueOptions{})
			Expect(restartKueues(sandbox.KueueOptions{Config: "featureGates: {LWSImmutableGroupSize: false}"})).To(Succeed())
		})

		It("never have more Pods on the worker than were admitted", func() {
			tenant := NewTenant(On(Worker1, Plenty))
			set := Submit(tenant.LeaderWorkerSet("llm", Pods(2)))
			pods := History(Worker1, &corev1.Pod{ObjectMeta: tenant.Shape("").Meta})
			expectReadyReplicas(Management, set, 2)
			first := runningPodUIDs(Worker1, set)

			patchSpec(set, size, 3)
			heldBack := ContainElement(HaveField("Status.AdmissionChecks", ConsistOf(HaveField("Message", Says("held back", "3 Pods")))))
			Eventually(liveWorkloadsOf).WithArguments(set).Should(heldBack)

			By("adding a group whose Workload has the new size")
			patchSpec(set, replicas, 3)
			Eventually(liveWorkloadsOf).WithArguments(set).Should(ContainElement(And(
				HaveField("Spec.PodSets", ConsistOf(HaveField("Count", int32(3)))),
				HaveField("Status.AdmissionChecks", ConsistOf(HaveField("State", kueue.CheckStateReady))))))
			Consistently(func() (names []string) {
				for _, pod := range pods() {
					names = append(names, pod.GetName())
				}
				return names
			}).Should(HaveEach(BeElementOf("llm-0", "llm-0-1", "llm-1", "llm-1-1")))
			Expect(first).To(ContainElement(Get(Worker1, &corev1.Pod{ObjectMeta: tenant.Shape("llm-0").Meta}).UID))
		})
	})
})
