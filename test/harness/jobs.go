package harness

import (
	mpi "github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	. "github.com/onsi/ginkgo/v2"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// JobLabel holds the job's name on each Pod made from a Shape, by which PodsOf finds them.
const JobLabel = "sandbox.multikueue.dev/job"

// Shape is what jobs of all kinds share. A builder for one more kind starts from Tenant.Shape.
type Shape struct {
	Meta     metav1.ObjectMeta
	Template corev1.PodTemplateSpec
	// Pods counts the workers, beside a launcher or a head.
	Pods int32
}

// JobOption changes a Shape.
type JobOption func(*Shape)

// Shape describes a job in Queue with one Pod, which asks for one CPU and succeeds after a moment.
func (t *Tenant) Shape(name string, options ...JobOption) Shape {
	s := Shape{
		Meta: metav1.ObjectMeta{Namespace: t.Namespace, Name: name, Labels: map[string]string{kueueconstants.QueueLabel: Queue}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{JobLabel: name}},
			Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "example.invalid/job:1"}}},
		},
		Pods: 1,
	}
	for _, option := range append([]JobOption{Requests("cpu=1")}, options...) {
		option(&s)
	}
	return s
}

// Options that steer a job's Pods.
var (
	// KeepRunning holds them until LetSucceed or LetFail.
	KeepRunning = PodsAnnotated(sandbox.PodAnnotation, sandbox.PodRunning)
	// Failing makes them fail after a moment.
	Failing = PodsAnnotated(sandbox.PodAnnotation, sandbox.PodFailed)
	// NeverReady keeps them Pending.
	NeverReady = PodsAnnotated(sandbox.PodAnnotation, sandbox.PodPending)
	// Lingering keeps them running after their deletion, until LetTerminate.
	Lingering = PodsAnnotated(sandbox.LingerAnnotation, "true")
)

// Requests sets what each Pod asks for, such as "cpu=2,nvidia.com/gpu=1".
func Requests(list string) JobOption {
	return func(s *Shape) {
		s.Template.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: resources(list), Limits: resources(list)}
	}
}

// Pods sets the number of Pods that run in parallel.
func Pods(count int32) JobOption { return func(s *Shape) { s.Pods = count } }

// Priority names a WorkloadPriorityClass: Low, High or Urgent.
func Priority(class string) JobOption {
	return Labelled(kueueconstants.WorkloadPriorityClassLabel, class)
}

// InQueue names another LocalQueue than Queue.
func InQueue(name string) JobOption { return Labelled(kueueconstants.QueueLabel, name) }

// Unqueued takes the queue's name off the job, so that Kueue leaves it alone.
func Unqueued(s *Shape) { delete(s.Meta.Labels, kueueconstants.QueueLabel) }

// Labelled labels the job.
func Labelled(key, value string) JobOption { return func(s *Shape) { s.Meta.Labels[key] = value } }

// Annotated annotates the job.
func Annotated(key, value string) JobOption {
	return func(s *Shape) { metav1.SetMetaDataAnnotation(&s.Meta, key, value) }
}

// PodsAnnotated annotates the job's Pods.
func PodsAnnotated(key, value string) JobOption {
	return func(s *Shape) { metav1.SetMetaDataAnnotation(&s.Template.ObjectMeta, key, value) }
}

// Submit creates a job on the management cluster.
func Submit[T client.Object](job T) T {
	GinkgoHelper()
	return Create(Management, job)
}

// Job builds a batch Job that fails with its first failed Pod. A Pod that an eviction stops does not count.
func (t *Tenant) Job(name string, options ...JobOption) *batchv1.Job {
	s := t.Shape(name, options...)
	return &batchv1.Job{ObjectMeta: s.Meta, Spec: batchv1.JobSpec{
		Parallelism: &s.Pods, Completions: &s.Pods, BackoffLimit: new(int32(0)), Template: s.Template,
	}}
}

// MPIJob builds a launcher and its workers. The job ends as its launcher does.
func (t *Tenant) MPIJob(name string, options ...JobOption) *mpi.MPIJob {
	s := t.Shape(name, options...)
	return &mpi.MPIJob{ObjectMeta: s.Meta, Spec: mpi.MPIJobSpec{
		RunPolicy: mpi.RunPolicy{BackoffLimit: new(int32(0))},
		MPIReplicaSpecs: map[mpi.MPIReplicaType]*mpi.ReplicaSpec{
			mpi.MPIReplicaTypeLauncher: {Replicas: new(int32(1)), RestartPolicy: mpi.RestartPolicyNever, Template: s.Template},
			mpi.MPIReplicaTypeWorker:   {Replicas: &s.Pods, Template: s.servingTemplate()},
		},
	}}
}

// RayJob builds a Ray cluster with a submitter. The job ends as its submitter does.
func (t *Tenant) RayJob(name string, options ...JobOption) *ray.RayJob {
	s := t.Shape(name, options...)
	return &ray.RayJob{ObjectMeta: s.Meta, Spec: ray.RayJobSpec{
		Entrypoint: "python train.py", ShutdownAfterJobFinishes: true, RayClusterSpec: new(s.RayClusterSpec()),
		SubmitterPodTemplate: &s.Template, SubmitterConfig: &ray.SubmitterConfig{BackoffLimit: new(int32(0))},
	}}
}

// RayCluster builds a head and one group of workers.
func (t *Tenant) RayCluster(name string, options ...JobOption) *ray.RayCluster {
	s := t.Shape(name, options...)
	return &ray.RayCluster{ObjectMeta: s.Meta, Spec: s.RayClusterSpec()}
}

// RayClusterSpec is the Ray cluster of this shape.
func (s Shape) RayClusterSpec() ray.RayClusterSpec {
	return ray.RayClusterSpec{
		HeadGroupSpec: ray.HeadGroupSpec{RayStartParams: map[string]string{}, Template: s.servingTemplate()},
		WorkerGroupSpecs: []ray.WorkerGroupSpec{{
			GroupName: "workers", Replicas: &s.Pods, MinReplicas: &s.Pods, MaxReplicas: &s.Pods,
			RayStartParams: map[string]string{}, Template: s.servingTemplate(),
		}},
	}
}

// servingTemplate is for Pods that serve their job until it ends, and so neither succeed nor fail.
func (s Shape) servingTemplate() corev1.PodTemplateSpec {
	template := s.Template.DeepCopy()
	template.Spec.RestartPolicy = ""
	if template.Annotations[sandbox.PodAnnotation] != sandbox.PodPending {
		delete(template.Annotations, sandbox.PodAnnotation)
	}
	return *template
}
