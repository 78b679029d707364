package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Worker is a MultiKueueCluster at a glance, under the same name and labels.
type Worker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Cordoned   bool               `json:"cordoned,omitempty"`
	Draining   bool               `json:"draining,omitempty"`
	// Running counts this management cluster's jobs there.
	Running int `json:"running"`

	// Error says why the remaining fields could not be read from the worker.
	Error string `json:"error,omitempty"`
	// ClusterID is the UID of its kube-system namespace, which is the same by whichever address it is reached.
	ClusterID string `json:"clusterID,omitempty"`
	// Waiting counts the Workloads, of any origin, that are pending in its ClusterQueues.
	Waiting int32 `json:"waiting"`
	// Kinds are those of the enabled kinds that it serves.
	Kinds []string `json:"kinds,omitempty"`
	Quota []Quota  `json:"quota,omitempty"`
}

// Quota is one resource, summed over a worker's flavors, ClusterQueues and Cohorts.
type Quota struct {
	Resource corev1.ResourceName `json:"resource"`
	Used     resource.Quantity   `json:"used"`
	Total    resource.Quantity   `json:"total"`
}

// WorkerList is in order of name.
type WorkerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Worker `json:"items"`
	// Jobs counts all jobs of the management cluster.
	Jobs map[State]int `json:"jobs,omitempty"`
}

// WorkerInspection is a worker's set-up, as the dispatcher's identity there finds it.
type WorkerInspection struct {
	metav1.TypeMeta `json:",inline"`

	KubernetesVersion string `json:"kubernetesVersion"`
	// MissingResources are the CRDs of enabled kinds that it lacks, as in "mpijobs.kubeflow.org/v2beta1".
	MissingResources []string `json:"missingResources,omitempty"`
	// MissingPermissions are as in "create jobs.batch".
	MissingPermissions []string `json:"missingPermissions,omitempty"`
	// Queues is unset when the identity may not list all that it holds.
	Queues *Queues `json:"queues,omitempty"`
}

// Queues is what jobs can be submitted to.
type Queues struct {
	Namespaces []string     `json:"namespaces"`
	Local      []LocalQueue `json:"local"`
}

// LocalQueue is one of a worker's.
type LocalQueue struct {
	Namespace    string `json:"namespace"`
	Name         string `json:"name"`
	ClusterQueue string `json:"clusterQueue"`
	// Inactive says why it admits nothing.
	Inactive string `json:"inactive,omitempty"`
}
