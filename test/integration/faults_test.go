package integration

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// This file has what the specs on faults share: ways to cause one, and to see that a job was spared.

var neverMoving = Annotated(api.MoveAnnotation, api.MoveNever)

// firstTrying sends a job to a worker without binding it there.
func firstTrying(worker *sandbox.Cluster) JobOption {
	return Annotated(api.PreferredClustersAnnotation, worker.Name)
}

func placementRecord(job client.Object) func() (api.Placement, error) {
	return func() (api.Placement, error) {
		workload, err := LiveWorkload(job)()
		return api.PlacementOf(workload), err
	}
}

// firstRun is a job as it was seen running, before a fault.
type firstRun struct {
	job, copy client.Object
	worker    *sandbox.Cluster
}

func noteRun(job client.Object, on ...*sandbox.Cluster) firstRun {
	GinkgoHelper()
	worker := ExpectRunning(job, on...)
	return firstRun{job: job, worker: worker, copy: Get(worker, job)}
}

// expectUndisturbed asserts that the jobs still have their copies, and were never evicted.
func expectUndisturbed(g Gomega, runs ...firstRun) {
	GinkgoHelper()
	for _, run := range runs {
		current, err := Live(run.worker, run.job)()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(current.GetUID()).To(Equal(run.copy.GetUID()), "the copy of %s", run.job.GetName())
		g.Expect(current.GetDeletionTimestamp()).To(BeNil(), "the copy of %s", run.job.GetName())
		g.Expect(meta.FindStatusCondition(WorkloadOf(run.job).Status.Conditions, kueue.WorkloadEvicted)).To(BeNil(), "%s was evicted", run.job.GetName())
	}
}

// expectSecondRun waits until the job runs as a new copy.
func expectSecondRun(run firstRun, on *sandbox.Cluster) {
	GinkgoHelper()
	Eventually(Live(on, run.job)).Should(WithTransform(client.Object.GetUID, Not(Equal(run.copy.GetUID()))), "a new copy of %s on %s", run.job.GetName(), on)
	ExpectRunning(run.job, on)
}

// evictOnManagement has the management cluster take a job's quota away, and queue the job again.
func evictOnManagement(job client.Object) {
	GinkgoHelper()
	Edit(Management, WorkloadOf(job), func(w *kueue.Workload) { w.Spec.Active = new(false) })
	Eventually(WorkloadCondition(job, kueue.WorkloadQuotaReserved)).Should(HaveField("Status", metav1.ConditionFalse), "the quota of %s should be freed", job.GetName())
	Edit(Management, WorkloadOf(job), func(w *kueue.Workload) { w.Spec.Active = new(true) })
}

func crashDispatcher() {
	GinkgoHelper()
	Dispatcher.Kill()
	Expect(Dispatcher.Start(Ctx)).To(Succeed())
}

// jobRequests lists the dispatcher's requests of one verb for a tenant's batch Jobs.
func jobRequests(tenant *Tenant, verb string, since time.Time, workers ...*sandbox.Cluster) []sandbox.Request {
	GinkgoHelper()
	return slices.DeleteFunc(RequestsSince(since, workers...), func(r sandbox.Request) bool {
		return r.Verb != verb || r.Resource != "jobs" || r.Namespace != tenant.Namespace
	})
}

func reportTime(what string, since time.Time) {
	AddReportEntry(what, time.Since(since).Round(10*time.Millisecond))
}

// applyForSpec creates objects that go when the spec ends, or earlier by the returned function.
func applyForSpec(cluster *sandbox.Cluster, manifests string, args ...any) (remove func()) {
	GinkgoHelper()
	objects, err := sandbox.Decode(fmt.Appendf(nil, manifests, args...))
	Expect(err).NotTo(HaveOccurred())
	remove = func() {
		for _, object := range objects {
			Delete(cluster, object)
		}
	}
	DeferCleanup(remove)
	Expect(cluster.ApplyObjects(Ctx, objects...)).To(Succeed())
	return remove
}

// The policy also denies a ConfigMap of its own name, by which to tell that it is in force.
const denyingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%[3]s]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps], resourceNames: [%[1]s]}
  validations:
  - {expression: "request.name != '%[1]s' && !(%[4]s)", message: not on this cluster}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`

// denyByPolicy makes a cluster refuse a tenant's writes to a resource while a CEL condition holds.
func denyByPolicy(cluster *sandbox.Cluster, tenant *Tenant, resource, condition string) (lift func()) {
	GinkgoHelper()
	name := "deny-" + rand.String(5)
	lift = applyForSpec(cluster, denyingPolicy, name, tenant.Namespace, resource, condition)
	Eventually(func() error {
		return cluster.Create(Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: name}}, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("not on this cluster")))
	return lift
}
