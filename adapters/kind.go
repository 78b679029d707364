package adapters

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/constants"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
)

// Kind declares one job kind. Paths are dotted, and relative to the job's spec.
type Kind struct {
	// Framework is Kueue's name for the kind.
	Framework string
	GVK       schema.GroupVersionKind
	// Resource is the plural in URLs and RBAC.
	Resource string
	// Divisible kinds have several Workloads, each of which is admitted and evicted by itself.
	Divisible bool

	// managedBy is empty for the kinds whose Pods are held by a scheduling gate.
	managedBy string
	// operator is the managedBy value that means "run here", and may be replaced.
	operator string
	suspend  string
	// ignored picks the jobs for which Kueue makes no Workload.
	ignored func(spec tree) bool
	// sticky picks the jobs that never move unless they are told to.
	sticky func(spec tree) bool

	// podSets lists the Pod templates, under the names that they have in the Workload.
	podSets func(spec tree) []podSet
	// prepare removes what must not reach a worker: what the management cluster generated,
	// and whatever would delete the result or keep Pods running after the end.
	prepare func(spec tree, wl *kueue.Workload)
	// afterEnd lists the fields of that second sort which may be changed on a running copy.
	afterEnd []string
	// forward applies the spec changes that reach a running copy.
	forward func(running, wanted tree)
	// scale is forward for an elastic job.
	scale func(running, wanted tree)

	// result is nil when only the Workload can tell that the job has ended.
	result func(status tree) Result
	// interrupted tells a failure that an eviction caused. By default that is one of a suspended copy.
	interrupted func(status tree) bool
	// accept turns a copy's status into one that may follow the management job's.
	accept func(status, current tree)
	// idle makes a status say that nothing runs, which is when Kueue frees the quota.
	idle func(status tree, now time.Time)
	// shadows is set for a kind whose controller runs on the management cluster too, where
	// it counts the status of gated Pods.
	shadows *shadows
}

// podSet is one Pod template within a spec.
type podSet struct {
	name     kueue.PodSetReference
	template tree
	count    int64
}

// Result is how a job ended.
type Result struct {
	Finished  bool
	Succeeded bool
	// At is zero when the status does not say.
	At time.Time
}

func neverEnds(tree) Result { return Result{} }

// GVR is where the kind is served.
func (k *Kind) GVR() schema.GroupVersionResource {
	return k.GVK.GroupVersion().WithResource(k.Resource)
}

// Selector picks the objects of this kind that Kueue may manage.
func (k *Kind) Selector() string {
	if k == Pod {
		return kueueconstants.ManagedByKueueLabelKey + "=" + kueueconstants.ManagedByKueueLabelValue
	}
	return constants.QueueLabel
}

// CopySelector picks the objects of this kind that may be ours on a worker. The Pods that a
// service's controller makes there have no origin label.
func (k *Kind) CopySelector(origin string) string {
	if k == Pod {
		return k.Selector()
	}
	return labels.Set{kueue.MultiKueueOriginLabel: origin}.String()
}

// String names the kind in messages, as in "kubeflow.org/v2beta1 MPIJob".
func (k *Kind) String() string { return k.GVK.GroupVersion().String() + " " + k.GVK.Kind }

// ManagedByPath is where managedBy lives, from the object's root. It is nil for a kind without one.
func (k *Kind) ManagedByPath() []string {
	if k.managedBy == "" {
		return nil
	}
	return strings.Split("spec."+k.managedBy, ".")
}

// NeedsManagedBy reports whether managedBy should be defaulted when the job is in a multi-cluster queue.
func (k *Kind) NeedsManagedBy(job *api.Object) bool {
	if k.managedBy == "" {
		return false
	}
	spec := parse(job.Spec)
	manager := spec.text(k.managedBy)
	return (manager == "" || manager == k.operator) && (k.ignored == nil || !k.ignored(spec))
}

// RunsLocally reports whether the management cluster itself would run the job.
func (k *Kind) RunsLocally(job *api.Object) bool {
	if k == Pod {
		return !gated(peek(job.Spec, "schedulingGates"))
	}
	return k.managedBy != "" && peek(job.Spec, k.managedBy).text(k.managedBy) != kueue.MultiKueueControllerName
}

// Suspended reports whether Kueue holds the job back.
func (k *Kind) Suspended(job *api.Object) bool {
	return k.suspend != "" && peek(job.Spec, k.suspend).flag(k.suspend)
}

// Movable reports whether a job that has started on one worker may start on another.
func (k *Kind) Movable(job *api.Object) bool {
	switch job.Annotations[api.MoveAnnotation] {
	case api.MoveAllowed:
		return true
	case "":
		return k.sticky == nil || !k.sticky(parse(job.Spec))
	}
	return false
}

// ExpectedWorkloads is how many Workloads Kueue makes for the job.
func (k *Kind) ExpectedWorkloads(job *api.Object) int {
	if !k.Divisible {
		return 1
	}
	return int(peek(job.Spec, "replicas").number("replicas", 1))
}
