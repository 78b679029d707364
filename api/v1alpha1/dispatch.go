package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Dispatch is where one job stands. Its name is its Job's DispatchName.
type Dispatch struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Job   Job    `json:"job"`
	Queue string `json:"queue,omitempty"`
	State State  `json:"state"`
	// Cluster is the worker on which the job runs or has ended.
	Cluster string `json:"cluster,omitempty"`
	// Message says why the job is in its state. A list abridges it.
	Message string `json:"message,omitempty"`

	// The remaining fields are left out of a list.

	// Workloads start with the one that State is read from.
	Workloads  []string       `json:"workloads,omitempty"`
	Reasons    []WorkerReason `json:"reasons,omitempty"`
	Preemption *Preemption    `json:"preemption,omitempty"`
	Timeline   []Step         `json:"timeline,omitempty"`
}

// DispatchList is in order of namespace and name.
type DispatchList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Dispatch `json:"items"`
}

// PodGroup is the Kind, without a group, of the Pods that share one Workload.
const PodGroup = "PodGroup"

// Job names a job within its namespace.
type Job struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	Name  string `json:"name"`
}

// DispatchName is as in "Job.batch:train". Kinds and names may both have dots, and neither has a colon.
func (j Job) DispatchName() string {
	return schema.GroupKind{Group: j.Group, Kind: j.Kind}.String() + ":" + j.Name
}

// String is the job as users type it.
func (j Job) String() string { return strings.ToLower(j.Kind) + "/" + j.Name }

// State is a job's state in one word.
type State string

// The states.
const (
	// Queued is without quota on the management cluster.
	Queued State = "Queued"
	// Waiting has that quota, and waits for a worker or for another admission check.
	Waiting State = "Waiting"
	// Starting is admitted, with Pods that have not all been ready yet.
	Starting State = "Starting"
	Running  State = "Running"
	// Unreachable may still run on a worker that does not answer.
	Unreachable State = "Unreachable"
	// Stopping is evicted, and not yet gone from where it ran.
	Stopping State = "Stopping"
	// Deactivated is not queued until its Workload is made active again.
	Deactivated State = "Deactivated"
	Succeeded   State = "Succeeded"
	Failed      State = "Failed"
)

// WorkerReason is why some workers do not take a job.
type WorkerReason struct {
	// Workers are as in "a, b, c and 2 more".
	Workers string `json:"workers"`
	Reason  string `json:"reason"`
}

// Preemption is the last time that a job had to make room.
type Preemption struct {
	Time    metav1.Time `json:"time"`
	Message string      `json:"message"`
	// By is unset if the preemptor is gone, is not of this cluster, or is not the caller's to read.
	By *Preemptor `json:"by,omitempty"`
}

// Preemptor is a job that took another's room.
type Preemptor struct {
	Namespace string `json:"namespace"`
	Job       Job    `json:"job"`
}

// Step is one thing that happened to a job.
type Step struct {
	Time    metav1.Time `json:"time"`
	What    string      `json:"what"`
	Message string      `json:"message,omitempty"`
}

// PodList is a job's Pods on its worker, in order of name.
type PodList struct {
	metav1.TypeMeta `json:",inline"`

	Cluster string `json:"cluster"`
	Items   []Pod  `json:"items"`
}

// Pod leaves out the spec, into which a worker's webhooks may have put what is not the user's to see.
type Pod struct {
	Name    string      `json:"name"`
	UID     types.UID   `json:"uid"`
	Created metav1.Time `json:"created"`
	Node    string      `json:"node,omitempty"`
	Phase   string      `json:"phase"`
	// Status is the phase, or what tells more, such as ImagePullBackOff.
	Status   string `json:"status"`
	Ready    int    `json:"ready"`
	Restarts int32  `json:"restarts"`
	// Leads marks the Pod that prints for the others, such as an MPIJob's launcher.
	Leads bool `json:"leads,omitempty"`
	// Containers start with the default one, and leave out init containers.
	Containers []string `json:"containers"`
}

// EventList is what a worker has recorded of a job's copy and its Pods, oldest first.
type EventList struct {
	metav1.TypeMeta `json:",inline"`

	Cluster string  `json:"cluster"`
	Items   []Event `json:"items"`
}

// Event is one Event, at its last occurrence.
type Event struct {
	Time    metav1.Time `json:"time"`
	Type    string      `json:"type"`
	Reason  string      `json:"reason"`
	Object  string      `json:"object"`
	Message string      `json:"message"`
}
