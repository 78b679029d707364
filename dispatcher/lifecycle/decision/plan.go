package decision

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// Plan is what to do next. Every step rests on the snapshot alone, so any of them may be lost.
type Plan struct {
	// Local steps are taken in order, and one that fails ends them.
	Local []LocalStep
	// Remote steps are taken in any order, each in its worker's lane.
	Remote []RemoteStep

	// Request is set while the unit needs a worker.
	Request *placement.Request
	// ExplainAfter, if not zero, asks for a turn to say why the unit waits, no sooner than that.
	ExplainAfter time.Duration
	// WantsToDrain asks for a turn to leave that worker.
	WantsToDrain string
	// Recheck is when time alone will change the plan.
	Recheck time.Time
}

// LocalStep is one of Record, SetCheck, SetStatus, Notify and Refuse.
type LocalStep interface{ local() }

// Record sets a condition on a Workload, in our own name.
type Record struct {
	Workload  Workload
	Condition metav1.Condition
	// Nominate, if set, becomes the only nominated cluster.
	Nominate string
	// Unassign clears the cluster name and the nominations.
	Unassign bool
}

// SetCheck sets the check's state, and with it the cluster name or the nominations.
type SetCheck struct {
	Workload  Workload
	State     kueue.CheckState
	Message   string
	Cluster   string
	Nominated []string
}

// SetStatus replaces the status of a management job or shadow.
type SetStatus struct {
	Kind   *adapters.Kind
	Job    *api.Object
	Status json.RawMessage
}

// Notify puts an Event on the job.
type Notify struct {
	Workload Workload
	Warning  bool
	Reason   string
	Message  string
}

// Refuse has the worker passed over for a while.
type Refuse struct {
	Worker  string
	Refusal Refusal
}

func (Record) local()    {}
func (SetCheck) local()  {}
func (SetStatus) local() {}
func (Notify) local()    {}
func (Refuse) local()    {}

// Verb is what a RemoteStep does.
type Verb string

// The verbs of a RemoteStep.
const (
	Create Verb = "create"
	Patch  Verb = "patch"
	// Delete removes an object whatever has become of it.
	Delete Verb = "delete"
	// Withdraw removes an object only if it is as it was seen, so that an admission or a
	// result of the last moment is not thrown away. A job stays until its Pods are gone.
	Withdraw Verb = "withdraw"
	// Verify reads the unit's jobs over the wire.
	Verify Verb = "verify"
)

// RemoteStep is one request to a worker.
type RemoteStep struct {
	Worker string
	Verb   Verb
	// Offer tells a Workload's copy from a job's.
	Offer  bool
	Object metav1.Object
	// Patch is a merge patch.
	Patch []byte
}

// The reasons of Events.
const (
	ReasonWaiting     = "WaitingForWorker"
	ReasonPreempted   = "PreemptedOnWorker"
	ReasonRequeued    = "RequeuedFromWorker"
	ReasonUnreachable = "WorkerUnreachable"
	ReasonRejected    = "RejectedByDispatcher"
	ReasonLeftAlone   = "KindNotEnabled"
)
