package decision_test

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// ledger is what has really happened, whatever the dispatcher has seen of it.
type ledger struct {
	// results are by management job, and ranOn is by management Workload.
	results map[types.UID][]result
	ranOn   map[string]*worker
	// forsaken are the copies on workers that were given up. They are the one accepted overlap.
	forsaken map[types.UID]bool
	// disturbed is set once something has happened for which the job may be requeued.
	disturbed bool
}

type result struct {
	copy  types.UID
	phase phase
}

func jobOf(c *api.Object) types.UID   { return types.UID(c.Annotations[api.MainJobUIDAnnotation]) }
func workloadOf(c *api.Object) string { return c.Labels[api.MainWorkloadUIDLabel] }

// owed returns the result that must reach a management job, if there is one.
func (w *world) owed(job types.UID) phase {
	for _, r := range w.results[job] {
		if !w.forsaken[r.copy] {
			return r.phase
		}
	}
	return ""
}

func (w *world) judgeEnd(c *api.Object, p phase) {
	w.results[jobOf(c)] = append(w.results[jobOf(c)], result{c.UID, p})
}

func (w *world) judgeStart(on *worker, c *api.Object) {
	if job := w.main.jobs.items[c.Name]; job == nil || job.UID != jobOf(c) || w.forsaken[c.UID] {
		return
	}
	w.tally["starts"]++
	if w.owed(jobOf(c)) != "" {
		w.violate("a job that has ended runs again")
	}
	if first := w.ranOn[workloadOf(c)]; first != nil && first != on {
		w.tally["moves"]++
		if w.neverMove {
			w.violate("a job that may not move ran on %s, and now runs on %s", first.name, on.name)
		}
	}
	w.ranOn[workloadOf(c)] = on
	for _, other := range w.workers {
		for _, twin := range other.copies.items {
			if other != on && workloadOf(twin) == workloadOf(c) && phaseOf(twin) == running && !w.forsaken[twin.UID] {
				w.violate("the job runs twice, on %s and %s", other.name, on.name)
			}
		}
	}
}

func (w *world) judgeStatus(before, after *api.Object) {
	if phaseOf(before).ended() {
		w.violate("a result was overwritten")
	}
	if !phaseOf(after).ended() {
		return
	}
	for _, r := range w.results[after.UID] {
		if r.phase == phaseOf(after) {
			w.tally["results"]++
			return
		}
	}
	w.violate("the job shows a result that no copy of it had")
}

func (w *world) judgeWorkload(before, after *kueue.Workload) {
	if after != w.main.workload() {
		return
	}
	if checkOf(after).State == kueue.CheckStateRetry && checkOf(before).State != kueue.CheckStateRetry {
		w.tally["requeues"]++
		if !w.disturbed {
			w.violate("the job is requeued without cause: %s", checkOf(after).Message)
		}
	}
	if is(after, kueue.WorkloadFinished) && !is(before, kueue.WorkloadFinished) && !w.complete(w.main.jobs.items.sorted()) {
		w.violate("the Workload was finished before its job")
	}
	placed := api.PlacementOf(after)
	if placed.State == api.Lost {
		w.tally["workers given up"]++
		if was := api.PlacementOf(before); was.State == api.Unreachable && w.now.Sub(was.Since) < lostTimeout {
			w.violate("%s was given up after %s", placed.Worker, w.now.Sub(was.Since))
		}
	}
	if placed.State == api.Lost && placed != api.PlacementOf(before) {
		for _, c := range w.link(placed.Worker).worker.copies.items {
			w.forsaken[c.UID] = true
		}
	}
}

// judgeRest checks a world in which nothing is left to do, apart from running jobs to their end.
func (w *world) judgeRest() {
	wl := w.main.workload()
	home := ""
	if wl != nil && !is(wl, kueue.WorkloadFinished) {
		home = ptr.Deref(wl.Status.ClusterName, "")
	}
	for _, worker := range w.workers {
		if left := len(worker.copies.items) + len(worker.offers.items); left > 0 && !worker.cut && worker.name != home {
			w.violate("%s is left with %d objects", worker.name, left)
		}
	}
	if wl == nil || w.neverMove && w.link(api.PlacementOf(wl).Worker).worker.cut {
		return
	}
	for _, job := range w.main.jobs.items.sorted() {
		switch p := phaseOf(job); {
		case p.ended():
		case w.owed(job.UID) != "":
			w.violate("the result of %s is lost", job.Name)
		case home == "" || !is(wl, kueue.WorkloadAdmitted):
			w.violate("the job is stuck: %s", checkOf(wl).Message)
		default:
			if c := w.link(home).worker.copies.items[job.Name]; c == nil || jobOf(c) != job.UID || phaseOf(c) != running || p != running {
				w.violate("%s is assigned to %s, but does not run or does not show it", job.Name, home)
			}
		}
	}
}
