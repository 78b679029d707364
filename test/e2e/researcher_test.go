package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

var _ = Describe("A researcher", func() {
	It("watches a job start, follows its log from before, and sees its Events", func() {
		alice.submit(job, shape{name: "first"})
		alice.awaits("job/first", v1alpha1.Running)
		watch := alice.starts("jobs", "-w")
		DeferCleanup(func() { watch.Kill() })
		Eventually(watch).Should(gbytes.Say(row("job/first", `\S+`, "Running")))

		alice.submit(job, shape{name: "train", on: workers[1]})
		follow := alice.starts("logs", "-f", "job/train")
		DeferCleanup(func() { follow.Kill() })
		Eventually(watch).Should(gbytes.Say(row("job/train", workers[1].name, "Running")))
		Eventually(follow).Should(gbytes.Say(`.\n`))
		Expect(alice.runs("logs", "job/train", "-c", "main")).To(BeEquivalentTo(follow.Out.Contents()))
		Expect(alice.runs("logs", "job/train", "--tail", "0")).To(BeEmpty())
		Expect(alice.isRefused("logs", "job/train", "-c", "other")).To(ContainSubstring("container other is not valid"))

		Eventually(alice.tries).WithArguments("events", "job/train").Should(And(
			MatchRegexp(`SuccessfulCreate +job/train`), MatchRegexp(`Scheduled +pod/train-`), Not(ContainSubstring("first"))))
		Expect(alice.runs("why", "job/train")).To(MatchRegexp(`(?s)Running on %s.*Submitted.*QuotaReserved.*Admitted`, workers[1].name))
		Expect(alice.runs("__complete", "why", "")).To(ContainSubstring("job/first\njob/train\n"))
	})

	It("is told each worker's reason, or the management queue's", func() {
		alice.submit(job, shape{name: "large", cpu: "3", on: workers[0]})
		Eventually(alice.tries).WithArguments("why", "job/large").Should(And(
			ContainSubstring("job/large: Waiting for a worker"),
			MatchRegexp(row(workers[0].name, "needs 3 cpu, but its queue holds at most 2")),
			MatchRegexp(row(workers[1].name+`,?`))))
		Expect(alice.isRefused("logs", "job/large")).To(ContainSubstring("is on no worker"))

		alice.submit(job, shape{name: "huge", cpu: "100"})
		Eventually(alice.tries).WithArguments("why", "job/huge").Should(And(
			ContainSubstring("Queued for quota on the management cluster"), ContainSubstring("insufficient quota for cpu")))
		Expect(alice.isRefused("why", "job/absent")).To(ContainSubstring(`Kueue has no Job.batch "absent"`))
	})

	It("is refused another tenant's jobs, and logs without pods/log", func() {
		alice.submit(job, shape{name: "secret"})
		alice.awaits("job/secret", v1alpha1.Running)
		intruder := bob.in(alice)
		for _, args := range [][]string{{"jobs"}, {"jobs", "-A"}, {"clusters"}, {"why", "job/secret"}, {"logs", "job/secret"}, {"pods", "job/secret"}, {"events", "job/secret"}} {
			Expect(intruder.isRefused(args...)).To(ContainSubstring("forbidden"))
		}

		By("letting him past the API server, so that the dispatcher has to refuse")
		management.create(roleBinding, alice.namespace, bob.user, "multikueue-dispatcher-job-viewer")
		Eventually(intruder.tries).WithArguments("jobs").Should(ContainSubstring("job/secret"))
		for _, command := range []string{"logs", "pods", "events"} {
			Expect(intruder.isRefused(command, "job/secret")).To(ContainSubstring(`the user "bob" cannot get pods/log`))
		}
		management.create(roleBinding, alice.namespace, bob.user, "view")
		Eventually(intruder.tries).WithArguments("logs", "job/secret").ShouldNot(BeEmpty())
	})

	DescribeTable("learns who preempted her job only if she may read it",
		func(victimKind kind, victim, victimCPU string, preemptorKind kind, preemptor, preemptorCPU string) {
			alice.submit(victimKind, shape{name: "sweep", cpu: victimCPU, on: workers[0]})
			alice.awaits(victim, v1alpha1.Running)
			bob.submit(preemptorKind, shape{name: "deadline", cpu: preemptorCPU, on: workers[0], urgent: true})
			bob.awaits(preemptor, v1alpha1.Running)

			Eventually(admin.in(alice).tries).WithArguments("why", victim).Should(ContainSubstring("by %s in the namespace %s", preemptor, bob.namespace))
			Expect(alice.runs("why", victim)).To(ContainSubstring("is not yours to read"))
			Expect(alice.runs("why", victim, "-o", "yaml")).NotTo(Or(ContainSubstring("deadline"), ContainSubstring(bob.namespace)))
		},
		Entry("a Job, by a Pod group", Label("Pod"), kind(job), "job/sweep", "1200m", kind(podGroup), "podgroup/deadline", "600m"),
		Entry("a Pod group, by a Job", Label("Pod"), kind(podGroup), "podgroup/sweep", "600m", kind(job), "job/deadline", "1200m"),
	)
})
