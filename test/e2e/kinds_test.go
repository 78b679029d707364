package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

type listedPod struct {
	Cluster string `json:"cluster"`
	v1alpha1.Pod
}

func (t tenant) pods(job string) ([]listedPod, error) {
	var list struct{ Items []listedPod }
	out, err := t.tries("pods", job, "-o", "json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &list)
	}
	return list.Items, err
}

// expectLogs compares what alice is shown with what the workers have.
func expectLogs(job string, count int) {
	GinkgoHelper()
	var want strings.Builder
	Eventually(func(g Gomega) {
		listed, err := alice.pods(job)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(listed).To(HaveLen(count))
		var held, shown []string
		for _, worker := range workers {
			for _, pod := range worker.pods(alice.namespace) {
				held = append(held, worker.name+"/"+pod.Name)
			}
		}
		want.Reset()
		for _, pod := range listed {
			shown = append(shown, pod.Cluster+"/"+pod.Name)
			log, err := workerNamed(pod.Cluster).clientset.CoreV1().Pods(alice.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(log).NotTo(BeEmpty())
			for line := range strings.Lines(string(log)) {
				fmt.Fprintf(&want, "[pod/%s/%s] %s", pod.Name, pod.Containers[0], line)
			}
		}
		g.Expect(shown).To(ConsistOf(held))
	}).Should(Succeed())
	Expect(alice.runs("logs", job, "--all-pods")).To(Equal(want.String()))

	for _, pod := range management.pods(alice.namespace) {
		Expect(pod.Spec.NodeName).To(BeEmpty(), "a Pod runs on the management cluster")
	}
}

var _ = DescribeTable("A job runs on a worker, and its result and logs come back",
	func(k kind, job string, podsKept int) {
		alice.submit(k, shape{name: "work", ends: true})
		worker := alice.awaits(job, v1alpha1.Succeeded)
		Expect(worker).NotTo(BeNil())
		Expect(alice.runs("jobs")).To(MatchRegexp(row(job, worker.name, "Succeeded")))
		expectLogs(job, podsKept)
	},
	Entry("Job", Label("Job"), kind(job), "job/work", 1),
	Entry("JobSet", Label("JobSet"), kind(jobSet), "jobset/work", 2),
	Entry("MPIJob, whose workers go at the end", Label("MPIJob"), kind(mpiJob), "mpijob/work", 1),
	Entry("RayJob, whose Ray cluster goes at the end", Label("RayJob"), kind(rayJob), "rayjob/work", 1),
	Entry("Pod", Label("Pod"), kind(pod), "pod/work", 1),
	Entry("Pod group", Label("Pod"), kind(podGroup), "podgroup/work", 2),
)

var _ = DescribeTable("A job that keeps running shows its Pods and logs",
	func(k kind, job string, pods int) {
		alice.submit(k, shape{name: "serve"})
		Expect(alice.awaits(job, v1alpha1.Running)).NotTo(BeNil())
		expectLogs(job, pods)
	},
	Entry("MPIJob", Label("MPIJob"), kind(mpiJob), "mpijobs.kubeflow.org/serve", 3),
	Entry("Deployment", Label("Deployment"), kind(deployment), "deploy/serve", 2),
	Entry("StatefulSet", Label("StatefulSet"), kind(statefulSet), "sts/serve", 2),
)
