package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/invariants"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// These specs play a faulty dispatcher by hand, under an origin that the real one leaves alone.
var _ = Describe("The invariant checker", func() {
	var (
		tenant   *Tenant
		original *batchv1.Job
		settings invariants.Settings
	)
	broken := func() ([]invariants.Violation, error) { return Checker.Broken(Ctx, settings) }
	unsettled := func() ([]invariants.Violation, error) { return Checker.Unsettled(Ctx, settings) }
	report := func(invariant invariants.Invariant, phrases ...string) OmegaMatcher {
		return ContainElement(And(HaveField("Invariant", invariant), HaveField("Detail", Says(phrases...))))
	}
	plantCopy := func(worker *sandbox.Cluster, options ...JobOption) {
		options = append(options, Unqueued, Labelled(kueue.MultiKueueOriginLabel, settings.Origin), Annotated(api.MainJobUIDAnnotation, string(original.UID)))
		Create(worker, tenant.Job(original.Name, options...))
		Eventually(PodsOf).WithArguments(worker, original).ShouldNot(BeEmpty())
	}

	BeforeEach(func() {
		tenant = CreateTenant()
		// An origin for each spec, since the checker may still hear of the last one's copies.
		settings = invariants.Settings{Origin: tenant.Name, WorkerLostTimeout: time.Hour, FinishedCopyRetention: time.Hour}
		original = tenant.Job("victim", Unqueued)
		original.Spec.ManagedBy = new(kueue.MultiKueueControllerName)
		Submit(original)
	})

	It("accepts a job that moves after its Pods are gone, and reports an overlap that has already ended", func() {
		plantCopy(Worker1, KeepRunning)
		Delete(Worker1, original)
		ExpectNoCopy(original, Worker1)
		plantCopy(Worker2, KeepRunning)
		Expect(broken()).To(BeEmpty())
		Expect(unsettled()).To(BeEmpty())

		plantCopy(Worker1, KeepRunning)
		Delete(Worker1, original)
		ExpectNoCopy(original, Worker1)
		Expect(broken()).To(report(invariants.RunsOnce, "victim on worker-2", "worker-1"))
	})

	It("reports a copy that starts while a Pod of the last one terminates", func() {
		plantCopy(Worker1, KeepRunning, Lingering)
		Eventually(RunningPodsOf).WithArguments(Worker1, original).Should(HaveLen(1))
		Delete(Worker1, original)
		plantCopy(Worker2, KeepRunning)
		Expect(broken()).To(report(invariants.RunsOnce, "victim on worker-1", "worker-2"))
	})

	It("accepts an overlap with an unreachable worker only after workerLostTimeout", func() {
		plantCopy(Worker1, KeepRunning)
		ExpectActive(Worker1)
		Worker1.Link.Cut()
		ExpectInactive(Worker1)
		plantCopy(Worker2, KeepRunning)
		Expect(broken()).To(report(invariants.RunsOnce, "victim on worker-1"))
		settings.WorkerLostTimeout = time.Millisecond
		Expect(broken()).To(BeEmpty())
	})

	It("reports a dispatched job that also runs on the management cluster", func() {
		original = Submit(tenant.Job("local", Unqueued, KeepRunning))
		plantCopy(Worker1, KeepRunning)
		Eventually(broken).Should(report(invariants.RunsOnce, "on management could run"))
	})

	It("reports a result that did not arrive, and a finished job that starts again", func() {
		plantCopy(Worker1)
		Eventually(unsettled).Should(report(invariants.FinishesOnce, "succeeded, which the management cluster does not show"))
		Expect(broken()).To(BeEmpty())
		plantCopy(Worker2)
		Expect(broken()).To(report(invariants.FinishesOnce, "then started on worker-2"))
	})

	It("reports the dispatcher's write to an object of somebody else", func() {
		Tolerate(invariants.SparesOthers)
		plantCopy(Worker1, KeepRunning)
		foreign := Create(Worker1, tenant.Job("foreign", Unqueued, KeepRunning))
		config := rest.CopyConfig(Worker1.Config)
		var err error
		config.BearerToken, err = Worker1.Token(Ctx, sandbox.Namespace, sandbox.Release)
		Expect(err).NotTo(HaveOccurred())
		dispatcher, err := client.New(config, client.Options{})
		Expect(err).NotTo(HaveOccurred())

		Expect(dispatcher.Delete(Ctx, original)).To(Succeed())
		Expect(dispatcher.Delete(Ctx, foreign)).To(Succeed())
		Eventually(broken).Should(report(invariants.SparesOthers, "jobs/foreign"))
		Expect(broken()).To(HaveLen(1))
	})

	It("reports copies whose management objects are gone", func() {
		plantCopy(Worker1, KeepRunning)
		Delete(Management, original)
		Create(Worker1, &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "stray", Labels: map[string]string{kueue.MultiKueueOriginLabel: settings.Origin}},
			Spec:       kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: tenant.Shape("stray").Template}}},
		})
		Expect(unsettled()).To(And(report(invariants.LeavesNothing, "victim", "no job"), report(invariants.LeavesNothing, "stray", "no Workload")))
	})

	It("reports a finished job's running Pod, and its copy past the retention time", func() {
		original = Submit(tenant.Job("done", Unqueued))
		Eventually(Live(Management, original)).Should(HaveField("Status.CompletionTime", Not(BeNil())))
		plantCopy(Worker1, KeepRunning)
		Expect(unsettled()).To(report(invariants.LeavesNothing, "running Pod"))
		settings.FinishedCopyRetention = 0
		Expect(unsettled()).To(report(invariants.LeavesNothing, "retention"))
	})

	It("reports another Workload's name or namespace in a status or an Event", func() {
		Tolerate(invariants.KeepsNamesHome)
		other := WorkloadOf(Submit(CreateTenant().Job("other", InQueue("missing"))))
		job := Submit(tenant.Job("nosy", InQueue("missing")))
		own := WorkloadOf(job)
		say := func(message string) {
			EditStatus(Management, own, func(w *kueue.Workload) {
				meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: "Planted", Status: metav1.ConditionTrue, Reason: "Planted", Message: message})
			})
		}
		say("I am " + own.Namespace + "/" + own.Name)
		Expect(broken()).To(BeEmpty())

		say("Preempted by " + other.Name)
		event := Create(Management, &corev1.Event{
			ObjectMeta:          metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "planted"},
			InvolvedObject:      corev1.ObjectReference{Namespace: tenant.Namespace, Name: job.Name, UID: job.UID},
			ReportingController: sandbox.Release, Message: "Preempted from " + other.Namespace,
		})
		// Left to go with the namespace, these would be seen again during the next spec.
		DeferCleanup(say, "")
		DeferCleanup(Delete, Management, event)
		Expect(broken()).To(And(report(invariants.KeepsNamesHome, "workloads", other.Name), report(invariants.KeepsNamesHome, "events", other.Namespace)))
	})
})
