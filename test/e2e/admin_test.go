package e2e

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

func (c *cluster) roles() []rbacv1.ClusterRole {
	GinkgoHelper()
	var list rbacv1.ClusterRoleList
	Expect(c.List(ctx, &list, client.HasLabels{api.IdentityLabel})).To(Succeed())
	return list.Items
}

// registration returns the kinds of those objects that the management cluster has of a worker.
func (c *cluster) registration() (kinds []string) {
	GinkgoHelper()
	err := management.has(&kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: c.name}})
	if !apierrors.IsNotFound(err) {
		Expect(err).NotTo(HaveOccurred())
		kinds = append(kinds, "MultiKueueCluster")
	}
	var secrets corev1.SecretList
	Expect(management.List(ctx, &secrets, client.MatchingFields{"metadata.name": c.name + "-worker-kubeconfig"})).To(Succeed())
	for range secrets.Items {
		kinds = append(kinds, "Secret")
	}
	return kinds
}

var _ = Describe("An admin", func() {
	It("sees each worker's health, jobs and quota", func() {
		alice.submit(job, shape{name: "half", cpu: "1", on: workers[0]})
		Eventually(admin.tries).WithArguments("clusters").Should(And(
			MatchRegexp(row(workers[0].name, "Active", "1", "0", `Job\S*`, "█████░░░░░ 1/2 cpu")),
			MatchRegexp(row(workers[1].name, "Active", "0", "0", `Job\S*`, "░░░░░░░░░░ 0/2 cpu"))))
		Expect(admin.runs("jobs", "-A", "--worker", workers[0].name)).To(MatchRegexp(row(alice.namespace, "job/half", workers[0].name)))
	})

	It("cordons a worker, and drains another with progress", func() {
		first := workers[0]
		for _, worker := range workers {
			DeferCleanup(func() { admin.runs("uncordon", worker.name) })
			if worker != first {
				Expect(admin.runs("cordon", worker.name)).To(Equal(worker.name + " cordoned\n"))
			}
		}
		Eventually(admin.tries).WithArguments("clusters").Should(MatchRegexp(row(workers[1].name, "Active,Cordoned")))
		names := []string{"one", "two", "three"}
		for _, name := range names {
			alice.submit(job, shape{name: name})
		}
		for _, name := range names {
			Expect(alice.awaits("job/"+name, v1alpha1.Running)).To(BeIdenticalTo(first))
		}

		Expect(admin.runs("uncordon", workers[1].name)).To(Equal(workers[1].name + " uncordoned\n"))
		Expect(admin.runs("drain", first.name)).To(MatchRegexp(`(?s)Jobs left: [123].*%s drained\n$`, first.name))
		Expect(first.pods(alice.namespace)).To(BeEmpty())
		for _, name := range names {
			Expect(alice.awaits("job/"+name, v1alpha1.Running)).To(BeIdenticalTo(workers[1]))
		}
		Expect(alice.runs("why", "job/one")).To(ContainSubstring(first.name + " is being drained"))
		Expect(admin.runs("clusters")).To(MatchRegexp(row(first.name, "Active,Drained", "0")))
	})

	It("is kept from a join or a leave that would do harm", func() {
		Expect(admin.isRefused("join", run+"-twin", "--worker-kubeconfig", workers[0].kubeconfig)).To(ContainSubstring("joined already, as " + workers[0].name))
		Expect(admin.isRefused("join", run+"-self", "--worker-kubeconfig", management.kubeconfig)).To(ContainSubstring("the management cluster itself"))
		Expect(admin.isRefused("leave", workers[0].name, "--worker-kubeconfig", workers[1].kubeconfig)).To(ContainSubstring("leads to the worker " + workers[1].name))
		for _, worker := range workers {
			Expect(worker.roles()).To(HaveLen(1))
			Expect(worker.registration()).To(HaveLen(2))
		}
	})

	It("takes a worker out and joins it again, twice, after dry runs that change nothing", func() {
		worker := workers[1]
		DeferCleanup(func() { admin.runs(worker.join()...) })
		alice.submit(job, shape{name: "bound", on: worker})
		alice.awaits("job/bound", v1alpha1.Running)

		Expect(admin.runs(worker.leave("--dry-run")...)).To(ContainSubstring("MultiKueueCluster %s deleted (dry run)", worker.name))
		Expect(worker.roles()).To(HaveLen(1))
		Expect(worker.registration()).To(HaveLen(2))
		Expect(worker.pods(alice.namespace)).To(HaveLen(1))

		Expect(admin.runs(worker.leave()...)).To(HaveSuffix(worker.name + " has left\n"))
		Expect(worker.pods(alice.namespace)).To(BeEmpty())
		alice.awaits("job/bound", v1alpha1.Waiting)

		Expect(admin.runs(worker.join("--dry-run")...)).To(ContainSubstring("MultiKueueCluster %s created (dry run)", worker.name))
		Expect(worker.roles()).To(BeEmpty())
		Expect(worker.registration()).To(BeEmpty())

		Expect(admin.runs(worker.join()...)).To(HaveSuffix(worker.name + " is Active\n"))
		Expect(admin.runs(worker.join()...)).To(And(ContainSubstring("unchanged"), Not(MatchRegexp("created|updated"))))
		Expect(alice.awaits("job/bound", v1alpha1.Running)).To(BeIdenticalTo(worker))
	})

	It("lets doctor find planted faults, and follows its fixes", func() {
		worker := workers[1]
		healthy := And(ContainSubstring("ok    gate"), ContainSubstring("a trial Job gets spec.managedBy"), ContainSubstring("ok    worker "+worker.name))
		Eventually(admin.tries).WithArguments("doctor").Should(healthy)

		management.create(localQueue, bob.namespace, "extra")
		for _, other := range workers {
			if other != worker {
				other.create(localQueue, bob.namespace, "extra")
			}
		}
		role := &worker.roles()[0]
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/log") })
		Expect(worker.Update(ctx, role)).To(Succeed())
		Eventually(admin.isRefused).WithArguments("doctor").Should(And(
			ContainSubstring("FAIL  worker %s: it has no LocalQueue %s/extra\n      fix: ", worker.name, bob.namespace),
			ContainSubstring("FAIL  worker %s: the dispatcher may not get pods/log there\n      fix: run kubectl multikueue join %[1]s", worker.name),
			ContainSubstring("found 2 problems")))

		worker.create(localQueue, bob.namespace, "extra")
		Expect(admin.runs(worker.join()...)).To(MatchRegexp(`ClusterRole \S+ updated`))
		Eventually(admin.tries).WithArguments("doctor").Should(healthy)
	})
})
