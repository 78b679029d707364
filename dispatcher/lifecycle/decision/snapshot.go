package decision

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// Snapshot is everything that is known of one unit. Its objects are shared and read-only.
type Snapshot struct {
	Settings

	Key adapters.Key
	// Kind is nil when Disabled says why the unit is not served.
	Kind     *adapters.Kind
	Disabled string

	// Jobs, Shadows and Workloads are on the management cluster, in order of name.
	Jobs      []*api.Object
	Shadows   []*api.Object
	Workloads []Workload

	// Pool is the workers that the unit's AdmissionCheck allows.
	Pool []string
	// Workers has every MultiKueueCluster.
	Workers map[string]Worker
	// Holdings has the workers that have, or are being sent, something of this unit.
	Holdings map[string]Holding

	Nomination  placement.Nomination
	Explanation string
	// MayExplain and MayDrain are the turns that Plan asked for.
	MayExplain bool
	MayDrain   bool
}

// Settings are the same for every unit.
type Settings struct {
	Origin            string
	WorkerLostTimeout time.Duration
	Retention         time.Duration
	// PublishNominations is set in the modes whose users read status.nominatedClusterNames.
	PublishNominations bool
	// Began is when this process began to dispatch. Older Workloads may be inherited.
	Began time.Time
}

// Workload is a management Workload in a multi-cluster queue.
type Workload struct {
	*kueue.Workload
	// RawSpec and RawStatus keep the fields that this build does not know.
	RawSpec, RawStatus json.RawMessage
	// Check is the MultiKueue check. It has no name if a Workload that names a worker lacks it.
	Check kueue.AdmissionCheckState
}

// Worker is the state of one worker.
type Worker struct {
	// Reachable means that it answers and its mirrors are current. A worker that is being
	// tried is neither Reachable nor Down.
	Reachable bool
	Down      bool
	// Blind holds the frameworks whose copies it does not let us see.
	Blind []string
	// Missing holds the frameworks that it does not serve, at least in our version.
	Missing []string
	// ActiveSince is when it last became active, and is kept across restarts.
	ActiveSince time.Time
	Cordoned    bool
	Draining    bool
	// Leaving is set while its MultiKueueCluster is being deleted.
	Leaving bool
}

// Holding is what one worker has of a unit, as last seen.
type Holding struct {
	// Offers are the copies of Workloads, Jobs those of jobs. All have our origin label.
	Offers  []*kueue.Workload
	Jobs    []*api.Object
	Shadows map[string]*api.Object
	// Preemptions describes, by name, the offers that the worker has preempted.
	Preemptions map[string]Preemption

	// Busy is set while a write is under way, or waits to be tried again.
	Busy bool
	// Verified is set when the jobs were read over the wire, and nothing has happened since.
	Verified bool
	// Refusal is set while the worker is passed over.
	Refusal *Refusal
}

// Preemption is a worker's preemption, told in the management cluster's UIDs.
type Preemption struct {
	Message   string
	WorkerUID types.UID
}

// Refusal is why a worker turned a unit down.
type Refusal struct {
	Message string
	// Unstarted is set when it is certain that the job did not run there.
	Unstarted bool
}
