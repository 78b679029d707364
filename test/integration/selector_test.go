package integration

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("Selecting clusters by label", func() {
	var tenant *Tenant
	BeforeEach(func() { tenant = NewTenant(On(Worker3, "cpu=1"), On(Worker4, "cpu=4")) })
	listWorker3AndSelect := func(selector string) {
		Edit(Management, tenant.Config(), func(c *kueue.MultiKueueConfig) {
			c.Spec.Clusters, c.Annotations = []string{Worker3.Name}, map[string]string{api.ClusterSelectorAnnotation: selector}
		})
	}
	expectOnCheck := func(conditionType string, status metav1.ConditionStatus, phrases ...string) {
		GinkgoHelper()
		Eventually(Live(Management, tenant.Check())).Should(HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", conditionType), HaveField("Status", status), HaveField("Message", Says(phrases...))))))
	}
	labelWorker4 := func(labels map[string]string) {
		Edit(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: Worker4.Name}}, func(c *kueue.MultiKueueCluster) { c.Labels = labels })
	}

	It("reaches past 20 clusters, adds to the listed ones, and follows the labels", func() {
		labels := map[string]string{"pool": tenant.Name}
		// They sort before Worker4, which so comes 26th. They have no Secret, since one server must not have two names.
		for i := range 24 {
			idle := Create(Management, &kueue.MultiKueueCluster{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("idle-%02d", i), Labels: labels},
				Spec:       kueue.MultiKueueClusterSpec{ClusterSource: kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: "absent"}}},
			})
			DeferCleanup(func() {
				Delete(Management, idle)
				ExpectGone(Management, idle)
			})
		}
		listWorker3AndSelect("pool in (" + tenant.Name + ")")
		expectOnCheck(kueue.AdmissionCheckActive, metav1.ConditionTrue, "1 of 25 clusters")
		ExpectRunning(Submit(tenant.Job("small", KeepRunning)), Worker3)
		large := Submit(tenant.Job("large", Requests("cpu=2"), KeepRunning))
		ExpectWaiting(large, Worker3.Name)

		By("labelling a worker")
		DeferCleanup(func() { labelWorker4(nil) })
		labelWorker4(labels)
		expectOnCheck(kueue.AdmissionCheckActive, metav1.ConditionTrue, "2 of 26 clusters")
		ExpectRunning(large, Worker4)

		By("taking the label off, which keeps new jobs away and lets the running one end")
		labelWorker4(nil)
		expectOnCheck(kueue.AdmissionCheckActive, metav1.ConditionTrue, "1 of 25 clusters")
		late := Submit(tenant.Job("late", Requests("cpu=2")))
		ExpectWaiting(late, Worker3.Name)
		LetSucceed(large)
		ExpectSucceeded(large)
		ExpectNoCopy(late)
	})

	It("names a selector that does not parse, and goes on with the listed clusters", func() {
		listWorker3AndSelect("pool in gpu")
		expectOnCheck(api.ConfigValidCondition, metav1.ConditionFalse, api.ClusterSelectorAnnotation, "pool in gpu")
		ExpectRunning(Submit(tenant.Job("train", KeepRunning)), Worker3)
	})
})
