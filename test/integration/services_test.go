package integration

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const nextImage = "example.invalid/job:2"

var _ = Describe("A service on a worker", func() {
	BeforeEach(func() { useEveryKind() })

	// rollOut gives a service of three replicas a new image, whose Pods start only when they are let.
	rollOut := func(service client.Object, templatePath string, whileStuck func()) {
		GinkgoHelper()
		expectReadyReplicas(Management, service, 3)
		expectReadyReplicas(Worker1, service, 3)
		running := Get(Worker1, service).GetUID()
		serving, shown := History(Worker1, service), History(Management, service)

		Expect(Management.Patch(Ctx, service, client.RawPatch(types.JSONPatchType, []byte(`[
			{"op": "replace", "path": "`+templatePath+`/spec/containers/0/image", "value": "`+nextImage+`"},
			{"op": "add", "path": "`+templatePath+`/metadata/annotations/`+strings.ReplaceAll(sandbox.PodAnnotation, "/", "~1")+`", "value": "Pending"}]`)))).To(Succeed())
		Eventually(imagesOf).WithArguments(Worker1, service).Should(ContainElement(nextImage))
		expectReadyReplicas(Worker1, service, 2)
		// The count may pass through 2 before it comes to rest there.
		Eventually(func(g Gomega) {
			g.Consistently(readyReplicasOn).WithArguments(Management, service).Should(Equal(2))
		}).Should(Succeed())
		whileStuck()

		Eventually(func(g Gomega) {
			letPodsStart(Worker1, service)
			g.Expect(imagesOf(Management, service)).To(HaveEach(nextImage))
			g.Expect(readyReplicasOn(Management, service)).To(Equal(3))
			g.Expect(imagesOf(Worker1, service)).To(HaveEach(nextImage))
			g.Expect(readyReplicasOn(Worker1, service)).To(Equal(3))
		}).Should(Succeed())
		Expect(Get(Worker1, service).GetUID()).To(Equal(running))
		Expect(readyReplicasOver(serving(), service)).To(HaveEach(BeNumerically(">=", 2)))
		// The management cluster replaces its own Pods, not always the one that the worker is at.
		Expect(readyReplicasOver(shown(), service)).To(HaveEach(BeNumerically(">=", 1)))
	}

	It("takes a StatefulSet's new image in place, and kubectl follows the rollout", func() {
		tenant := NewTenant(On(Worker1, "cpu=3"))
		set := Submit(tenant.StatefulSet("db", Pods(3)))
		rollOut(set, "/spec/template", func() {
			Expect(kubectlIn(tenant, "get", "statefulset", "db")).To(ContainSubstring("2/3"))
			Expect(kubectlIn(tenant, "rollout", "status", "statefulset/db", "--watch=false")).To(ContainSubstring("Waiting for"))
		})
		Expect(kubectlIn(tenant, "rollout", "status", "statefulset/db", "--timeout=30s")).To(ContainSubstring("complete"))
		Expect(kubectlIn(tenant, "get", "statefulset", "db")).To(ContainSubstring("3/3"))
	})

	It("takes a LeaderWorkerSet's new image in place", func() {
		tenant := NewTenant(On(Worker1, "cpu=6"))
		set := Submit(tenant.LeaderWorkerSet("llm", Pods(3)))
		ready := func() string {
			return kubectlIn(tenant, "get", "leaderworkerset", "llm", "-o=jsonpath={.status.readyReplicas}")
		}
		rollOut(set, "/spec/leaderWorkerTemplate/workerTemplate", func() { Expect(ready()).To(Equal("2")) })
		Eventually(ready).Should(Equal("3"))
	})

	It("takes a RayService's new serve config in place", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		service := Submit(tenant.RayService("serve"))
		serves := func(application string) OmegaMatcher {
			return And(HaveField("Status.ActiveServiceStatus.Applications", HaveKey(application)), HaveField("Status.NumServeEndpoints", BeNumerically(">", 0)))
		}
		Eventually(Live(Management, service)).Should(serves("first"))
		Eventually(runningPodUIDs).WithArguments(Worker1, service).Should(HaveLen(2))
		pods, shown := runningPodUIDs(Worker1, service), History(Management, service)

		Edit(Management, service, func(s *ray.RayService) { s.Spec.ServeConfigV2 = "applications: [{name: second}]" })
		Eventually(Live(Management, service)).Should(serves("second"))
		Expect(runningPodUIDs(Worker1, service)).To(ConsistOf(pods))
		Expect(contentsOf(shown())).To(HaveEach(HaveKeyWithValue("status", HaveKeyWithValue("serviceStatus", "Running"))))
		Expect(kubectlIn(tenant, "get", "rayservice", "serve")).To(ContainSubstring("Running"))
	})

	It("keeps a StatefulSet with its volumes, through a preemption and a scale to zero", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"), On(Worker2, "cpu=0"))
		set := Submit(tenant.StatefulSet("db", Pods(2)))
		expectReadyReplicas(Management, set, 2)
		tenant.SetQuota(Worker2, Plenty)
		offered := History(Worker2, WorkloadOf(set))

		local := Create(Worker1, tenant.Job("local", Priority(Urgent), Requests("cpu=2"), KeepRunning))
		expectReadyReplicas(Management, set, 0)
		ExpectNoCopy(set)
		Eventually(Live(Worker1, WorkloadOf(set))).Should(HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring("insufficient")))))
		Delete(Worker1, local)
		expectReadyReplicas(Management, set, 2)
		ExpectRunning(set, Worker1)

		scale := func(replicas int32) error {
			return Management.Patch(Ctx, &appsv1.StatefulSet{ObjectMeta: set.ObjectMeta, Spec: appsv1.StatefulSetSpec{Replicas: &replicas}}, client.MergeFrom(&appsv1.StatefulSet{ObjectMeta: set.ObjectMeta}))
		}
		Expect(scale(0)).To(Succeed())
		ExpectNoCopy(set)
		// Kueue refuses this until the Pods are gone.
		Eventually(scale).WithArguments(int32(2)).Should(Succeed())
		expectReadyReplicas(Management, set, 2)
		ExpectRunning(set, Worker1)
		Expect(offered()).To(BeEmpty())
	})

	Context("that is a Deployment", func() {
		podsOn := func(worker *sandbox.Cluster, deployment client.Object) int {
			return len(RunningPodsOf(worker, deployment))
		}

		It("spreads its Pods, also when the workers' room differs, and rolls out", func() {
			tenant := NewTenant(On(Worker1, "cpu=100"), On(Worker2, "cpu=5"))
			web := Submit(tenant.Deployment("web", Pods(4), Annotated(api.PodPlacementAnnotation, api.PodPlacementSpread)))
			expectReadyReplicas(Management, web, 4)
			Expect([]int{podsOn(Worker1, web), podsOn(Worker2, web)}).To(Equal([]int{2, 2}))

			shown := History(Management, web)
			kubectlIn(tenant, "set", "image", "deployment/web", "main="+nextImage)
			Expect(kubectlIn(tenant, "rollout", "status", "deployment/web", "--timeout=45s")).To(ContainSubstring("successfully rolled out"))
			Eventually(func() []string { return slices.Concat(imagesOf(Worker1, web), imagesOf(Worker2, web)) }).Should(And(HaveLen(4), HaveEach(nextImage)))
			Expect(readyReplicasOver(shown(), web)).To(HaveEach(BeNumerically(">=", 3)))
		})

		It("keeps its Pods together, also when that means waiting", func() {
			tenant := NewTenant(On(Worker1, "cpu=3"), On(Worker2, "cpu=3"))
			web := Submit(tenant.Deployment("web", Pods(3), Annotated(api.PodPlacementAnnotation, api.PodPlacementTogether)))
			expectReadyReplicas(Management, web, 3)
			home := ExpectAdmitted(&PodsOf(Management, web)[0])
			Expect(podsOn(home, web)).To(Equal(3))

			shown := History(Management, web)
			Edit(Management, web, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(4)) })
			Eventually(liveWorkloadsOf).WithArguments(web).Should(ContainElement(HaveField("Status.AdmissionChecks",
				ConsistOf(And(HaveField("State", kueue.CheckStatePending), HaveField("Message", Says(home.Name)))))))
			tenant.SetQuota(home, "cpu=4")
			expectReadyReplicas(Management, web, 4)
			Expect(podsOn(home, web)).To(Equal(4))
			Expect(readyReplicasOver(shown(), web)).To(HaveEach(BeNumerically(">=", 3)))
		})
	})
})

