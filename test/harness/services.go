package harness

import (
	"fmt"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"
	"sigs.k8s.io/yaml"
)

// Pod builds a plain Pod, which runs until it is told otherwise.
func (t *Tenant) Pod(name string, options ...JobOption) *corev1.Pod {
	s := t.Shape(name, options...)
	s.Meta.Labels, s.Meta.Annotations = labels.Merge(s.Meta.Labels, s.Template.Labels), labels.Merge(s.Meta.Annotations, s.Template.Annotations)
	return &corev1.Pod{ObjectMeta: s.Meta, Spec: s.Template.Spec}
}

// PodGroup builds the Pods of a group. The first has the group's name, and stands for it as a job.
func (t *Tenant) PodGroup(name string, options ...JobOption) []*corev1.Pod {
	pods := make([]*corev1.Pod, t.Shape(name, options...).Pods)
	for i := range pods {
		pods[i] = t.Pod(name, options...)
		pods[i].Labels[podconstants.GroupNameLabel] = name
		pods[i].Annotations[podconstants.GroupTotalCountAnnotation] = strconv.Itoa(len(pods))
		if i > 0 {
			pods[i].Name += "-" + strconv.Itoa(i)
		}
	}
	return pods
}

// Deployment builds a Deployment with a replica for each of the shape's Pods.
func (t *Tenant) Deployment(name string, options ...JobOption) *appsv1.Deployment {
	s := t.Shape(name, options...)
	return &appsv1.Deployment{ObjectMeta: s.Meta, Spec: appsv1.DeploymentSpec{Replicas: &s.Pods, Selector: s.selector(), Template: s.servingTemplate()}}
}

// StatefulSet builds a StatefulSet with a replica for each of the shape's Pods.
func (t *Tenant) StatefulSet(name string, options ...JobOption) *appsv1.StatefulSet {
	s := t.Shape(name, options...)
	return &appsv1.StatefulSet{ObjectMeta: s.Meta, Spec: appsv1.StatefulSetSpec{Replicas: &s.Pods, Selector: s.selector(), Template: s.servingTemplate()}}
}

// LeaderWorkerSet builds as many groups as the shape has Pods, each of a leader and one worker.
func (t *Tenant) LeaderWorkerSet(name string, options ...JobOption) *unstructured.Unstructured {
	s := t.Shape(name, options...)
	return s.Object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
		`{replicas: %s, startupPolicy: LeaderCreated, rolloutStrategy: {type: RollingUpdate}, leaderWorkerTemplate: {size: 2, workerTemplate: %s}}`, s.Pods, s.servingTemplate())
}

// RayService builds a Ray cluster that serves the application "first".
func (t *Tenant) RayService(name string, options ...JobOption) *ray.RayService {
	s := t.Shape(name, options...)
	cluster := s.RayClusterSpec()
	cluster.HeadGroupSpec.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "dashboard", ContainerPort: 8265}, {Name: "serve", ContainerPort: 8000}}
	return &ray.RayService{ObjectMeta: s.Meta, Spec: ray.RayServiceSpec{ServeConfigV2: "applications: [{name: first}]", RayClusterSpec: cluster}}
}

// Object builds a job of a kind that has no Go type here. Its spec is YAML, with a %s for each value.
func (s Shape) Object(apiVersion, kind, spec string, values ...any) *unstructured.Unstructured {
	GinkgoHelper()
	encoded := []any{apiVersion, kind}
	for _, value := range append([]any{s.Meta}, values...) {
		raw, err := json.Marshal(value)
		Expect(err).NotTo(HaveOccurred())
		encoded = append(encoded, raw)
	}
	object := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: %s, spec: "+spec+"}", encoded...), object)).To(Succeed())
	return object
}

func (s Shape) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{JobLabel: s.Meta.Name}}
}
