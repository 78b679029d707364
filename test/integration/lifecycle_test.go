package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("The life cycle", func() {
	It("sends a Job as its user wrote it, marks both copies, and costs the workers at most 5 requests", func() {
		tenant := NewTenant()
		Edit(Management, tenant.Flavor(), func(flavor *kueue.ResourceFlavor) {
			flavor.Spec.NodeLabels = map[string]string{"example.com/only-on": "management"}
		})
		began := time.Now()
		job := Submit(tenant.Job("train", KeepRunning))
		Expect(job.Spec.ManagedBy).To(HaveValue(Equal(kueue.MultiKueueControllerName)))

		worker := ExpectRunning(job)
		workload := WorkloadOf(job)
		running := Get(worker, job)
		Expect(running.Labels).To(HaveKeyWithValue(api.MainWorkloadUIDLabel, string(workload.UID)))
		Expect(Get(worker, workload).Labels).To(HaveKeyWithValue(api.MainWorkloadUIDLabel, string(workload.UID)))
		Eventually(Live(Management, job)).Should(HaveField("Spec.Template.Spec.NodeSelector", HaveKey("example.com/only-on")))
		Expect(running.Spec.Template.Spec.NodeSelector).To(BeEmpty())

		LetSucceed(job)
		ExpectSucceeded(job)
		Delete(Management, job)
		ExpectNoCopy(job)
		ExpectGone(worker, workload)
		requests := RequestsSince(began, tenant.Workers...)
		AddReportEntry("requests to workers", requests)
		Expect(len(requests)).To(BeNumerically(">=", 3))
		Expect(len(requests)).To(BeNumerically("<=", 5))
	})

	It("brings a failure back", func() {
		job := Submit(NewTenant().Job("train", Failing))
		ExpectFailed(job)
		Expect(Get(Management, job).Status.Failed).To(BeEquivalentTo(1))
	})

	It("goes on to the next worker when the first cannot admit", func() {
		tenant := NewTenant(On(Worker1, "cpu=100"), On(Worker2, "cpu=4"))
		// No view of queues shows this.
		Create(Worker1, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "small"},
			Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
				Type: corev1.LimitTypeContainer, Max: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")},
			}}},
		})
		began := time.Now()
		job := Submit(tenant.Job("train", Requests("cpu=2"), KeepRunning, Annotated(api.PreferredClustersAnnotation, Worker1.Name)))

		ExpectRunning(job, Worker2)
		Expect(RequestsSince(began, Worker1)).To(ContainElement(HaveField("Verb", "create")))
		ExpectGone(Worker1, WorkloadOf(job))
	})

	It("stops a deactivated job, keeps its quota until its Pods are gone, and resumes it afresh", func() {
		job := Submit(NewTenant().Job("train", KeepRunning, Lingering))
		worker := ExpectRunning(job)
		first := Get(worker, job).UID
		Eventually(Live(Management, job)).Should(HaveField("Status.Active", BeEquivalentTo(1)))

		Edit(Management, WorkloadOf(job), func(wl *kueue.Workload) { wl.Spec.Active = new(false) })
		Eventually(PodsOf).WithArguments(worker, job).Should(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))))
		Expect(WorkloadCondition(job, kueue.WorkloadQuotaReserved)()).To(HaveField("Status", metav1.ConditionTrue))

		LetTerminate(worker, job)
		ExpectNoCopy(job)
		Eventually(WorkloadCondition(job, kueue.WorkloadQuotaReserved)).Should(HaveField("Status", metav1.ConditionFalse))
		Expect(Get(Management, job).Status.Active).To(BeZero())

		Edit(Management, WorkloadOf(job), func(wl *kueue.Workload) { wl.Spec.Active = new(true) })
		worker = ExpectRunning(job)
		Expect(Get(worker, job).UID).NotTo(Equal(first))
		Eventually(Live(Management, job)).Should(And(
			HaveField("Status.Active", BeEquivalentTo(1)),
			HaveField("Status.Conditions", Not(ContainElement(And(HaveField("Type", batchv1.JobSuspended), HaveField("Status", corev1.ConditionTrue))))),
		))
		LetSucceed(job)
		ExpectSucceeded(job)
	})

	It("takes a job off its worker when the management cluster preempts it, and runs it again later", func() {
		tenant := NewTenant(On(Management, "cpu=1"), On(Worker1, Plenty), On(Worker2, Plenty))
		victim := Submit(tenant.Job("victim", Priority(Low), KeepRunning))
		ExpectRunning(victim)
		Eventually(Live(Management, victim)).Should(HaveField("Status.Active", BeEquivalentTo(1)))

		urgent := Submit(tenant.Job("urgent", Priority(Urgent), KeepRunning))
		ExpectRunning(urgent)
		Expect(append(PodsOf(Worker1, victim), PodsOf(Worker2, victim)...)).To(BeEmpty())

		LetSucceed(urgent)
		ExpectRunning(victim)
		LetSucceed(victim)
		ExpectSucceeded(victim)
	})

	It("moves a job that a worker evicts, and says why", func() {
		tenant := NewTenant()
		job := Submit(tenant.Job("train", KeepRunning, Annotated(api.PreferredClustersAnnotation, Worker1.Name)))
		ExpectRunning(job, Worker1)

		Edit(Worker1, tenant.ClusterQueue(), func(queue *kueue.ClusterQueue) { queue.Spec.StopPolicy = new(kueue.HoldAndDrain) })
		ExpectRunning(job, Worker2)
		ExpectNoCopy(job, Worker1)
		ExpectEvent(job, Worker1.Name, "The ClusterQueue is stopped")
		LetSucceed(job)
		ExpectSucceeded(job)
	})

	It("passes a change of priority on to the running copy", func() {
		job := Submit(NewTenant().Job("train", Priority(Low), KeepRunning))
		worker := ExpectRunning(job)
		before := Get(worker, WorkloadOf(job))

		Edit(Management, job, func(job *batchv1.Job) { job.Labels[kueueconstants.WorkloadPriorityClassLabel] = High })
		Eventually(Live(worker, before)).Should(And(
			HaveField("Spec.Priority", HaveValue(BeNumerically(">", *before.Spec.Priority))),
			HaveField("UID", before.UID),
		))
		Eventually(Live(worker, before)).Should(HaveField("Spec.PriorityClassRef.Name", High))
	})

	It("removes the copies of deleted jobs, also of those deleted while it was down", func() {
		tenant := NewTenant(On(Worker1, "cpu=2"))
		first := Submit(tenant.Job("first", KeepRunning))
		second := Submit(tenant.Job("second", KeepRunning))
		ExpectRunning(first)
		ExpectRunning(second)
		Delete(Management, first)
		ExpectNoCopy(first)

		waiting := Submit(tenant.Job("waiting", Requests("cpu=2")))
		offer, admitted := Get(Worker1, WorkloadOf(waiting)), Get(Worker1, WorkloadOf(second))
		Dispatcher.Kill()
		Delete(Management, second)
		Delete(Management, waiting)
		ExpectGone(Management, offer)
		ExpectGone(Management, admitted)

		Expect(Dispatcher.Start(Ctx)).To(Succeed())
		ExpectNoCopy(second)
		ExpectGone(Worker1, offer)
		ExpectGone(Worker1, admitted)
	})

	It("rejects a Workload that has no job", func() {
		tenant := NewTenant()
		workload := Create(Management, &kueue.Workload{
			ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "bare"},
			Spec:       kueue.WorkloadSpec{QueueName: "absent", PodSets: []kueue.PodSet{{Count: 1, Template: tenant.Shape("bare").Template}}},
		})
		EditStatus(Management, workload, func(wl *kueue.Workload) {
			wl.Status.AdmissionChecks = []kueue.AdmissionCheckState{{
				Name: kueue.AdmissionCheckReference(tenant.Name), State: kueue.CheckStatePending, LastTransitionTime: metav1.Now(),
			}}
		})
		ExpectCheck(workload, kueue.CheckStateRejected, "has no owner")
	})

	It("rejects a job that another controller would run", func() {
		job := NewTenant().Job("train")
		job.Spec.ManagedBy = new("example.com/other")
		Submit(job)
		ExpectEvent(job, "spec.managedBy", kueue.MultiKueueControllerName)
		ExpectNoCopy(job)
	})
})
