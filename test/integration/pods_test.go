package integration

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("Pods", func() {
	BeforeEach(func() { useEveryKind() })

	submitGroup := func(pods []*corev1.Pod) *corev1.Pod {
		for _, pod := range pods {
			Submit(pod)
		}
		// Until its Workload is deleted, Kueue waits for replacements of a group's deleted Pods.
		DeferCleanup(Delete, Management, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: pods[0].Namespace, Name: pods[0].Name}})
		return pods[0]
	}

	It("names a preempting Pod group by its Workload's UID alone", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"))
		victim := Submit(tenant.Job("victim", Priority(Low), Requests("cpu=2"), KeepRunning))
		ExpectRunning(victim, Worker1)

		group := submitGroup(tenant.PodGroup("group", Priority(High), Pods(2)))
		ExpectRunning(group, Worker1)
		workload := WorkloadOf(group)
		Eventually(WorkloadCondition(victim, api.PreemptedCondition)).Should(HaveField("Message",
			ContainSubstring("(UID: %s, Worker UID: %s)", workload.UID, Get(Worker1, workload).UID)))
	})

	It("does not show a worker's Unschedulable, on which the management cluster's autoscaler would act", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		pod := tenant.Pod("choosy")
		pod.Spec.NodeSelector = map[string]string{"example.com/no-node": "has-this"}
		shown := History(Management, pod)
		Submit(pod)
		scheduled := func(reason string) OmegaMatcher {
			return HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.PodScheduled), HaveField("Reason", reason))))
		}
		Eventually(Live(Worker1, pod)).Should(scheduled(corev1.PodReasonUnschedulable))

		EditStatus(Worker1, pod, func(p *corev1.Pod) { p.Status.Message = "still mirrored" })
		Eventually(func() string { return fmt.Sprint(contentsOf(shown())) }).Should(ContainSubstring("still mirrored"))
		Expect(fmt.Sprint(contentsOf(shown()))).NotTo(ContainSubstring(corev1.PodReasonUnschedulable))
		Expect(Get(Management, pod)).To(scheduled(corev1.PodReasonSchedulingGated))
	})

	It("sends the replacement of a group's failed Pod to the same worker", func() {
		tenant := NewTenant()
		pods := tenant.PodGroup("group", Pods(2), KeepRunning)
		replacement := pods[1].DeepCopy()
		replacement.Name = "replacement"
		group := submitGroup(pods)
		worker := ExpectRunning(group)
		survivor := Get(worker, group).UID

		Edit(worker, Get(worker, pods[1]), func(p *corev1.Pod) { p.Annotations[sandbox.PodAnnotation] = sandbox.PodFailed })
		Eventually(Live(Management, pods[1])).Should(HaveField("Status.Phase", corev1.PodFailed))
		Submit(replacement)
		Eventually(Live(Management, replacement)).Should(HaveField("Status.Phase", corev1.PodRunning))
		Expect(Get(worker, group).UID).To(Equal(survivor))

		EndPods(worker, group, sandbox.PodSucceeded)
		ExpectSucceeded(group)
	})

	It("runs a Deployment's Pod again after a preemption on the management cluster", func() {
		tenant := NewTenant(On(Management, "cpu=1"))
		web := Submit(tenant.Deployment("web", Priority(Low)))
		expectReadyReplicas(Management, web, 1)

		urgent := Submit(tenant.Job("urgent", Priority(Urgent), KeepRunning))
		ExpectRunning(urgent)
		expectReadyReplicas(Management, web, 0)
		ExpectNoCopy(web)
		LetSucceed(urgent)
		expectReadyReplicas(Management, web, 1)
	})

	It("runs a group of 200 Pods, and comes to rest", func() {
		const size = 200
		tenant := NewTenant(On(Worker1, Plenty))
		calls := podGateCalls()
		group := submitGroup(tenant.PodGroup("large", Pods(size)))
		submitted := time.Now()

		Eventually(WorkloadCondition(group, kueue.WorkloadPodsReady), 2*Patience, time.Second).Should(HaveField("Status", metav1.ConditionTrue))
		took := time.Since(submitted)
		Expect(len(RunningPodsOf(Worker1, group))).To(Equal(size))
		// Kueue tries to start every Pod on each reconcile, and must not be woken by its own attempt.
		Eventually(func(g Gomega) { g.Consistently(podGateCalls).Should(Equal(podGateCalls())) }).Should(Succeed())
		AddReportEntry("Cost", fmt.Sprintf("ready %s after the last Pod was submitted; Kueue made %d attempts to start a Pod", took.Round(time.Second), podGateCalls()-calls))
	})
})

func contentsOf(versions []Version) (contents []map[string]any) {
	for _, v := range versions {
		contents = append(contents, v.Object)
	}
	return contents
}

// podGateCalls counts the updates of Pods that our webhook has been asked about.
func podGateCalls() int {
	GinkgoHelper()
	const counter = `controller_runtime_webhook_requests_total{code="200",webhook="/pod-gate"}`
	samples, err := MetricSamples(Management.Config.BearerToken)
	Expect(samples, err).To(HaveKey(counter))
	return int(samples[counter])
}
