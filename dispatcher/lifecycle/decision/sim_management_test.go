package decision_test

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

const groupSize = 2

// management is the management cluster: its API server, its Kueue, and the job's owner.
type management struct {
	*world
	jobs      *resource[*api.Object]
	workloads *resource[*kueue.Workload]
	// appliedNominations is set when Kueue's field manager owns them, so that an eviction clears them.
	appliedNominations bool
}

// submit creates a Job, or the Pods that a group lacks.
func (m *management) submit() bool {
	jobs := m.jobs.items.sorted()
	name, size := unitName, 1
	if m.group() {
		name, size = fmt.Sprint(unitName, "-", len(jobs)), groupSize+count(jobs, failed)
	}
	if m.withdrawn || len(jobs) >= size {
		return false
	}
	job := newJob(m.kind, name, m.uid("job"))
	if m.neverMove {
		job.Annotations[api.MoveAnnotation] = api.MoveNever
	}
	m.jobs.put(job)
	return m.logf("user: submits %s as %s", name, job.UID)
}

func count(jobs []*api.Object, p phase) (n int) {
	for _, job := range jobs {
		if phaseOf(job) == p {
			n++
		}
	}
	return n
}

// complete is Kueue's test of a job's end. A group waits for replacements of the Pods that failed.
func (w *world) complete(jobs []*api.Object) bool {
	if w.group() {
		return count(jobs, succeeded) >= groupSize
	}
	return len(jobs) == 1 && phaseOf(jobs[0]).ended()
}

func owns(job *api.Object, wl *kueue.Workload) bool {
	return slices.ContainsFunc(wl.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == job.UID })
}

func orphaned(wl *kueue.Workload, jobs objects[*api.Object]) bool {
	for _, job := range jobs {
		if owns(job, wl) {
			return false
		}
	}
	return len(wl.OwnerReferences) > 0
}

func (m *management) collect() bool {
	for _, wl := range m.workloads.items.sorted() {
		if orphaned(wl, m.jobs.items) {
			m.workloads.remove(wl)
			return m.logf("management: collects %s", wl.Name)
		}
	}
	return false
}

// workloadName depends on a Job's UID, but is the same for every group of that name.
func (m *management) workloadName() string {
	if job := m.jobs.items[unitName]; job != nil {
		return string(job.UID)
	}
	return unitName
}

// workload returns the Workload of today's job, or nil.
func (m *management) workload() *kueue.Workload {
	if wl := m.workloads.items[m.workloadName()]; wl != nil && !orphaned(wl, m.jobs.items) {
		return wl
	}
	return nil
}

func (m *management) update(what string, edit func(*kueue.Workload)) bool {
	m.workloads.edit(m.workload(), edit)
	return m.logf("management: %s", what)
}

func (m *management) evict() bool {
	if wl := m.workload(); !is(wl, kueue.WorkloadQuotaReserved) || is(wl, kueue.WorkloadEvicted) || is(wl, kueue.WorkloadFinished) {
		return false
	}
	return m.update("evicts", func(wl *kueue.Workload) {
		evict(wl, m.now)
		if m.appliedNominations {
			wl.Status.NominatedClusterNames = nil
		}
	})
}

