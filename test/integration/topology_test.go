package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("A worker's own admission", func() {
	BeforeEach(func() { useEveryKind() })

	// createForSpec creates an object that belongs to no tenant.
	createForSpec := func(cluster *sandbox.Cluster, object client.Object) {
		DeferCleanup(Delete, cluster, Create(cluster, object))
	}

	It("assigns the topology, which the management cluster leaves to it", func() {
		tenant := NewTenant(On(Worker1, Plenty), WithClusterQueues(func(cluster *sandbox.Cluster, queue *kueue.ClusterQueue) {
			name := queue.Name + "-topology"
			createForSpec(cluster, &kueue.Topology{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.TopologySpec{
				Levels: []kueue.TopologyLevel{{NodeLabel: corev1.LabelHostname}},
			}})
			createForSpec(cluster, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ResourceFlavorSpec{
				NodeLabels: map[string]string{corev1.LabelOSStable: "linux"}, TopologyName: new(kueue.TopologyReference(name)),
			}})
			queue.Spec.ResourceGroups[0].Flavors[0].Name = kueue.ResourceFlavorReference(name)
		}))
		job := Submit(tenant.Job("close", Pods(4), KeepRunning, PodsAnnotated(kueue.PodSetRequiredTopologyAnnotation, corev1.LabelHostname)))

		ExpectRunning(job, Worker1)
		Eventually(runningPodUIDs).WithArguments(Worker1, job).Should(HaveLen(4))
		pods := PodsOf(Worker1, job)
		Expect(pods).To(HaveEach(HaveField("Spec.NodeSelector", HaveKeyWithValue(corev1.LabelHostname, pods[0].Spec.NodeName))))
		Expect(WorkloadOf(job).Status.Admission.PodSetAssignments).To(ConsistOf(And(
			HaveField("DelayedTopologyRequest", HaveValue(Equal(kueue.DelayedTopologyRequestStateReady))),
			HaveField("TopologyAssignment", BeNil()))))

		LetSucceed(job)
		ExpectSucceeded(job)
	})

	Context("with a provisioning check", func() {
		var tenant *Tenant
		var job client.Object

		// answer plays the check's controller.
		answer := func(state kueue.CheckState, updates ...kueue.PodSetUpdate) {
			EditStatus(Worker1, WorkloadOf(job), func(offer *kueue.Workload) {
				offer.Status.AdmissionChecks[0].State, offer.Status.AdmissionChecks[0].PodSetUpdates = state, updates
			})
		}

		BeforeEach(func() {
			tenant = NewTenant(On(Worker1, Plenty), On(Worker2, "cpu=0"), WithClusterQueues(func(cluster *sandbox.Cluster, queue *kueue.ClusterQueue) {
				if cluster != Worker1 {
					return
				}
				check := &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: queue.Name}, Spec: kueue.AdmissionCheckSpec{ControllerName: "example.com/provisioner"}}
				createForSpec(cluster, check)
				EditStatus(cluster, check, func(c *kueue.AdmissionCheck) {
					meta.SetStatusCondition(&c.Status.Conditions, metav1.Condition{Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue, Reason: "Played"})
				})
				queue.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{
					AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: kueue.AdmissionCheckReference(check.Name)}},
				}
			}))
			job = Submit(tenant.Job("provisioned", KeepRunning))
			Eventually(Live(Worker1, WorkloadOf(job))).Should(And(HaveField("Status.Admission", Not(BeNil())), HaveField("Status.AdmissionChecks", HaveLen(1))))
		})

		It("starts the job only once the nodes are there, as the check directs", func() {
			ExpectWaiting(job, Worker1.Name)
			ExpectNoCopy(job)

			answer(kueue.CheckStateReady, kueue.PodSetUpdate{Name: kueue.DefaultPodSetName, Annotations: map[string]string{"example.com/request": "granted"}})
			ExpectRunning(job, Worker1)
			Expect(PodsOf(Worker1, job)).To(ConsistOf(HaveField("Annotations", HaveKeyWithValue("example.com/request", "granted"))))
		})

		It("tries another worker when there are no nodes to be had", func() {
			answer(kueue.CheckStateRejected)
			ExpectWaiting(job, Worker1.Name, "evicted")
			tenant.SetQuota(Worker2, Plenty)
			ExpectRunning(job, Worker2)
		})
	})
})
