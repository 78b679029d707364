package lifecycle

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
	"github.com/multikueue-dev/dispatcher/dispatcher/workers"
)

// WorkloadChanged implements workers.Listener.
func (e *engine) WorkloadChanged(worker string, before, after *kueue.Workload) {
	e.preemptors.Observe(before, after)
	e.planner.ObserveWorkload(worker, before, after)
	ours := func(wl *kueue.Workload) *kueue.Workload {
		if wl == nil || wl.Labels[kueue.MultiKueueOriginLabel] != e.cfg.Origin {
			return nil
		}
		return wl
	}
	if offer := cmp.Or(ours(after), ours(before)); offer != nil {
		e.inventory.fileOffer(worker, client.ObjectKeyFromObject(offer), ours(after))
	}
}

// JobChanged implements workers.Listener.
func (e *engine) JobChanged(worker string, resource schema.GroupVersionResource, before, after *api.Object) {
	for kind := range e.management.jobs {
		if kind.GVR() != resource {
			continue
		}
		ours := func(job *api.Object) *api.Object {
			if job == nil {
				return nil
			}
			// An operator may hand our labels down to what it makes, but a copy has no controller.
			isCopy := job.Labels[kueue.MultiKueueOriginLabel] == e.cfg.Origin && metav1.GetControllerOfNoCopy(job) == nil
			if _, shadow := kind.KeyOf(job); !shadow && !isCopy {
				return nil
			}
			return job
		}
		e.inventory.fileJob(worker, kind, ours(before), ours(after))
	}
}

// Load implements workers.Listener.
func (e *engine) Load(worker string) (jobs, objects int, ok bool) {
	if e.began.Load() == nil {
		return 0, 0, false
	}
	jobs, objects = e.inventory.load(worker)
	return jobs, objects, true
}

// SetWorker implements workers.Listener.
func (e *engine) SetWorker(state workers.State) {
	cluster := state.Cluster
	worker := decision.Worker{
		Reachable: state.Reach == clusters.Reachable,
		Down:      state.Reach == clusters.Down,
		Blind:     state.Blind,
		Missing:   state.Missing,
		Cordoned:  api.Cordoned(cluster),
		Draining:  api.Draining(cluster),
		Leaving:   cluster.DeletionTimestamp != nil,
	}
	if active := meta.FindStatusCondition(cluster.Status.Conditions, kueue.MultiKueueClusterActive); active != nil && active.Status == metav1.ConditionTrue {
		worker.ActiveSince = active.LastTransitionTime.Truncate(time.Second).UTC()
	}
	changed := e.surround.setWorker(cluster.Name, &worker)
	e.planner.SetWorker(placement.Worker{
		Name:       cluster.Name,
		Labels:     cluster.Labels,
		Reachable:  worker.Reachable,
		Cordoned:   worker.Cordoned,
		Unserved:   state.Unserved,
		Namespaces: state.Namespaces,
		Queues:     (*placement.Queues)(state.Queues),
	})
	if changed {
		e.inventory.wakeAll()
	}
}

// RemoveWorker implements workers.Listener.
func (e *engine) RemoveWorker(name string) {
	e.surround.setWorker(name, nil)
	e.planner.RemoveWorker(name)
	e.inventory.wakeAll()
}
