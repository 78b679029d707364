package lifecycle

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
	"github.com/multikueue-dev/dispatcher/dispatcher/preemption"
)

// inventory files the objects of every cluster under their units, so that a pass costs the
// same however many workers there are.
type inventory struct {
	wake func(adapters.Key)

	mu    sync.Mutex
	units map[adapters.Key]*unit
	// owners has the unit of each management Workload.
	owners map[types.NamespacedName]adapters.Key
	// offers has our Workloads on the workers. They have no owner at first, so they go by name.
	offers map[types.NamespacedName]map[string]*kueue.Workload
}

type unit struct {
	objects
	workloads map[string]*mirror.Workload
	sites     map[string]*site
	// waitingSince is when the unit last began to need a worker.
	waitingSince time.Time
}

// objects is what one cluster has of a unit's jobs.
type objects struct {
	jobs, shadows map[string]*api.Object
}

func newInventory(wake func(adapters.Key)) *inventory {
	return &inventory{
		wake:   wake,
		units:  map[adapters.Key]*unit{},
		owners: map[types.NamespacedName]adapters.Key{},
		offers: map[types.NamespacedName]map[string]*kueue.Workload{},
	}
}

// put stores a value in a map that may not exist yet. Nil removes the key.
func put[T any](m map[string]*T, key string, value *T) map[string]*T {
	if value == nil {
		delete(m, key)
		return m
	}
	if m == nil {
		m = map[string]*T{}
	}
	m[key] = value
	return m
}

// unit needs the lock. A pass removes the entry again when it finds it empty.
func (inv *inventory) unit(key adapters.Key) *unit {
	if inv.units[key] == nil {
		inv.units[key] = &unit{}
	}
	return inv.units[key]
}

func (u *unit) site(worker string) *site {
	if u.sites[worker] == nil {
		u.sites = put(u.sites, worker, &site{})
	}
	return u.sites[worker]
}

// keyOfOffer needs the lock. An offer without a Workload is a unit of its own, to be removed.
func (inv *inventory) keyOfOffer(name types.NamespacedName) adapters.Key {
	if key, ok := inv.owners[name]; ok {
		return key
	}
	return adapters.OwnerlessKey(name.Namespace, name.Name)
}

func (inv *inventory) fileWorkload(before, after *mirror.Workload) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	name := client.ObjectKeyFromObject(cmp.Or(after, before))
	if key, ok := inv.owners[name]; ok {
		delete(inv.unit(key).workloads, name.Name)
		delete(inv.owners, name)
		inv.wake(key)
	}
	if after != nil {
		key := adapters.KeyOfWorkload(&after.Workload)
		u := inv.unit(key)
		u.workloads = put(u.workloads, name.Name, after)
		inv.owners[name] = key
	}
	inv.wake(inv.keyOfOffer(name))
}

// fileJob files a job or a shadow. The management cluster is the worker without a name.
func (inv *inventory) fileJob(worker string, kind *adapters.Kind, before, after *api.Object) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	file := func(of, value *api.Object) {
		key, shadow := kind.KeyOf(of)
		held := &inv.unit(key).objects
		if worker != "" {
			held = &inv.unit(key).site(worker).objects
		}
		if shadow {
			held.shadows = put(held.shadows, of.Name, value)
		} else {
			held.jobs = put(held.jobs, of.Name, value)
		}
		inv.wake(key)
	}
	if before != nil {
		file(before, nil)
	}
	if after != nil {
		file(after, after)
	}
}

func (inv *inventory) fileOffer(worker string, name types.NamespacedName, offer *kueue.Workload) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.offers[name] = put(inv.offers[name], worker, offer)
	if len(inv.offers[name]) == 0 {
		delete(inv.offers, name)
	}
	key := inv.keyOfOffer(name)
	inv.unit(key).site(worker).unverify()
	inv.wake(key)
}

func (inv *inventory) wakeAll() {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for key := range inv.units {
		inv.wake(key)
	}
	inv.wakeOwnerless()
}

// wakeOrphans looks again at the copies whose job is gone. They go at once; this is the second line.
func (inv *inventory) wakeOrphans() {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for key, u := range inv.units {
		if len(u.jobs) == 0 {
			inv.wake(key)
		}
	}
	inv.wakeOwnerless()
}

func (inv *inventory) wakeOwnerless() {
	for name := range inv.offers {
		if _, owned := inv.owners[name]; !owned {
			inv.wake(inv.keyOfOffer(name))
		}
	}
}

func (inv *inventory) identity(name types.NamespacedName) preemption.Identity {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	key, ok := inv.owners[name]
	if !ok {
		return preemption.Identity{}
	}
	wl := inv.units[key].workloads[name.Name]
	return preemption.Identity{Workload: string(wl.UID), Job: wl.Labels[constants.JobUIDLabel]}
}

// deleted reports whether no job is left. Kueue keeps a Pod group's Workload even then, for replacements.
func (u *unit) deleted() bool {
	for _, job := range u.jobs {
		if job.DeletionTimestamp == nil {
			return false
		}
	}
	return len(u.jobs) > 0
}

// load counts the units that may be running on a worker, and the objects of ours that it holds.
func (inv *inventory) load(worker string) (jobs, objects int) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, u := range inv.units {
		if s := u.sites[worker]; s != nil {
			objects += len(s.jobs) + s.calls
		}
		if u.deleted() {
			continue
		}
		for _, wl := range u.workloads {
			if decision.WorkerOf(&wl.Workload) == worker && !meta.IsStatusConditionTrue(wl.Status.Conditions, kueue.WorkloadFinished) {
				jobs++
				break
			}
		}
	}
	for _, offers := range inv.offers {
		if offers[worker] != nil {
			objects++
		}
	}
	return jobs, objects
}
