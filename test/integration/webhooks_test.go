package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// tryPatch sends a merge patch to the management cluster, and returns its answer.
func tryPatch(object client.Object, patch string, options ...client.PatchOption) error {
	return Management.Patch(Ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte(patch)), options...)
}

func queuePatch(queue string) string {
	return `{"metadata": {"labels": {"` + kueueconstants.QueueLabel + `": "` + queue + `"}}}`
}

var _ = Describe("The webhooks", func() {
	// expectExempt waits until the tenant's local queue no longer depends on the dispatcher.
	expectExempt := func(t *Tenant) {
		GinkgoHelper()
		Dispatcher.Webhooks.Cut()
		defer Dispatcher.Webhooks.Heal()
		Eventually(func() error { return Management.Create(Ctx, t.Job("dry", InQueue(LocalQueue)), client.DryRunAll) }).Should(Succeed())
	}

	It("hand us the jobs of a multi-cluster queue, also of one made a moment ago, and no others", func() {
		t := CreateTenant(WithLocalQueue(Plenty))
		Expect(Submit(t.Job("first")).Spec.ManagedBy).To(HaveValue(Equal(kueue.MultiKueueControllerName)))
		Expect(Submit(t.MPIJob("nested")).Spec.RunPolicy.ManagedBy).To(HaveValue(Equal(kueue.MultiKueueControllerName)))
		Expect(Submit(t.Job("local", InQueue(LocalQueue))).Spec.ManagedBy).To(BeNil())

		By("naming no queue, in a namespace that has a default one")
		Create(Management, &kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: "default"},
			Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(t.Name)},
		})
		var defaulted *batchv1.Job
		Eventually(func() (map[string]string, error) {
			defaulted = t.Job("defaulted", Unqueued)
			err := Management.Create(Ctx, defaulted, client.DryRunAll)
			return defaulted.Labels, err
		}).Should(HaveKey(kueueconstants.QueueLabel))
		Expect(defaulted.Spec.ManagedBy).To(HaveValue(Equal(kueue.MultiKueueControllerName)))
	})

	It("refuse a malformed selector, and a move that would leave a job with the wrong controller", func() {
		t := NewTenant(On(Management, "cpu=0"), WithLocalQueue("cpu=0"))
		Expect(Management.Create(Ctx, t.Job("bad", Annotated(api.RequiredClusterSelectorAnnotation, "region in eu")))).
			To(MatchError(Says(api.RequiredClusterSelectorAnnotation)))
		ours, local := Submit(t.Job("ours")), Submit(t.Job("local", InQueue(LocalQueue)))
		Expect(tryPatch(ours, `{"metadata": {"annotations": {"`+api.MoveAnnotation+`": "sometimes"}}}`)).To(MatchError(Says(api.MoveAnnotation)))
		expectExempt(t)
		Expect(tryPatch(local, queuePatch(Queue))).To(MatchError(Says("sends its jobs to workers", "spec.managedBy")))
		Expect(tryPatch(ours, queuePatch(LocalQueue))).To(MatchError(Says("runs its jobs here")))
	})

	It("stop exempting a queue that becomes a multi-cluster one", func() {
		t := NewTenant(WithLocalQueue(Plenty))
		expectExempt(t)
		checks := Get(Management, t.ClusterQueue()).Spec.AdmissionChecksStrategy
		Edit(Management, &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: t.Name + "-" + LocalQueue}}, func(q *kueue.ClusterQueue) { q.Spec.AdmissionChecksStrategy = checks })
		Eventually(func() (*string, error) {
			job := t.Job("dry", InQueue(LocalQueue))
			err := Management.Create(Ctx, job, client.DryRunAll)
			return job.Spec.ManagedBy, err
		}).Should(HaveValue(Equal(kueue.MultiKueueControllerName)))
	})

	Context("for Pods", func() {
		const lws = "leaderworkerset.x-k8s.io/leaderworkerset"
		gated := HaveField("Spec.SchedulingGates", ContainElement(corev1.PodSchedulingGate{Name: podconstants.SchedulingGateName}))
		const ungate = `{"spec": {"schedulingGates": null}}`

		BeforeEach(func() {
			Expect(Management.Serve(Ctx, "pod", "deployment", "statefulset", lws)).To(Succeed())
			Expect(Worker1.Serve(Ctx, "pod", "deployment", "statefulset")).To(Succeed())
			Reconfigure("config: {integrations: {frameworks: [batch/job, pod, deployment, statefulset, " + lws + "]}}")
		})

		It("keep a multi-cluster Pod gated, up or down, and leave local queues alone", func() {
			t := NewTenant(On(Worker1, Plenty), WithLocalQueue(Plenty))
			Edit(Management, t.Flavor(), func(f *kueue.ResourceFlavor) {
				f.Spec.Tolerations = []corev1.Toleration{{Key: "of-the-flavor", Operator: corev1.TolerationOpExists}}
			})
			away := Submit(t.Pod("away"))
			ExpectRunning(away, Worker1)
			ExpectEvent(away, "Started")
			Expect(Get(Management, away)).To(And(gated, HaveField("Spec", away.Spec), HaveField("Labels", away.Labels)))
			Expect(tryPatch(away, queuePatch(LocalQueue))).To(MatchError(Says("runs on a worker")))

			expectExempt(t)
			Dispatcher.Kill()
			Expect(tryPatch(away, ungate)).To(MatchError(Says("pod-gate.multikueue.dev")))
			Expect(Management.Create(Ctx, t.Job("refused"))).To(MatchError(Says("jobs.multikueue.dev")))
			ExpectSucceeded(Submit(t.Job("local-job", InQueue(LocalQueue))))
			for _, local := range []*corev1.Pod{t.Pod("local-pod", InQueue(LocalQueue)), t.Pod("unqueued", Unqueued)} {
				Eventually(Live(Management, Submit(local))).Should(HaveField("Status.Phase", corev1.PodRunning))
			}

			By("uninstalling")
			Expect(Dispatcher.Uninstall(Ctx)).To(Succeed())
			Eventually(func() error { return Management.Create(Ctx, t.Job("dry"), client.DryRunAll) }).Should(Succeed())
			Expect(tryPatch(away, ungate)).To(MatchError(Says("pod-gate.multikueue.dev")))
			Expect(Get(Management, away)).To(gated)
			Expect(Dispatcher.Restart(Ctx, Dispatcher.Options)).To(Succeed())
		})

		It("keep a Pod from starting here while it runs on a worker, when its queue becomes a local one", func() {
			t := NewTenant(On(Worker1, Plenty))
			away := Submit(t.Pod("away"))
			ExpectRunning(away, Worker1)
			copied := Get(Worker1, away)
			Edit(Worker1, copied, func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, sandbox.LingerAnnotation, "true") })

			Edit(Management, t.ClusterQueue(), func(q *kueue.ClusterQueue) { q.Spec.AdmissionChecksStrategy = nil })
			Eventually(LiveWorkload(away)).Should(HaveField("Status.AdmissionChecks", BeEmpty()))
			Consistently(func() (*corev1.Pod, error) {
				Expect(tryPatch(away, ungate)).To(Succeed())
				return Live(Management, away)()
			}).Should(gated)
		})

		It("give a Deployment's annotations to its Pods", func() {
			t := NewTenant(On(Worker1, Plenty))
			web := Submit(t.Deployment("web", Annotated(api.PodPlacementAnnotation, api.PodPlacementTogether)))
			Eventually(PodsOf).WithArguments(Management, web).Should(ConsistOf(HaveField("Annotations", HaveKeyWithValue(api.PodPlacementAnnotation, api.PodPlacementTogether))))

			Edit(Management, web, func(d *appsv1.Deployment) { delete(d.Spec.Template.Annotations, api.PodPlacementAnnotation) })
			Expect(Get(Management, web).Spec.Template.Annotations).To(HaveKey(api.PodPlacementAnnotation))
			Edit(Management, web, func(d *appsv1.Deployment) { delete(d.Annotations, api.PodPlacementAnnotation) })
			Expect(Get(Management, web).Spec.Template.Annotations).NotTo(HaveKey(api.PodPlacementAnnotation))
		})

		It("keep a LeaderWorkerSet's size when Kueue does not, unless told otherwise", func() {
			Expect(Management.RestartKueue(Ctx, sandbox.KueueOptions{Config: "featureGates: {LWSImmutableGroupSize: false}"})).To(Succeed())
			DeferCleanup(Management.RestartKueue, Ctx, sandbox.KueueOptions{})
			t := CreateTenant(On(Worker1, Plenty), WithLocalQueue("cpu=0"))
			set := Submit(t.LeaderWorkerSet("model", InQueue(LocalQueue)))
			const grow = `{"spec": {"leaderWorkerTemplate": {"size": 3}}}`
			Expect(tryPatch(set, grow)).To(MatchError(Says("group-size.multikueue.dev", "immutable")))
			Expect(tryPatch(set, `{"spec": {"replicas": 2}}`)).To(Succeed())

			Reconfigure("config: {integrations: {frameworks: [" + lws + "]}, leaderWorkerSet: {allowSizeChange: true}}")
			Eventually(func() error { return tryPatch(set, grow) }).Should(Succeed())
		})
	})
})
