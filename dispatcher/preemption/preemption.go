// Package preemption retells a worker's preemptions in the management cluster's UIDs.
//
// Only UIDs are told. The preemptor may belong to another tenant, whose names are not the
// victim's to read.
package preemption

import (
	"fmt"
	"regexp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// memory is how long a Workload is remembered after it has gone.
const memory = 10 * time.Minute

var workerMessage = regexp.MustCompile(`^Preempted to accommodate a workload \(UID: ([\w-]+)[^)]*\) due to ([^;]*)`)

// Identity is a Workload's UID and its job's, on the management cluster.
type Identity struct{ Workload, Job string }

type known struct {
	origin string
	name   types.NamespacedName
	Identity
}

// Directory knows whose the Workloads on the workers are.
type Directory struct {
	origin string
	// byName finds the management Workload of a copy that the built-in controller made.
	byName func(types.NamespacedName) Identity

	mu      sync.Mutex
	present map[types.UID]known
	gone    *cache.Expiring
}

// NewDirectory returns an empty directory.
func NewDirectory(origin string, byName func(types.NamespacedName) Identity) *Directory {
	return &Directory{origin: origin, byName: byName, present: map[types.UID]known{}, gone: cache.NewExpiring()}
}

// Observe takes a change to any Workload on any worker.
func (d *Directory) Observe(before, after *kueue.Workload) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if after == nil {
		d.gone.Set(before.UID, d.present[before.UID], memory)
		delete(d.present, before.UID)
		return
	}
	d.present[after.UID] = known{
		origin:   after.Labels[kueue.MultiKueueOriginLabel],
		name:     types.NamespacedName{Namespace: after.Namespace, Name: after.Name},
		Identity: Identity{after.Labels[api.MainWorkloadUIDLabel], after.Annotations[api.MainJobUIDAnnotation]},
	}
}

func (d *Directory) lookup(uid types.UID) (known, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if k, ok := d.present[uid]; ok {
		return k, true
	}
	if k, ok := d.gone.Get(uid); ok {
		return k.(known), true
	}
	return known{}, false
}

// Describe says who preempted a copy on that worker, and gives the preemptor's UID there. The
// message is empty if the copy is not preempted.
func (d *Directory) Describe(worker string, victim *kueue.Workload) (message string, preemptor types.UID) {
	c := meta.FindStatusCondition(victim.Status.Conditions, kueue.WorkloadEvicted)
	if c == nil || c.Status != metav1.ConditionTrue || c.Reason != kueue.WorkloadEvictedByPreemption {
		return "", ""
	}
	parts := workerMessage.FindStringSubmatch(c.Message)
	if parts == nil {
		return fmt.Sprintf("Preempted to accommodate an unknown workload, on worker %q", worker), ""
	}
	preemptor = types.UID(parts[1])
	return fmt.Sprintf("Preempted to accommodate %s due to %s, on worker %q", d.name(preemptor), parts[2], worker), preemptor
}

func (d *Directory) name(uid types.UID) string {
	k, found := d.lookup(uid)
	if found && k.origin == d.origin && k.Workload == "" {
		k.Identity = d.byName(k.name)
	}
	switch {
	case found && k.origin == "":
		return fmt.Sprintf("a workload that was submitted on the worker itself (Worker UID: %s)", uid)
	case found && k.origin != d.origin:
		return fmt.Sprintf("a workload of another management cluster (Worker UID: %s)", uid)
	case k.Workload == "":
		return fmt.Sprintf("an unknown workload (Worker UID: %s)", uid)
	case k.Job == "":
		return fmt.Sprintf("a workload (UID: %s, Worker UID: %s)", k.Workload, uid)
	}
	return fmt.Sprintf("a workload (UID: %s, Worker UID: %s, JobUID: %s)", k.Workload, uid, k.Job)
}