func kubectlIn(t *Tenant, args ...string) string {
	GinkgoHelper()
	out, err := Fleet.Kubectl(Ctx, append(args, "--namespace="+t.Namespace)...)
	Expect(err).NotTo(HaveOccurred())
	return string(out)
}

func readyReplicasOn(cluster *sandbox.Cluster, service client.Object) (int, error) {
	kind, err := cluster.GroupVersionKindFor(service)
	if err != nil {
		return 0, err
	}
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(kind)
	err = cluster.Get(Ctx, client.ObjectKeyFromObject(service), live)
	return readyReplicasIn(live), err
}

func expectReadyReplicas(cluster *sandbox.Cluster, service client.Object, want int) {
	GinkgoHelper()
	Eventually(readyReplicasOn).WithArguments(cluster, service).Should(Equal(want), "ready replicas of %s on %s", service.GetName(), cluster)
}

// readyReplicasOver lists each number of ready replicas that a service has had.
func readyReplicasOver(versions []Version, service client.Object) (ready []int) {
	for _, v := range versions {
		if v.GetName() == service.GetName() {
			ready = append(ready, readyReplicasIn(v.Unstructured))
		}
	}
	return slices.Compact(ready)
}

func imagesOf(cluster *sandbox.Cluster, service client.Object) (images []string) {
	for _, pod := range PodsOf(cluster, service) {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}

// letPodsStart releases the Pods that their template holds in Pending.
func letPodsStart(cluster *sandbox.Cluster, service client.Object) {
	for _, pod := range PodsOf(cluster, service) {
		if pod.Status.Phase == corev1.PodPending && pod.Annotations[sandbox.PodAnnotation] == sandbox.PodPending {
			patch := client.MergeFrom(pod.DeepCopy())
			pod.Annotations[sandbox.PodAnnotation] = sandbox.PodRunning
			Expect(client.IgnoreNotFound(cluster.Patch(Ctx, &pod, patch))).To(Succeed())
		}
	}
}
