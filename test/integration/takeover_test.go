package integration

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// builtInRole is what the built-in controller needs on a worker. It shares the dispatcher's kubeconfigs.
const builtInRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: built-in-multikueue}
rules:
- apiGroups: ["", batch, kubeflow.org, kueue.x-k8s.io]
  resources: [pods, jobs, mpijobs, workloads, workloads/status]
  verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: built-in-multikueue}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: built-in-multikueue}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %q}]`

var _ = Describe("Kueue's built-in controller", Label("resilience"), func() {
	// Kueue serves MPIJob, which the dispatcher is not told of.
	const values = "config: {integrations: {frameworks: [batch/job, pod]}}"
	const gpu = "nvidia.com/gpu"
	var tenant *Tenant

	restartKueue := func(builtIn bool) {
		GinkgoHelper()
		Expect(Management.RestartKueue(Ctx, sandbox.KueueOptions{
			BuiltInMultiKueue: builtIn, Config: "integrations: {frameworks: [batch/job, pod, kubeflow.org/mpijob]}",
		})).To(Succeed())
	}
	dispatching := func() (metav1.Condition, error) {
		check, err := Live(Management, tenant.Check())()
		return ptr.Deref(meta.FindStatusCondition(check.Status.Conditions, api.DispatchingCondition), metav1.Condition{}), err
	}
	standingBack := And(HaveField("Reason", api.BuiltInControllerRunning), HaveField("Message", Says("MultiKueue to false", "restart Kueue")))
	uninstall := func() {
		GinkgoHelper()
		Expect(Dispatcher.Uninstall(Ctx)).To(Succeed())
		Delete(Management, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: sandbox.Release + "-pod-gate"}})
	}
	pointTo := func(job client.Object) {
		GinkgoHelper()
		Edit(Management, WorkloadOf(job), func(w *kueue.Workload) { metav1.SetMetaDataAnnotation(&w.ObjectMeta, "rolled-back", w.ResourceVersion) })
	}
	expectGated := func(pod *corev1.Pod) {
		GinkgoHelper()
		Consistently(Live(Management, pod), time.Second).Should(HaveField("Spec", And(HaveField("SchedulingGates", Not(BeEmpty())), HaveField("NodeName", BeEmpty()))))
	}
	finish := func(jobs ...client.Object) {
		GinkgoHelper()
		for _, job := range jobs {
			LetSucceed(job)
		}
		for _, job := range jobs {
			ExpectSucceeded(job)
		}
	}

	BeforeEach(func() {
		for _, cluster := range []*sandbox.Cluster{Management, Worker1, Worker2} {
			Expect(cluster.Serve(Ctx, "pod")).To(Succeed())
		}
		for _, worker := range []*sandbox.Cluster{Worker1, Worker2} {
			applyForSpec(worker, builtInRole, sandbox.DispatcherUser)
		}
		DeferCleanup(func() error { return Management.RestartKueue(Ctx, sandbox.KueueOptions{}) })
	})

	It("hands its jobs over without a restart of any", func() {
		uninstall()
		// The built-in controller passes over a job that comes before it has connected, and NewTenant waits for Active.
		for _, worker := range []*sandbox.Cluster{Worker1, Worker2} {
			EditStatus(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}}, func(c *kueue.MultiKueueCluster) {
				meta.RemoveStatusCondition(&c.Status.Conditions, kueue.MultiKueueClusterActive)
			})
		}
		restartKueue(true)
		tenant = NewTenant(On(Worker1, "cpu=20,"+gpu+"=0"), On(Worker2, "cpu=20,"+gpu+"=1"))
		// The built-in controller starts this job, and is then kept from recording where.
		letRecord := denyByPolicy(Management, tenant, "workloads/status", "request.name.startsWith('job-unrecorded') && has(object.status.clusterName)")
		unrecordedJob := Submit(tenant.Job("unrecorded", KeepRunning, Requests(gpu+"=1")))
		waiting := Submit(tenant.Job("waiting", Requests("cpu=50")))
		waitingMPI := Submit(tenant.MPIJob("waitingmpi", Requests("cpu=50")))
		gated, mpiJob := Submit(tenant.Pod("pod", KeepRunning)), Submit(tenant.MPIJob("mpi", KeepRunning))
		running, pod, mpi := noteRun(Submit(tenant.Job("running", KeepRunning))), noteRun(gated), noteRun(mpiJob)
		Eventually(RunningPodsOf).WithArguments(Worker2, unrecordedJob).Should(HaveLen(1))
		unrecorded := firstRun{job: unrecordedJob, worker: Worker2, copy: Get(Worker2, unrecordedJob)}
		for _, worker := range tenant.Workers {
			Get(worker, WorkloadOf(waiting))
		}

		By("standing back while it runs, though Kueue's configuration says otherwise")
		Edit(Management, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "kueue-manager-config"}}, func(c *corev1.ConfigMap) {
			const file = "controller_manager_config.yaml"
			Expect(c.Data[file]).To(ContainSubstring("MultiKueue: true"))
			c.Data[file] = strings.Replace(c.Data[file], "MultiKueue: true", "MultiKueue: false", 1)
		})
		installed := time.Now()
		Reconfigure(values)
		Eventually(dispatching).Should(standingBack)
		between := noteRun(Submit(tenant.Job("between", KeepRunning)))
		// That is longer than from one probe to the next.
		Consistently(dispatching, 6*time.Second).Should(standingBack)
		Expect(Get(between.worker, between.job).GetLabels()).NotTo(HaveKey(api.MainWorkloadUIDLabel))
		Expect(RequestsSince(installed, Management)).NotTo(ContainElement(And(
			Satisfy(sandbox.Request.IsWrite), HaveField("Resource", BeElementOf("workloads", "jobs", "pods", "multikueueclusters")))))

		By("offering nothing that a worker which it cannot read may have started")
		Management.Kueue.Kill()
		Worker2.Link.Cut()
		Expect(WorkloadOf(unrecordedJob).Status.ClusterName).To(BeNil())
		letRecord()
		tenant.SetQuota(Worker1, "cpu=20,"+gpu+"=1")
		restartKueue(false)
		restarted := time.Now()
		// While it stood back, the dispatcher saw that worker's copies.
		crashDispatcher()
		Eventually(dispatching).Should(HaveField("Reason", api.SoleDispatcher))
		reportTime("From Kueue's restart to dispatching", restarted)
		ExpectSucceeded(Submit(tenant.Job("new")))
		Eventually(placementRecord(unrecordedJob)).Should(And(HaveField("Worker", Worker2.Name), HaveField("State", api.Unreachable)))
		ExpectGone(Worker1, WorkloadOf(unrecordedJob))

		By("taking the running copies as they are")
		Worker2.Link.Heal()
		for _, run := range []firstRun{running, between, unrecorded, pod} {
			workload := WorkloadOf(run.job)
			for _, object := range []client.Object{run.job, workload} {
				Eventually(Live(run.worker, object)).Should(WithTransform(client.Object.GetLabels, HaveKeyWithValue(api.MainWorkloadUIDLabel, string(workload.UID))),
					"the copy of %s", object.GetName())
			}
			ExpectRunning(run.job, run.worker)
		}
		expectGated(gated)

		By("leaving a running job alone whose kind is not enabled")
		ExpectEvent(mpiJob, "KindNotEnabled", "kubeflow.org/mpijob", mpi.worker.Name)
		ExpectCheck(mpiJob, kueue.CheckStateReady, "left alone")
		ExpectEvent(waitingMPI, "RejectedByDispatcher", "kubeflow.org/mpijob")

		tenant.SetQuota(Worker1, Plenty)
		ExpectSucceeded(waiting)
		ExpectGone(Worker2, WorkloadOf(waiting))
		finish(running.job, between.job, unrecordedJob, gated)

		By("bringing its result back once it is")
		Reconfigure("config: {integrations: {frameworks: [batch/job, pod, kubeflow.org/mpijob]}}")
		finish(mpiJob)
		expectUndisturbed(Default, running, between, unrecorded, pod, mpi)
	})

	It("takes the jobs back, and can still requeue them", func() {
		Reconfigure(values)
		tenant = NewTenant(On(Worker1, "cpu=20,"+gpu+"=2"), On(Worker2, "cpu=20,"+gpu+"=0"))
		waiting, gated := Submit(tenant.Job("waiting", Requests("cpu=50"))), Submit(tenant.Pod("pod", KeepRunning))
		start := func(name string, options ...JobOption) firstRun {
			return noteRun(Submit(tenant.Job(name, append(options, KeepRunning)...)))
		}
		running, pod := start("running"), noteRun(gated)
		byWorker, byManagement := start("byworker", Requests(gpu+"=1")), start("bymanagement", Requests(gpu+"=1"))
		ExpectWaiting(waiting, "Waiting for a worker")

		restartKueue(true)
		Eventually(dispatching).Should(standingBack)
		uninstall()
		// The API server takes a moment to drop the deleted webhooks.
		Eventually(func() error { return Management.Create(Ctx, tenant.Job("dry"), client.DryRunAll) }).Should(Succeed())
		fresh := Submit(tenant.Job("new", KeepRunning))
		Eventually(func() (kueue.AdmissionCheckState, error) {
			// It may not have connected yet, and then looks again only at a change.
			pointTo(fresh)
			return CheckOf(fresh)()
		}).WithPolling(time.Second).Should(HaveField("State", kueue.CheckStateReady))
		expectGated(gated)
		expectUndisturbed(Default, running, pod, byWorker, byManagement)

		By("moving evicted jobs, which needs the cluster name that we wrote to be cleared")
		tenant.SetQuota(Worker1, "cpu=20,"+gpu+"=0")
		tenant.SetQuota(Worker2, "cpu=100,"+gpu+"=2")
		Edit(Worker1, WorkloadOf(byWorker.job), func(w *kueue.Workload) { w.Spec.Active = new(false) })
		evictOnManagement(byManagement.job)
		expectSecondRun(byWorker, Worker2)
		expectSecondRun(byManagement, Worker2)

		By("pointing it to a job that has no offer, which it passed over before it had connected")
		pointTo(waiting)
		ExpectSucceeded(waiting)
		expectUndisturbed(Default, running, pod)
		finish(running.job, gated, byWorker.job, byManagement.job)
	})
})
