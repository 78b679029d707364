package integration

import (
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The kinds go through each phase together, as most of a phase is waiting. One that fails drops
// out, and the others go on.
var _ = Describe("Conformance", func() {
	BeforeEach(func() { useEveryKind() })

	It("takes every kind through dispatch, status, unknown fields, eviction, finish and deletion", func() {
		allowJAXJobCopies(Worker1)
		allowJAXJobCopies(Worker2)
		tenant := NewTenant(On(Worker1, "cpu=100"), On(Worker2, "cpu=0"), WithClusterQueues(func(c *sandbox.Cluster, queue *kueue.ClusterQueue) {
			// Otherwise the first victims would be admitted again while the preemptor waits for the last.
			if c == Worker1 {
				queue.Spec.QueueingStrategy = kueue.StrictFIFO
			}
		}))
		// No worker's Node has this label, so a Pod that it was injected into would never run.
		Edit(Management, tenant.Flavor(), func(f *kueue.ResourceFlavor) { f.Spec.NodeLabels = map[string]string{managementOnly: "true"} })
		var all kindTrials
		for _, row := range kindRows {
			all = append(all, &kindTrial{kindRow: row})
		}

		all.phase("dispatch", func(k *kindTrial) { k.submit(tenant) }, func(k *kindTrial) { k.expectStarted(Worker1) })
		all.phase("status", nil, func(k *kindTrial) { k.expectMirrored(Worker1) })
		all.where(func(k *kindTrial) bool { return !k.fixedSchema }).phase("unknown fields", nil, (*kindTrial).expectFutureFields)

		Create(Worker1, tenant.Job("local", Priority(Urgent), Requests("cpu=100"), KeepRunning))
		all.phase("eviction", nil, (*kindTrial).expectRequeued)
		tenant.SetQuota(Worker2, Plenty)
		all.phase("move", nil, func(k *kindTrial) {
			k.expectStarted(Worker2)
			k.expectMirrored(Worker2)
		})

		all.where(func(k *kindTrial) bool { return !k.endless }).phase("finish", (*kindTrial).end, (*kindTrial).expectSucceeded)
		all.phase("deletion", (*kindTrial).delete, func(k *kindTrial) { k.expectNothingOn(Worker2) })

		AddReportEntry("Phases passed", all.String())
		Expect(all.failures()).To(BeEmpty())
	})

	It("starts each kind by itself", Timed, func() {
		allowJAXJobCopies(Worker1)
		tenant := NewTenant(On(Worker1, Plenty))
		for _, row := range kindRows {
			k, began := &kindTrial{kindRow: row}, time.Now()
			k.submit(tenant)
			Eventually(InterceptGomegaFailure).WithArguments(func() { k.expectStarted(Worker1) }).WithPolling(50*time.Millisecond).Should(Succeed(), k.name)
			Took("start of "+k.name, time.Since(began), 10*time.Second)
		}
		// Until its Workload is deleted, Kueue waits for replacements of a group's deleted Pods.
		Delete(Management, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: tenant.Namespace, Name: "podgroup"}})
	})

	It("brings back that a worker's KubeRay finds a RayJob invalid, and frees its quota", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		job := tenant.RayJob("invalid")
		job.Spec.ActiveDeadlineSeconds = new(int32(-1))
		Submit(job)
		Eventually(Live(Management, job)).Should(HaveField("Status.Message", ContainSubstring("activeDeadlineSeconds")))
		Eventually(WorkloadCondition(job, kueue.WorkloadQuotaReserved)).Should(HaveField("Reason", kueue.WorkloadOnHold))
		Eventually(reservedCPU).WithArguments(Worker1, tenant).Should(BeZero())
	})

	It("tells the user that a worker's stock Kueue takes no copy of a JAXJob", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		job := Submit(jaxJobRow.build(tenant, "jax")[0])
		ExpectEvent(job, Worker1.Name, "vjaxjob.kb.io", "prebuilt-workload-name")
		ExpectNoCopy(job)
	})
})

// kindTrial is one kind on its way through the phases.
type kindTrial struct {
	kindRow
	// job is the first of the submitted objects.
	job     *unstructured.Unstructured
	objects []*unstructured.Unstructured
	// sent has the versions of the kind's objects on Worker1.
	sent func() []Version
	// workloadNames are known from the dispatch on.
	workloadNames []string

	passed  []string
	failure error
}

func (k *kindTrial) submit(t *Tenant) {
	for _, object := range k.build(t, k.name) {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		Expect(err).NotTo(HaveOccurred())
		kind, err := Management.GroupVersionKindFor(object)
		Expect(err).NotTo(HaveOccurred())
		untyped := &unstructured.Unstructured{Object: fields}
		untyped.SetGroupVersionKind(kind)
		if !k.fixedSchema {
			Expect(unstructured.SetNestedField(fields, "from the user", "spec", futureField)).To(Succeed())
			k.sent = History(Worker1, untyped)
		}
		Expect(Management.Create(Ctx, untyped, client.FieldValidation("Strict"))).To(Succeed())
		k.objects = append(k.objects, untyped)
	}
	k.job = k.objects[0]
	if k.custom {
		k.playWorkload(t)
	}
}

func (k *kindTrial) end() {
	if k.playedEnd != "" {
		k.playEnd(Worker2)
	} else {
		EndPods(Worker2, k.job, sandbox.PodSucceeded)
	}
}

func (k *kindTrial) delete() {
	for _, object := range k.objects {
		Delete(Management, object)
	}
}

type kindTrials []*kindTrial

func (all kindTrials) where(keep func(*kindTrial) bool) kindTrials {
	return slices.DeleteFunc(slices.Clone(all), func(k *kindTrial) bool { return !keep(k) })
}

// phase acts once for each kind that is still in, and then polls all until their expectations hold.
func (all kindTrials) phase(name string, act, expect func(*kindTrial)) {
	By(name)
	for _, k := range all {
		if k.failure == nil && act != nil {
			if err := InterceptGomegaFailure(func() { act(k) }); err != nil {
				k.failure = fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	waiting := all.where(func(k *kindTrial) bool { return k.failure == nil })
	// All kinds share the one wait.
	deadline := time.Now().Add(2 * Patience)
	for ticks := time.Tick(500 * time.Millisecond); len(waiting) > 0; <-ticks {
		waiting = waiting.where(func(k *kindTrial) bool {
			switch err := InterceptGomegaFailure(func() { expect(k) }); {
			case err == nil:
				k.passed = append(k.passed, name)
			case time.Now().Before(deadline):
				return true
			default:
				k.failure = fmt.Errorf("%s: %w", name, err)
				GinkgoWriter.Printf("%s failed in %v\n", k.name, k.failure)
			}
			return false
		})
	}
}

func (all kindTrials) failures() (lines []string) {
	for _, k := range all {
		if k.failure != nil {
			lines = append(lines, fmt.Sprintf("%s failed in %.300s", k.name, k.failure))
		}
	}
	return lines
}

func (all kindTrials) String() string {
	var table strings.Builder
	for _, k := range all {
		fmt.Fprintf(&table, "%-16s %s\n", k.name, strings.Join(k.passed, ", "))
	}
	return table.String()
}
