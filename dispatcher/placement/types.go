package placement

import (
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Options configure a Planner.
type Options struct {
	// DispatcherName is multiKueue.dispatcherName, which selects the mode.
	DispatcherName string
	// StepSize is how many workers a round of the incremental mode adds.
	StepSize int
	// RejectAfter is how long a job that no worker could ever admit waits. Zero is for ever.
	RejectAfter time.Duration
	// Origin tells our offers from the other Workloads on a worker.
	Origin string
}

// Policy chooses among workers that have equal room.
type Policy string

// The policies of a MultiKueueConfig.
const (
	Spread  Policy = "spread"
	Pack    Policy = "pack"
	Ordered Policy = "ordered"
)

// Pool is the workers that one AdmissionCheck may use.
type Pool struct {
	// Name is the AdmissionCheck's.
	Name string
	// Workers are in the order of the MultiKueueConfig. Some may not exist.
	Workers       []string
	Policy        Policy
	OverflowAfter time.Duration
}

// Worker is what is known of one worker, apart from its Workloads. Its objects are shared and read-only.
type Worker struct {
	Name      string
	Labels    map[string]string
	Reachable bool
	Cordoned  bool
	// Unserved holds, by framework name, why the worker cannot take that kind.
	Unserved map[string]string
	// Namespaces holds each namespace's labels. It is nil when the worker does not let us read them.
	Namespaces map[string]map[string]string
	// Queues is nil when the worker does not let us read them. Its room is then unknown.
	Queues *Queues
}

// Queues is a worker's Kueue set-up. Usage is not read from their status, which lags: it is
// summed from the worker's Workloads.
type Queues struct {
	LocalQueues   []*kueue.LocalQueue
	ClusterQueues []*kueue.ClusterQueue
	Cohorts       []*kueue.Cohort
	Flavors       []*kueue.ResourceFlavor
}

// Request asks for a worker for one job.
type Request struct {
	ID   string
	Pool string
	// Framework is the job's kind, as in Worker.Unserved.
	Framework string
	// Workloads are the management Workloads that have to share the worker. They are in one
	// namespace and queue, and are shared and read-only. An offer is a copy under the same name.
	Workloads []*kueue.Workload
	// Annotations are the job's.
	Annotations map[string]string
	// Pinned, if set, is the only worker that the job may run on.
	Pinned string
	// Siblings names the jobs that PodPlacementAnnotation relates, such as one Deployment's Pods.
	Siblings string
	// Refusals holds, by worker, why it turned the job down a short while ago.
	Refusals map[string]string
}

// Nomination is the answer to a Request. The zero value means "not planned yet", and leaves offers as they are.
type Nomination struct {
	Planned bool
	// Workers should hold an offer, and no other worker should. At most 20.
	Workers []string
	// Waiting is empty when the job is expected to be admitted at once. Otherwise it is one of a
	// few fixed reasons, fit for a metric's label, and Planner.Explain has the details.
	Waiting Reason
	// Reject is set when Options.RejectAfter has passed.
	Reject bool
	// External is set when Workers are another controller's nominations, which must not be rewritten.
	External bool
}

// Reason says in one word why a job waits.
type Reason string

// The reasons why a job waits.
const (
	// ReasonNoRoom means that a worker could admit the job, but none can now.
	ReasonNoRoom Reason = "NoRoom"
	// ReasonPreempting means that a worker is evicting other work for the job.
	ReasonPreempting Reason = "Preempting"
	// ReasonWorkerChecks means that a worker has reserved quota and runs its own admission checks.
	ReasonWorkerChecks Reason = "WorkerChecks"
	// ReasonNoWorker means that the workers that might admit the job are out of service for now.
	ReasonNoWorker Reason = "NoWorker"
	// ReasonUnplaceable means that no worker could ever admit the job, as they are set up.
	ReasonUnplaceable Reason = "Unplaceable"
	// ReasonExternal means that an external dispatcher has nominated nobody yet.
	ReasonExternal Reason = "ExternalDispatcher"
)
