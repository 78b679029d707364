package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// shape is what a spec asks of a job of any kind. By default it is small, and runs for an hour.
type shape struct {
	name   string
	cpu    string
	ends   bool
	urgent bool
	on     *cluster
}

// kind returns a job's manifests.
type kind func(tenant, shape) string

// submit creates a job, and at the end of the spec sees that deleting it leaves no Pod anywhere.
func (t tenant) submit(k kind, s shape) {
	GinkgoHelper()
	if !awaitingCleanup[t.namespace] {
		awaitingCleanup[t.namespace] = true
		DeferCleanup(t.expectNothingLeft)
	}
	management.create("%s", k(t, s))
}

var awaitingCleanup = map[string]bool{}

func (t tenant) expectNothingLeft() {
	delete(awaitingCleanup, t.namespace)
	expectNoPods := func(c *cluster) {
		Eventually(func() int { return len(c.pods(t.namespace)) }).Should(BeZero(), "Pods on "+c.name)
	}
	for _, worker := range workers {
		expectNoPods(worker)
	}
	// Kueue holds the deleted Pods of an unfinished group for replacements, until its Workload goes.
	var workloads kueue.WorkloadList
	Expect(management.List(ctx, &workloads, client.InNamespace(t.namespace))).To(Succeed())
	for i := range workloads.Items {
		if wl := &workloads.Items[i]; wl.Annotations[podconstants.IsGroupWorkloadAnnotationKey] != "" {
			Expect(client.IgnoreNotFound(management.Delete(ctx, wl))).To(Succeed())
		}
	}
	expectNoPods(management)
	Eventually(t.tries).WithArguments("jobs").Should(BeEmpty())
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	Expect(err).NotTo(HaveOccurred())
	return data
}

func (s shape) meta(t tenant) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Namespace: t.namespace, Name: s.name, Labels: map[string]string{constants.QueueLabel: "queue"}, Annotations: map[string]string{}}
	if s.urgent {
		m.Labels[constants.WorkloadPriorityClassLabel] = run + "-urgent"
	}
	if s.on != nil {
		m.Annotations[api.RequiredClustersAnnotation] = s.on.name
	}
	return m
}

// template says twice what the Pod does: in its command, and for simulated nodes in annotations.
func (s shape) template(restart corev1.RestartPolicy) corev1.PodTemplateSpec {
	script, goal := "echo hello from $HOSTNAME; sleep 3600", sandbox.PodRunning
	if s.ends {
		script, goal = "echo hello from $HOSTNAME", sandbox.PodSucceeded
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": s.name}, Annotations: map[string]string{sandbox.PodAnnotation: goal}},
		Spec: corev1.PodSpec{RestartPolicy: restart, TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{
			Name: "main", Image: "busybox:1.37", Command: []string{"sh", "-c", script},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cmp.Or(s.cpu, "50m"))}},
		}}},
	}
}

func (s shape) once() []byte    { return encode(s.template(corev1.RestartPolicyNever)) }
func (s shape) serving() []byte { return encode(shape{name: s.name, cpu: s.cpu}.template("")) }

func (s shape) object(t tenant, apiVersion, kind, spec string, args ...any) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: %s, spec: %s}", apiVersion, kind, encode(s.meta(t)), fmt.Sprintf(spec, args...))
}

func job(t tenant, s shape) string { return s.object(t, "batch/v1", "Job", "{template: %s}", s.once()) }

func jobSet(t tenant, s shape) string {
	return s.object(t, "jobset.x-k8s.io/v1alpha2", "JobSet", "{replicatedJobs: [{name: part, replicas: 2, template: {spec: {parallelism: 1, completions: 1, template: %s}}}]}", s.once())
}

func mpiJob(t tenant, s shape) string {
	return s.object(t, "kubeflow.org/v2beta1", "MPIJob", "{mpiReplicaSpecs: {Launcher: {replicas: 1, template: %s}, Worker: {replicas: 2, template: %s}}}", s.once(), s.serving())
}

func rayJob(t tenant, s shape) string {
	const head = `{spec: {containers: [{name: head, image: "rayproject/ray:2.52.0", resources: {requests: {cpu: 500m, memory: 2Gi}}}]}}`
	return s.object(t, "ray.io/v1", "RayJob", `{entrypoint: "echo hello", shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: {rayStartParams: {}, template: %s}}}`, head)
}

func pod(t tenant, s shape) string { return s.pod(s.meta(t)) }

// podGroup has two Pods, each of the shape's size.
func podGroup(t tenant, s shape) string {
	var pods [2]string
	for i := range pods {
		m := s.meta(t)
		m.Name += "-" + strconv.Itoa(i)
		m.Labels[podconstants.GroupNameLabel], m.Annotations[podconstants.GroupTotalCountAnnotation] = s.name, "2"
		pods[i] = s.pod(m)
	}
	return pods[0] + "\n---\n" + pods[1]
}

func (s shape) pod(m metav1.ObjectMeta) string {
	template := s.template(corev1.RestartPolicyNever)
	maps.Copy(m.Annotations, template.Annotations)
	return string(encode(corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: m, Spec: template.Spec}))
}

func deployment(t tenant, s shape) string {
	return s.object(t, "apps/v1", "Deployment", "{replicas: 2, selector: {matchLabels: {app: %s}}, template: %s}", s.name, s.serving())
}

func statefulSet(t tenant, s shape) string {
	return s.object(t, "apps/v1", "StatefulSet", "{replicas: 2, selector: {matchLabels: {app: %s}}, template: %s}", s.name, s.serving())
}