// reconcile makes one write of Kueue's.
func (m *management) reconcile() bool {
	jobs, wl := m.jobs.items.sorted(), m.workload()
	if wl == nil {
		if len(jobs) == 0 || m.group() && len(jobs) < groupSize || m.workloads.items[m.workloadName()] != nil {
			return false
		}
		wl = newWorkload(m.workloadName(), m.uid("workload"), m.now, jobs...)
		// Only with that condition is a worker recorded before it has admitted the job.
		if m.rand.IntN(2) == 0 {
			set(wl, kueue.WorkloadPodsReady, "WaitForStart", m.now)
		}
		m.workloads.put(wl)
		return m.logf("management: creates the Workload")
	}
	reserved, evicted := is(wl, kueue.WorkloadQuotaReserved), is(wl, kueue.WorkloadEvicted)
	spec := suspendedJob
	if is(wl, kueue.WorkloadAdmitted) && !evicted {
		spec = resumedJob
	}
	newcomer := slices.IndexFunc(jobs, func(job *api.Object) bool { return !owns(job, wl) })
	switch {
	case is(wl, kueue.WorkloadFinished):
		return false
	case newcomer >= 0:
		return m.update("adds an owner", func(wl *kueue.Workload) { own(wl, jobs[newcomer]) })
	case m.complete(jobs):
		return m.update("finishes", func(wl *kueue.Workload) {
			set(wl, kueue.WorkloadFinished, kueue.WorkloadFinishedReasonSucceeded, m.now)
		})
	case checkOf(wl).State == kueue.CheckStateRetry && !evicted:
		return m.evict()
	case !m.group() && string(jobs[0].Spec) != spec:
		m.jobs.edit(jobs[0], func(job *api.Object) { job.Spec = json.RawMessage(spec) })
		return m.logf("management: sets the spec to %s", spec)
	case evicted && reserved && count(jobs, running) == 0:
		return m.update("frees the quota", func(wl *kueue.Workload) { unset(wl, kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted) })
	case !reserved:
		return m.update("reserves quota", func(wl *kueue.Workload) {
			set(wl, kueue.WorkloadQuotaReserved, "QuotaReserved", m.now)
			unset(wl, kueue.WorkloadEvicted)
		})
	case !evicted && checkOf(wl).State == kueue.CheckStateReady && !is(wl, kueue.WorkloadAdmitted):
		return m.update("admits", func(wl *kueue.Workload) { set(wl, kueue.WorkloadAdmitted, "Admitted", m.now) })
	}
	return false
}

// writeWorkload is a strict patch of the dispatcher's, under the rules of Kueue's CRD and webhook.
func (m *management) writeWorkload(read decision.Workload, edit func(*kueue.Workload)) (*kueue.Workload, error) {
	before, err := m.workloads.current(read, true)
	if err != nil {
		return nil, err
	}
	after := m.workloads.edit(before, edit)
	was, now := ptr.Deref(before.Status.ClusterName, ""), ptr.Deref(after.Status.ClusterName, "")
	switch {
	case now == "":
	case was != "" && was != now:
		m.violate("clusterName is immutable, and was changed from %s to %s", was, now)
	case was == "" && !slices.Contains(before.Status.NominatedClusterNames, now):
		m.violate("clusterName was set to %s, which is not nominated", now)
	case len(after.Status.NominatedClusterNames) > 0:
		m.violate("clusterName and nominatedClusterNames are both set")
	}
	m.judgeWorkload(before, after)
	return after, nil
}

func (m *management) record(step decision.Record) (*kueue.Workload, error) {
	return m.writeWorkload(step.Workload, func(wl *kueue.Workload) {
		record(wl, step.Condition)
		if step.Nominate != "" {
			wl.Status.NominatedClusterNames, m.appliedNominations = []string{step.Nominate}, false
		}
		if step.Unassign {
			wl.Status.ClusterName, wl.Status.NominatedClusterNames = nil, nil
		}
	})
}

func (m *management) setCheck(step decision.SetCheck) (*kueue.Workload, error) {
	return m.writeWorkload(step.Workload, func(wl *kueue.Workload) {
		checkOf(wl).State, checkOf(wl).Message = step.State, step.Message
		wl.Status.ClusterName = nil
		if step.Cluster != "" {
			wl.Status.ClusterName = &step.Cluster
		}
		wl.Status.NominatedClusterNames, m.appliedNominations = step.Nominated, true
	})
}

func (m *management) setStatus(step decision.SetStatus) (*api.Object, error) {
	before, err := m.jobs.current(step.Job, true)
	if err != nil {
		return nil, err
	}
	after := m.jobs.edit(before, func(job *api.Object) { job.Status = step.Status })
	m.judgeStatus(before, after)
	return after, nil
}
