package harness

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// LiveWorkload returns a function, for Eventually, that reads the newest management Workload of a
// job. The job may also be the Workload itself.
func LiveWorkload(job client.Object) func() (*kueue.Workload, error) {
	if workload, ok := job.(*kueue.Workload); ok {
		return Live(Management, workload)
	}
	return func() (*kueue.Workload, error) {
		var list kueue.WorkloadList
		if err := Management.List(Ctx, &list, client.InNamespace(job.GetNamespace())); err != nil {
			return &kueue.Workload{}, err
		}
		var newest *kueue.Workload
		for i := range list.Items {
			w := &list.Items[i]
			owned := w.Labels[kueueconstants.JobUIDLabel] == string(job.GetUID()) ||
				slices.ContainsFunc(w.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == job.GetUID() })
			if owned && (newest == nil || newest.CreationTimestamp.Before(&w.CreationTimestamp)) {
				newest = w
			}
		}
		if newest == nil {
			return &kueue.Workload{}, fmt.Errorf("%s has no Workload", job.GetName())
		}
		return newest, nil
	}
}

// WorkloadOf waits for a job's management Workload.
func WorkloadOf(job client.Object) (workload *kueue.Workload) {
	GinkgoHelper()
	Eventually(func() (err error) {
		workload, err = LiveWorkload(job)()
		return err
	}).Should(Succeed())
	return workload
}

// WorkloadCondition returns a function, for Eventually, that reads a condition of a job's
// Workload. An absent condition reads as the zero value.
func WorkloadCondition(job client.Object, conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		workload, err := LiveWorkload(job)()
		return ptr.Deref(meta.FindStatusCondition(workload.Status.Conditions, conditionType), metav1.Condition{}), err
	}
}

// CheckOf returns a function, for Eventually, that reads the state of a job's first admission check.
func CheckOf(job client.Object) func() (kueue.AdmissionCheckState, error) {
	return func() (kueue.AdmissionCheckState, error) {
		workload, err := LiveWorkload(job)()
		return append(workload.Status.AdmissionChecks, kueue.AdmissionCheckState{})[0], err
	}
}

// ExpectCheck waits until a job's check is in a state, with a message that holds each of the phrases.
func ExpectCheck(job client.Object, state kueue.CheckState, phrases ...string) {
	GinkgoHelper()
	Eventually(CheckOf(job)).Should(And(HaveField("State", state), HaveField("Message", Says(phrases...))), "the check of %s", job.GetName())
}

// ExpectWaiting waits until a job has quota on the management cluster and no worker, with a
// message that holds each of the phrases.
func ExpectWaiting(job client.Object, phrases ...string) {
	GinkgoHelper()
	Eventually(WorkloadCondition(job, kueue.WorkloadQuotaReserved)).Should(HaveField("Status", metav1.ConditionTrue))
	ExpectCheck(job, kueue.CheckStatePending, phrases...)
	Expect(WorkloadOf(job).Status.ClusterName).To(BeNil())
}

// Says matches a text that holds each of the phrases.
func Says(phrases ...string) OmegaMatcher {
	var all []OmegaMatcher
	for _, phrase := range phrases {
		all = append(all, ContainSubstring(phrase))
	}
	return And(all...)
}

// ExpectAdmitted waits until a job is admitted on a worker, one of the given ones if there are
// any, and returns that worker.
func ExpectAdmitted(job client.Object, on ...*sandbox.Cluster) (worker *sandbox.Cluster) {
	GinkgoHelper()
	Eventually(func(g Gomega) { worker = admittedOn(g, job, on) }).Should(Succeed())
	return worker
}

// ExpectRunning is ExpectAdmitted, and also waits for a Pod of the job to run there.
func ExpectRunning(job client.Object, on ...*sandbox.Cluster) (worker *sandbox.Cluster) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		worker = admittedOn(g, job, on)
		live := slices.DeleteFunc(RunningPodsOf(worker, job), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		g.Expect(live).NotTo(BeEmpty(), "%s should have a running Pod on %s", job.GetName(), worker)
	}).Should(Succeed())
	return worker
}

func admittedOn(g Gomega, job client.Object, candidates []*sandbox.Cluster) *sandbox.Cluster {
	if len(candidates) == 0 {
		candidates = Fleet.Workers
	}
	workload, err := LiveWorkload(job)()
	g.Expect(err).NotTo(HaveOccurred())
	name := ptr.Deref(workload.Status.ClusterName, "")
	i := slices.IndexFunc(candidates, func(c *sandbox.Cluster) bool { return c.Name == name })
	g.Expect(i >= 0 && meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadAdmitted)).To(BeTrue(),
		"%s should be admitted on one of %v; its status is %s", job.GetName(), candidates, compact(workload.Status))
	return candidates[i]
}

// ExpectSucceeded waits until Kueue has read success from the management job's status.
func ExpectSucceeded(job client.Object) {
	GinkgoHelper()
	expectFinished(job, kueue.WorkloadFinishedReasonSucceeded)
}

// ExpectFailed waits until Kueue has read failure from the management job's status.
func ExpectFailed(job client.Object) {
	GinkgoHelper()
	expectFinished(job, kueue.WorkloadFinishedReasonFailed)
}

func expectFinished(job client.Object, reason string) {
	GinkgoHelper()
	finished := WorkloadCondition(job, kueue.WorkloadFinished)
	Eventually(finished).Should(HaveField("Status", metav1.ConditionTrue), "%s should finish", job.GetName())
	Expect(finished()).To(HaveField("Reason", reason))
}

// ExpectNoCopy waits until the workers, or all of them, have neither the job nor a Pod of it.
func ExpectNoCopy(job client.Object, workers ...*sandbox.Cluster) {
	GinkgoHelper()
	if len(workers) == 0 {
		workers = Fleet.Workers
	}
	for _, worker := range workers {
		ExpectGone(worker, job)
		Eventually(PodsOf).WithArguments(worker, job).Should(BeEmpty(), "Pods of %s on %s", job.GetName(), worker)
	}
}

// EventsOf lists "Reason: message" for each Event on an object of the management cluster.
func EventsOf(object client.Object) (lines []string) {
	GinkgoHelper()
	var events corev1.EventList
	Expect(Management.List(Ctx, &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})).To(Succeed())
	for i := range events.Items {
		lines = append(lines, events.Items[i].Reason+": "+events.Items[i].Message)
	}
	return lines
}

// ExpectEvent waits for an Event on the object that holds each of the phrases.
func ExpectEvent(object client.Object, phrases ...string) {
	GinkgoHelper()
	Eventually(EventsOf).WithArguments(object).Should(ContainElement(Says(phrases...)))
}

// RequestsSince lists what the dispatcher has asked of the clusters, watches and health probes aside.
func RequestsSince(since time.Time, clusters ...*sandbox.Cluster) (all []sandbox.Request) {
	GinkgoHelper()
	for _, cluster := range clusters {
		requests, err := cluster.Requests(sandbox.DispatcherUser, since)
		Expect(err).NotTo(HaveOccurred())
		all = append(all, slices.DeleteFunc(requests, func(r sandbox.Request) bool { return r.IsWatch() || r.IsProbe() })...)
	}
	return all
}
