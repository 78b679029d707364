package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("Smoke", func() {
	It("runs a Job on the worker that has room, and brings its result back", func() {
		tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=4"))
		job := Submit(tenant.Job("train", Requests("cpu=2"), KeepRunning))

		ExpectRunning(job, Worker2)
		Eventually(Live(Management, job)).Should(HaveField("Status.Active", BeEquivalentTo(1)))
		ExpectNoCopy(job, Worker1)
		Expect(PodsOf(Management, job)).To(BeEmpty())

		LetSucceed(job)
		ExpectSucceeded(job)
		Expect(Get(Management, job).Status.Succeeded).To(BeEquivalentTo(1))
	})
})
