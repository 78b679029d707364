package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

func automateQuota(tenant *Tenant, mode kueue.MultiKueueConfigQuotaManagementMode) {
	GinkgoHelper()
	Edit(Management, tenant.Config(), func(c *kueue.MultiKueueConfig) { c.Spec.QuotaManagement = &mode })
}

func nominalCPU(tenant *Tenant) func() string {
	return func() string {
		return Get(Management, tenant.ClusterQueue()).Spec.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota.String()
	}
}

var _ = Describe("Quota automation", func() {
	newTenant := func(options ...TenantOption) *Tenant {
		tenant := NewTenant(append(options, On(Management, "cpu=1"), On(Worker3, "cpu=3"), On(Worker4, "cpu=4"))...)
		automateQuota(tenant, kueue.QuotaManagementAutomated)
		return tenant
	}
	expectCondition := func(tenant *Tenant, reason string, phrases ...string) {
		GinkgoHelper()
		Eventually(Live(Management, tenant.ClusterQueue())).Should(HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", kueue.MultiKueueManagerQuotaAutomation), HaveField("Reason", reason), HaveField("Message", Says(phrases...))))))
	}

	It("keeps the quota at the workers' sum, is silent at rest, and lets go when told to", func() {
		tenant := newTenant(WithClusterQueues(func(_ *sandbox.Cluster, q *kueue.ClusterQueue) {
			q.Spec.CohortName = kueue.CohortReference(q.Name)
			q.Spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = new(resource.MustParse("2"))
		}))
		ExpectRunning(Submit(tenant.Job("more-than-was-typed", Requests("cpu=4"), KeepRunning)), Worker4)
		Eventually(nominalCPU(tenant)).Should(Equal("7"))
		Expect(Get(Management, tenant.ClusterQueue()).Spec.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit.String()).To(Equal("2"))

		tenant.SetQuota(Worker3, "cpu=1500m")
		Eventually(nominalCPU(tenant)).Should(Equal("5500m"))

		By("counting only the workers that the MultiKueueConfig reaches")
		Edit(Management, tenant.Config(), func(c *kueue.MultiKueueConfig) { c.Spec.Clusters = []string{Worker4.Name, "absent"} })
		Eventually(nominalCPU(tenant)).Should(Equal("4"))
		expectCondition(tenant, "QuotaAutomated", "1 of 1 workers")
		Consistently(RequestsSince).WithArguments(time.Now(), Management).ShouldNot(ContainElement(HaveField("Resource", "clusterqueues")))

		automateQuota(tenant, kueue.QuotaManagementManual)
		Eventually(Live(Management, tenant.ClusterQueue())).Should(And(
			HaveField("Annotations", Not(HaveKey(api.QuotaSharesAnnotation))),
			HaveField("Status.Conditions", Not(ContainElement(HaveField("Type", kueue.MultiKueueManagerQuotaAutomation))))))
		Expect(nominalCPU(tenant)()).To(Equal("4"))
	})

	It("keeps the share of a worker that is away, also across a restart, until workerLostTimeout", func() {
		tenant := newTenant()
		Eventually(nominalCPU(tenant)).Should(Equal("7"))
		generation := Get(Management, tenant.ClusterQueue()).Generation
		Worker3.Link.Cut()
		expectCondition(tenant, "QuotaAutomated", "away", Worker3.Name)

		Dispatcher.Kill()
		tenant.SetQuota(Worker4, "cpu=10")
		Expect(Dispatcher.Start(Ctx)).To(Succeed())
		Eventually(nominalCPU(tenant)).Should(Equal("13"))
		Expect(Get(Management, tenant.ClusterQueue()).Generation).To(Equal(generation+1), "the quota should have had no value in between")

		Reconfigure("config: {multiKueue: {workerLostTimeout: 2s}}")
		Eventually(nominalCPU(tenant)).Should(Equal("10"))
		Worker3.Link.Heal()
		Eventually(nominalCPU(tenant)).Should(Equal("13"))
	})

	It("says why a sum cannot be written, and leaves the quota alone", func() {
		tenant := NewTenant(On(Management, "cpu=1"), On(Worker3, "cpu=3,example.com/tpu=8"))
		automateQuota(tenant, kueue.QuotaManagementAutomated)
		expectCondition(tenant, "UnsupportedConfiguration", "example.com/tpu", "coveredResources")

		Edit(Management, tenant.ClusterQueue(), func(q *kueue.ClusterQueue) {
			second := q.Spec.ResourceGroups[0].Flavors[0]
			second.Name = "second"
			q.Spec.ResourceGroups[0].Flavors = append(q.Spec.ResourceGroups[0].Flavors, second)
		})
		expectCondition(tenant, "UnsupportedConfiguration", "one flavor")
		Expect(nominalCPU(tenant)()).To(Equal("1"))
	})

	Context("without the chart's permission", func() {
		BeforeEach(func() { Reconfigure("quotaAutomation: false") })

		It("says so on the ClusterQueue", func() {
			tenant := newTenant()
			expectCondition(tenant, "UpdateRefused", "cannot patch")
			Expect(Get(Management, tenant.ClusterQueue()).Status.Conditions).To(ContainElement(And(
				HaveField("Reason", "UpdateRefused"), HaveField("Status", metav1.ConditionFalse))))
		})
	})
})
