package integration

import (
	"math"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("Adopting a running service", func() {
	const (
		kinds    = "config: {integrations: {frameworks: [batch/job, deployment, statefulset]}}"
		replicas = 3
	)
	var (
		t        *Tenant
		recreate = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		hooks    = &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: config.Default().ServiceAdoption.KueueWebhookConfiguration}}
	)
	narrowed := func() (names []string) {
		for _, hook := range Get(Management, hooks).Webhooks {
			if len(hook.MatchConditions) > 0 {
				names = append(names, hook.Name)
			}
		}
		return names
	}

	BeforeEach(func() {
		Expect(Management.Serve(Ctx, "pod", "deployment", "statefulset")).To(Succeed())
		Expect(Worker1.Serve(Ctx, "pod", "deployment", "statefulset")).To(Succeed())
		Reconfigure(kinds, "config: {serviceAdoption: {enable: true}}")
		t = NewTenant(On(Worker1, Plenty), WithLocalQueue("cpu=3"))
		Eventually(narrowed).Should(ConsistOf("vdeployment.kb.io", "vstatefulset.kb.io"))
	})

	statefulSet := func() *appsv1.StatefulSet { return t.StatefulSet("web", Unqueued, Pods(replicas)) }
	deployment := func(strategy appsv1.DeploymentStrategy) *appsv1.Deployment {
		d := t.Deployment("web", Unqueued, Pods(replicas))
		d.Spec.Strategy = strategy
		return d
	}
	readyOf := func(object runtime.Object) (ready int) {
		switch o := object.(type) {
		case *appsv1.Deployment:
			return int(o.Status.ReadyReplicas)
		case *appsv1.StatefulSet:
			return int(o.Status.ReadyReplicas)
		case *discoveryv1.EndpointSlice:
			return len(slices.DeleteFunc(o.Endpoints, func(e discoveryv1.Endpoint) bool { return !*e.Conditions.Ready }))
		}
		Fail("the watch failed")
		return 0
	}
	// record returns a function that ends a watch of the tenant's objects, and returns every event.
	record := func(list client.ObjectList) func() []watch.Event {
		w, err := Management.Watch(Ctx, list, client.InNamespace(t.Namespace))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(w.Stop)
		all := make(chan []watch.Event, 1)
		go func() {
			var events []watch.Event
			for e := range w.ResultChan() {
				if e.Type != watch.Error {
					events = append(events, e)
				}
			}
			all <- events
		}()
		return func() []watch.Event {
			w.Stop()
			return <-all
		}
	}
	fewestReady := func(events []watch.Event) int {
		Expect(events).NotTo(BeEmpty())
		fewest := math.MaxInt
		for _, e := range events {
			fewest = min(fewest, readyOf(e.Object))
		}
		return fewest
	}
	// serve submits the service, and waits until a Service has all of its Pods as endpoints.
	serve := func(service client.Object) {
		Submit(service)
		Create(Management, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: "web"},
			Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: map[string]string{JobLabel: "web"}, Ports: []corev1.ServicePort{{Port: 80}}},
		})
		Eventually(func(g Gomega) {
			var list discoveryv1.EndpointSliceList
			g.Expect(Management.List(Ctx, &list, client.InNamespace(t.Namespace))).To(Succeed())
			g.Expect(list.Items).To(HaveLen(1))
			g.Expect([]int{readyOf(&list.Items[0]), readyOf(Get(Management, service))}).To(HaveEach(replicas))
		}).Should(Succeed())
	}
	// The API server takes a moment to load changed webhooks.
	adopt := func(service client.Object, queue string) {
		GinkgoHelper()
		Eventually(tryPatch).WithArguments(service, queuePatch(queue)).Should(Succeed())
	}
	isNew := func(pod corev1.Pod) bool { return pod.Annotations[podconstants.SuspendedByParentAnnotation] != "" }
	expectAdopted := func(service client.Object) {
		GinkgoHelper()
		Eventually(func(g Gomega) {
			g.Expect(PodsOf(Management, service)).To(And(HaveLen(replicas), HaveEach(Satisfy(isNew))))
			now := Get(Management, service)
			g.Expect(readyOf(now)).To(Equal(replicas))
			g.Expect(now.GetLabels()).To(And(HaveKey(kueueconstants.QueueLabel), Not(HaveKey(api.AdoptionLabel))))
			g.Expect(now.GetAnnotations()).NotTo(HaveKey(api.HeldStrategyAnnotation))
			g.Expect(now.GetUID()).To(Equal(service.GetUID()))
		}).Should(Succeed())
	}
	// fill leaves the local queue too little room for the service, until the returned job ends.
	fill := func() client.Object {
		job := Submit(t.Job("filler", InQueue(LocalQueue), KeepRunning))
		Eventually(RunningPodsOf).WithArguments(Management, job).Should(HaveLen(1))
		return job
	}
	expectOldPodsServing := func(service client.Object) {
		GinkgoHelper()
		Consistently(func() []corev1.Pod { return slices.DeleteFunc(RunningPodsOf(Management, service), isNew) }, "3s").
			Should(And(HaveLen(replicas), HaveEach(HaveField("DeletionTimestamp", BeNil()))))
	}

	It("rolls a Deployment into a local queue without losing an endpoint, and then fixes its queue", func() {
		web := deployment(appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0))}})
		serve(web)
		status, endpoints := record(&appsv1.DeploymentList{}), record(&discoveryv1.EndpointSliceList{})
		adopt(web, LocalQueue)
		expectAdopted(web)
		Expect([]int{fewestReady(status()), fewestReady(endpoints())}).To(HaveEach(replicas))
		Eventually(Live(Management, &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: LocalQueue}})).
			Should(HaveField("Status.AdmittedWorkloads", BeEquivalentTo(replicas)))

		Expect(tryPatch(web, queuePatch(Queue))).To(MatchError(Says("vdeployment.kb.io", "immutable")))
		Expect(tryPatch(web, `{"metadata": {"labels": null}}`)).To(MatchError(Says("vdeployment.kb.io", "immutable")))
	})

	It("holds a StatefulSet until there is room, and then replaces one Pod at a time", func() {
		web, filler := statefulSet(), fill()
		serve(web)
		status, endpoints := record(&appsv1.StatefulSetList{}), record(&discoveryv1.EndpointSliceList{})
		adopt(web, LocalQueue)
		By("applying the original strategy again")
		Expect(tryPatch(web, `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}`)).To(Succeed())
		expectOldPodsServing(web)

		Delete(Management, filler)
		expectAdopted(web)
		Expect([]int{fewestReady(status()), fewestReady(endpoints())}).To(HaveEach(BeNumerically(">=", replicas-1)))
		Expect(Get(Management, web).Spec.UpdateStrategy).To(Equal(web.Spec.UpdateStrategy))
	})

	It("holds a Recreate Deployment until all new Pods have quota, ahead of later jobs, and never runs both sets", func() {
		web, filler := deployment(recreate), fill()
		serve(web)
		pods := record(&corev1.PodList{})
		adopt(web, LocalQueue)
		expectOldPodsServing(web)
		later := Submit(t.Job("later", InQueue(LocalQueue), KeepRunning))
		WorkloadOf(later)

		Delete(Management, filler)
		expectAdopted(web)
		Expect(Get(Management, web).Spec.Strategy).To(Equal(recreate))
		Expect(PodsOf(Management, later)).To(BeEmpty())
		old := sets.New[string]()
		for _, e := range pods() {
			switch pod := e.Object.(*corev1.Pod); {
			case pod.Labels[JobLabel] != "web":
			case isNew(*pod):
				Expect(len(pod.Spec.SchedulingGates) > 0 || old.Len() == 0).To(BeTrue(), "%s could start beside %v", pod.Name, old)
			case e.Type == watch.Deleted || pod.Status.Phase != corev1.PodRunning:
				old.Delete(pod.Name)
			default:
				old.Insert(pod.Name)
			}
		}
	})

	DescribeTable("moves a service to a worker only with consent", func(build func() client.Object, list client.ObjectList, floor int) {
		web := build()
		serve(web)
		Eventually(tryPatch).WithArguments(web, queuePatch(Queue)).Should(MatchError(Says("neither Service traffic nor volumes", api.MoveToWorkerAnnotation)))
		status := record(list)
		Expect(tryPatch(web, `{"metadata": {"annotations": {"`+api.MoveToWorkerAnnotation+`": "true"}}}`)).To(Succeed())
		adopt(web, Queue)
		expectAdopted(web)
		Eventually(RunningPodsOf).WithArguments(Worker1, web).Should(HaveLen(replicas))
		Expect(PodsOf(Management, web)).To(HaveEach(HaveField("Spec.NodeName", BeEmpty())))
		Expect(fewestReady(status())).To(BeNumerically(">=", floor))
	},
		Entry("a Deployment", func() client.Object { return deployment(recreate) }, &appsv1.DeploymentList{}, replicas),
		Entry("a StatefulSet", func() client.Object { return statefulSet() }, &appsv1.StatefulSetList{}, replicas-1),
	)

	It("makes Kueue's other checks, mends its change to Kueue, and undoes it when turned off", func() {
		web := statefulSet()
		serve(web)
		Eventually(tryPatch).WithArguments(web, queuePatch("typo")).Should(MatchError(Says("does not exist")))
		Expect(tryPatch(web, `{"metadata": {"labels": {"`+kueueconstants.QueueLabel+`": "local"}}, "spec": {"replicas": 4}}`)).
			To(MatchError(Says("adopt.multikueue.dev", "spec.replicas")))

		Edit(Management, hooks, func(c *admissionv1.ValidatingWebhookConfiguration) {
			for i := range c.Webhooks {
				c.Webhooks[i].MatchConditions = nil
			}
		})
		Eventually(narrowed).Should(HaveLen(2))
		dryAdopt := func() error { return tryPatch(web, queuePatch(LocalQueue), client.DryRunAll) }
		Eventually(dryAdopt).Should(Succeed())

		By("uninstalling, which leaves nobody to undo it")
		Expect(Dispatcher.Uninstall(Ctx)).To(Succeed())
		Eventually(dryAdopt).Should(MatchError(Says("vstatefulset.kb.io", "immutable")))

		Reconfigure(kinds)
		Eventually(narrowed).Should(BeEmpty())
		ExpectGone(Management, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: config.Name + "-adoption"}})
	})
})
