package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("An AdmissionCheck", func() {
	expectCondition := func(t *Tenant, name string, status metav1.ConditionStatus, reason string, phrases ...string) {
		GinkgoHelper()
		Eventually(func() (metav1.Condition, error) {
			check, err := Live(Management, t.Check())()
			return ptr.Deref(meta.FindStatusCondition(check.Status.Conditions, name), metav1.Condition{}), err
		}).Should(And(HaveField("Status", status), HaveField("Reason", reason), HaveField("Message", Says(phrases...))))
	}

	It("says which of its clusters can be used", func() {
		t := NewTenant()
		list := func(names ...string) {
			Edit(Management, t.Config(), func(c *kueue.MultiKueueConfig) { c.Spec.Clusters = names })
		}
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionTrue, "Active", "2 of 2")
		expectCondition(t, api.DispatchingCondition, metav1.ConditionTrue, api.SoleDispatcher)
		ExpectGone(Management, &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: api.ProbeCheck}})

		list(Worker1.Name, "absent")
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionTrue, "SomeActiveClusters", "no MultiKueueCluster: absent")
		list("absent")
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionFalse, "NoUsableClusters")
		Delete(Management, t.Config())
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionFalse, "BadConfig", t.Name, "does not exist")
	})

	It("stands back when another controller writes it, and takes the silence of a stopped Kueue for nothing", func() {
		t := NewTenant()
		Management.Kueue.Kill()
		const theirs = "The admission check is active"
		EditStatus(Management, t.Check(), func(c *kueue.AdmissionCheck) {
			meta.FindStatusCondition(c.Status.Conditions, kueue.AdmissionCheckActive).Message = theirs
		})
		expectCondition(t, api.DispatchingCondition, metav1.ConditionFalse, api.BuiltInControllerRunning, "feature gate MultiKueue")
		ExpectEvent(Get(Management, t.Check()), api.BuiltInControllerRunning)
		expectCondition(t, api.DispatchingCondition, metav1.ConditionFalse, api.KueueNotResponding)
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionTrue, "Active", theirs)

		Expect(Management.Kueue.Start(Ctx)).To(Succeed())
		expectCondition(t, api.DispatchingCondition, metav1.ConditionTrue, api.SoleDispatcher)
		ExpectSucceeded(Submit(t.Job("afterwards")))
	})

	It("gains the clusters that its selector matches, and keeps the listed ones when it is malformed", func() {
		t := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=4"))
		selectBy := func(selector string) {
			Edit(Management, t.Config(), func(c *kueue.MultiKueueConfig) {
				c.Spec.Clusters, c.Annotations = []string{Worker1.Name}, map[string]string{api.ClusterSelectorAnnotation: selector}
			})
		}
		selectBy("pool in big")
		expectCondition(t, api.ConfigValidCondition, metav1.ConditionFalse, "BadAnnotation", api.ClusterSelectorAnnotation, "pool in big")
		ExpectSucceeded(Submit(t.Job("small")))

		selectBy("pool=" + t.Name)
		expectCondition(t, api.ConfigValidCondition, metav1.ConditionTrue, "Valid")
		large := Submit(t.Job("large", Requests("cpu=3"), KeepRunning))
		ExpectWaiting(large, Worker1.Name)

		second := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: Worker2.Name}}
		Edit(Management, second, func(c *kueue.MultiKueueCluster) { metav1.SetMetaDataLabel(&c.ObjectMeta, "pool", t.Name) })
		DeferCleanup(func() { Edit(Management, second, func(c *kueue.MultiKueueCluster) { delete(c.Labels, "pool") }) })
		expectCondition(t, kueue.AdmissionCheckActive, metav1.ConditionTrue, "Active", "2 of 2")
		ExpectRunning(large, Worker2)
	})
})
