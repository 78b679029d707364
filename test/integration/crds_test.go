package integration

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// latecomerCRD is a job kind that no other spec installs.
func latecomerCRD() *sandbox.CRD {
	return &sandbox.CRD{
		ObjectMeta: metav1.ObjectMeta{Name: "latecomers.late.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "late.example.com", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Latecomer", Plural: "latecomers"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			}},
		},
	}
}

// submitLatecomer makes the Workload too, as the kind's Kueue integration would.
func submitLatecomer(tenant *Tenant) (*unstructured.Unstructured, *kueue.Workload) {
	GinkgoHelper()
	job := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "late.example.com/v1", "kind": "Latecomer", "spec": map[string]any{}}}
	job.SetNamespace(tenant.Namespace)
	job.SetName("late")
	job.SetLabels(map[string]string{kueueconstants.QueueLabel: Queue})
	job = Submit(job)
	return job, Create(Management, &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: tenant.Namespace, Name: "late", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())},
		},
		Spec: kueue.WorkloadSpec{QueueName: Queue, PodSets: []kueue.PodSet{{Count: 1, Template: corev1.PodTemplateSpec{Spec: tenant.Shape("late").Template.Spec}}}},
	})
}

func expectLacks(worker *sandbox.Cluster, phrases ...string) {
	GinkgoHelper()
	Eventually(ClusterCondition(worker, api.ServesAllCondition)).Should(And(
		HaveField("Status", metav1.ConditionFalse), HaveField("Message", Says(phrases...))))
	Expect(ClusterCondition(worker, kueue.MultiKueueClusterActive)()).To(HaveField("Status", metav1.ConditionTrue))
}

var _ = Describe("A kind", func() {
	It("whose CRD is missing waits for it on either side, and stops when it is removed, with no restart", func() {
		Reconfigure("config: {multiKueue: {externalFrameworks: [{name: Latecomer.v1.late.example.com}]}}")
		process := Dispatcher.Replicas[0].PID()
		log := func() string { return Dispatcher.Replicas[0].Tail(500) }
		tenant := NewTenant(On(Worker3, Plenty))
		Eventually(log).Should(MatchRegexp(`lacks the kind's CRD.*latecomers\.late\.example\.com`))
		expectLacks(Worker3, "late.example.com/v1 Latecomer", "latecomers.late.example.com")
		ExpectSucceeded(Submit(tenant.Job("other-kind")))

		DeferCleanup(func() {
			_ = Management.Delete(Ctx, latecomerCRD())
			_ = Worker3.Delete(Ctx, latecomerCRD())
		})
		Expect(Management.CreateCRDs(Ctx, latecomerCRD())).To(Succeed())
		job, workload := submitLatecomer(tenant)
		ExpectWaiting(workload, Worker3.Name, "does not serve late.example.com/v1 Latecomer")

		Expect(Worker3.CreateCRDs(Ctx, latecomerCRD())).To(Succeed())
		ExpectAdmitted(workload, Worker3)
		Get(Worker3, job)

		Delete(Management, latecomerCRD())
		Delete(Management, workload)
		ExpectGone(Worker3, workload)
		// The garbage collector may not know the kind yet, and then would not end the deletion.
		Eventually(func() error {
			running, err := Live(Worker3, job)()
			if err == nil && running.GetDeletionTimestamp() != nil {
				running.SetFinalizers(nil)
				_ = Worker3.Update(Ctx, running)
			}
			return err
		}).Should(MatchError(apierrors.IsNotFound, "not found"))
		Delete(Worker3, latecomerCRD())
		expectLacks(Worker3, "late.example.com/v1 Latecomer")
		ExpectSucceeded(Submit(tenant.Job("still-served")))
		Expect(Dispatcher.Replicas[0].PID()).To(Equal(process))
	})

	It("that a worker forbids is withheld from it alone, until it is granted", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		role := Get(Worker1, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "multikueue-dispatcher-worker"}})
		grant := func() { Edit(Worker1, role, func(r *rbacv1.ClusterRole) { r.Rules = role.Rules }) }
		DeferCleanup(grant)
		Edit(Worker1, role, func(r *rbacv1.ClusterRole) {
			r.Rules = slices.DeleteFunc(r.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "mpijobs") })
		})
		// An open watch outlasts its permission.
		Worker1.Link.Cut()
		ExpectInactive(Worker1)
		Worker1.Link.Heal()
		ExpectActive(Worker1)
		expectLacks(Worker1, "kubeflow.org/v2beta1 MPIJob", "forbidden")

		job := Submit(tenant.MPIJob("allreduce"))
		ExpectWaiting(job, Worker1.Name, "MPIJob", "forbidden")
		ExpectSucceeded(Submit(tenant.Job("other-kind")))
		grant()
		ExpectSucceeded(job)
	})

	It("that is not enabled is rejected, with the setting that enables it", func() {
		Reconfigure("config: {integrations: {frameworks: [batch/job]}}")
		job := Submit(NewTenant().MPIJob("allreduce"))
		ExpectCheck(job, kueue.CheckStateRejected, "kubeflow.org/v2beta1 MPIJob", `"kubeflow.org/mpijob"`, "integrations.frameworks")
		ExpectNoCopy(job)
	})
})
