package integration

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const imageRewritingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '[JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image", value: "mirror.invalid/job:1"}]'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s}`

var _ = Describe("Failure cases", Label("resilience"), func() {
	It("delivers the result of a Job with a zero TTL that ends while the dispatcher is down", func() {
		tenant, began := NewTenant(), time.Now()
		job := tenant.Job("fleeting", KeepRunning)
		job.Spec.TTLSecondsAfterFinished = new(int32(0))
		// This keeps the result readable after the TTL has deleted the Job.
		job.Finalizers = []string{"sandbox.multikueue.dev/witness"}
		worker := ExpectRunning(Submit(job))

		Dispatcher.Kill()
		EndPods(worker, job, sandbox.PodSucceeded)
		Eventually(Live(worker, job)).Should(HaveField("Status.CompletionTime", Not(BeNil())))
		Consistently(Live(worker, job), time.Second).Should(HaveField("DeletionTimestamp", BeNil()))
		Expect(Dispatcher.Start(Ctx)).To(Succeed())

		Eventually(Live(Management, job)).Should(And(HaveField("Status.Succeeded", BeEquivalentTo(1)), HaveField("DeletionTimestamp", Not(BeNil()))))
		ExpectNoCopy(job)
		Edit(Management, job, func(j *batchv1.Job) { j.Finalizers = nil })
		Expect(jobRequests(tenant, "create", began, tenant.Workers...)).To(HaveLen(1))
	})

	It("leaves somebody else's job of the same name alone, and runs ours on another worker", func() {
		tenant := NewTenant()
		theirs := []*batchv1.Job{Create(Worker1, tenant.Job("movable", Unqueued, KeepRunning)), Create(Worker1, tenant.Job("fixed", KeepRunning))}
		for i, job := range theirs {
			Eventually(Live(Worker1, job)).Should(HaveField("Status.Ready", HaveValue(BeEquivalentTo(1))))
			theirs[i] = Get(Worker1, job)
		}

		// A job that never started is free to go elsewhere, even if it may not move.
		ours := []*batchv1.Job{
			Submit(tenant.Job("movable", KeepRunning, firstTrying(Worker1))),
			Submit(tenant.Job("fixed", KeepRunning, firstTrying(Worker1), neverMoving)),
		}
		for _, job := range ours {
			ExpectRunning(job, Worker2)
			ExpectEvent(job, Worker1.Name, "not ours")
			ExpectGone(Worker1, WorkloadOf(job))
			Delete(Management, job)
			ExpectNoCopy(job, Worker2)
		}
		for _, job := range theirs {
			Expect(Get(Worker1, job).ResourceVersion).To(Equal(job.ResourceVersion))
		}
	})

	It("gives a job that is created again none of its namesake's status", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		failed := noteRun(Submit(tenant.Job("failed", KeepRunning)))
		running := noteRun(Submit(tenant.Job("running", KeepRunning, Pods(2))))
		replace := func(run firstRun) firstRun {
			Delete(Management, run.job)
			run.job = Submit(tenant.Job(run.job.GetName(), KeepRunning))
			return run
		}

		By("replacing one at once, and one whose copy fails out of the dispatcher's sight")
		running = replace(running)
		expectSecondRun(running, Worker1)
		Worker1.Link.Cut()
		EndPods(Worker1, failed.job, sandbox.PodFailed)
		Eventually(Live(Worker1, tenant.Job("failed"))).Should(HaveField("Status.Conditions", ContainElement(HaveField("Type", batchv1.JobFailed))))
		failed = replace(failed)
		Worker1.Link.Heal()
		expectSecondRun(failed, Worker1)

		for _, run := range []firstRun{running, failed} {
			Eventually(PodsOf).WithArguments(Worker1, run.job).Should(HaveLen(1))
			LetSucceed(run.job)
			ExpectSucceeded(run.job)
			Expect(Get(Management, run.job)).To(And(HaveField("Status.Succeeded", BeEquivalentTo(1)), HaveField("Status.Failed", BeZero())))
		}
	})

	It("does not take a Workload that the worker finished as out of sync for a result", func() {
		tenant := NewTenant()
		applyForSpec(Worker1, imageRewritingPolicy, tenant.Namespace)
		Eventually(func() (string, error) {
			trial := tenant.Job("trial", Unqueued)
			err := Worker1.Create(Ctx, trial, client.DryRunAll)
			return trial.Spec.Template.Spec.Containers[0].Image, err
		}).Should(HavePrefix("mirror"))

		jobs := []*batchv1.Job{
			Submit(tenant.Job("movable", KeepRunning, firstTrying(Worker1))),
			Submit(tenant.Job("fixed", KeepRunning, firstTrying(Worker1), neverMoving)),
		}
		for _, job := range jobs {
			ExpectEvent(job, Worker1.Name, "no longer matches the Workload", "webhook")
			ExpectRunning(job, Worker2)
			ExpectNoCopy(job, Worker1)
			ExpectGone(Worker1, WorkloadOf(job))
		}
		Eventually(Live(Worker1, tenant.ClusterQueue())).Should(HaveField("Status.ReservingWorkloads", BeZero()))
	})

	It("retries a job whose Workload the worker finished for want of its owner", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		run := noteRun(Submit(tenant.Job("train", KeepRunning)))

		// The race inside Kueue cannot be provoked from outside, so its verdict is written here.
		EditStatus(Worker1, WorkloadOf(run.job), func(w *kueue.Workload) {
			meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{
				Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue,
				Reason: kueue.WorkloadFinishedReasonOwnerNotFound, Message: "The workload's owner no longer exists",
			})
		})
		ExpectEvent(run.job, "without a result", kueue.WorkloadFinishedReasonOwnerNotFound)
		expectSecondRun(run, Worker1)
		LetSucceed(run.job)
		ExpectSucceeded(run.job)
	})

	It("shows why a worker refuses a job, and tries the next", func() {
		// The next worker has no room at first, so that the refusal stays on show.
		newTenant := func() *Tenant { return NewTenant(On(Worker1, Plenty), On(Worker2, "cpu=0")) }
		jobPolicy, workloadPolicy, quota, noNamespace := newTenant(), newTenant(), newTenant(), NewTenant(On(Worker2, "cpu=0"))

		denyByPolicy(Worker1, jobPolicy, "jobs", "true")
		denyByPolicy(Worker1, workloadPolicy, "workloads", "true")
		limit := Create(Worker1, &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: quota.Namespace, Name: "none"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"count/jobs.batch": resource.MustParse("0")}},
		})
		Eventually(Live(Worker1, limit)).Should(HaveField("Status.Used", HaveLen(1)))
		Edit(Management, noNamespace.Config(), func(c *kueue.MultiKueueConfig) { c.Spec.Clusters = []string{Worker1.Name, Worker2.Name} })

		causes := map[*Tenant][]string{
			jobPolicy:      {"worker-1: refused the job", "not on this cluster"},
			workloadPolicy: {"worker-1: refused the Workload", "not on this cluster"},
			quota:          {"worker-1: refused the job", "exceeded quota"},
			noNamespace:    {"worker-1: no namespace"},
		}
		jobs := map[*Tenant]*batchv1.Job{}
		for tenant := range causes {
			jobs[tenant] = Submit(tenant.Job("train"))
		}
		for tenant, cause := range causes {
			ExpectCheck(jobs[tenant], kueue.CheckStatePending, cause...)
			tenant.SetQuota(Worker2, Plenty)
		}
		for _, job := range jobs {
			ExpectSucceeded(job)
			ExpectAdmitted(job, Worker2)
			ExpectGone(Worker1, WorkloadOf(job))
		}
	})

	It("frees the quota on both sides when either evicts a RayJob that is initialising", func() {
		// A head, a worker and the submitter fill the quota.
		const all = "cpu=3"
		byManagement, byWorker := NewTenant(On(Management, all), On(Worker1, all)), NewTenant(On(Management, all), On(Worker2, all))
		first, second := Submit(byManagement.RayJob("ray", NeverReady)), Submit(byWorker.RayJob("ray", NeverReady))
		for _, job := range []*ray.RayJob{first, second} {
			Eventually(Live(Management, job)).Should(HaveField("Status.JobDeploymentStatus", ray.JobDeploymentStatusInitializing))
		}

		urgent := Submit(byManagement.Job("urgent", Requests(all), Priority(Urgent), KeepRunning))
		local := Create(Worker2, byWorker.Job("local", Requests(all), Priority(Urgent), KeepRunning))

		ExpectRunning(urgent, Worker1)
		ExpectNoCopy(first)
		Eventually(RunningPodsOf).WithArguments(Worker2, local).Should(HaveLen(1))
		ExpectNoCopy(second)
		// Kueue reserves quota for it again only after it has freed the earlier reservation.
		ExpectWaiting(second, "Preempted")
		Eventually(WorkloadCondition(second, kueue.WorkloadEvicted)).Should(HaveField("Status", metav1.ConditionFalse))
		for _, job := range []*ray.RayJob{first, second} {
			Expect(Get(Management, job).Status.JobDeploymentStatus).To(Equal(ray.JobDeploymentStatusSuspended))
		}
	})
})
