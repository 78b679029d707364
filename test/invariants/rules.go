package invariants

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// staleCopyDeadline is how long a lost worker's copy may run on after the worker is back.
const staleCopyDeadline = time.Minute

// overlaps finds two copies of a job that ran at one revision.
func (h *history) overlaps() (found []Violation) {
	for _, copies := range h.copies {
		for i, older := range copies {
			for _, newer := range copies[i+1:] {
				if at, ok := h.forbiddenOverlap(older, newer); ok {
					found = append(found, violation(RunsOnce, "%s ran beside its copy on %s, at revision %d", older, newer.cluster, at))
				}
			}
		}
	}
	return found
}

func (h *history) forbiddenOverlap(older, newer *object) (at int64, ok bool) {
	for _, a := range h.runsOf(older) {
		for _, b := range h.runsOf(newer) {
			if max(a.from, b.from) > min(a.until, b.until) {
				continue
			}
			ended := a.ended
			if a.open() {
				ended = h.now
			}
			if lost, until := h.mayBeLost(older, b.began); !lost || ended.Sub(until) > staleCopyDeadline {
				return max(a.from, b.from), true
			}
		}
	}
	return 0, false
}

// localRuns finds Pods of a dispatched job that were free to run on the management cluster.
func (h *history) localRuns() (found []Violation) {
	for id, copies := range h.copies {
		original := h.objects[id.uid]
		if original == nil || original.movesToWorker {
			continue
		}
		for _, pod := range h.podsOf[original] {
			if slices.ContainsFunc(pod.runs, func(r run) bool { return r.until >= copies[0].born }) {
				found = append(found, violation(RunsOnce, "%s could run, though its job was sent to %s", pod, copies[0].cluster))
			}
		}
	}
	return found
}

// reruns finds a copy that started after another copy of its job had finished.
func (h *history) reruns() (found []Violation) {
	for _, copies := range h.copies {
		for _, done := range copies {
			for _, other := range copies {
				i := slices.IndexFunc(other.runs, func(r run) bool { return r.from > done.finished })
				if done.result == "" || i < 0 {
					continue
				}
				if lost, _ := h.mayBeLost(done, other.runs[i].began); !lost {
					found = append(found, violation(FinishesOnce, "%s %s, and then started on %s", done, done.result, other.cluster))
				}
			}
		}
	}
	return found
}

// missingResults finds management jobs that do not show how their last copy ended.
func (h *history) missingResults() (found []Violation) {
	for id, copies := range h.copies {
		original, last := h.objects[id.uid], copies[len(copies)-1]
		if original == nil || original.gone() || original.deleting || last.result == "" || !last.cluster.Reachable() {
			continue
		}
		// A job that was given up with its worker owes nothing to what happened there.
		if lost, _ := h.mayBeLost(last, h.now); original.result != last.result && (!lost || !last.gone()) {
			found = append(found, violation(FinishesOnce, "%s %s, which the management cluster does not show", last, last.result))
		}
	}
	return found
}

// leftovers finds copies without a job or past their retention, and running Pods of finished jobs.
func (h *history) leftovers() (found []Violation) {
	for _, o := range h.objects {
		if h.ours(o) && o.resource == workloads && !o.gone() && o.cluster.Reachable() {
			if original := h.objects[h.originalOf(o)]; original == nil || original.gone() {
				found = append(found, violation(LeavesNothing, "%s has no Workload on the management cluster", o))
			}
		}
	}
	for id, copies := range h.copies {
		original := h.objects[id.uid]
		for _, o := range copies {
			switch {
			case !o.cluster.Reachable():
			case original == nil || original.gone():
				if !o.gone() {
					found = append(found, violation(LeavesNothing, "%s has no job on the management cluster", o))
				}
			case original.result == "":
			case !o.gone() && h.now.Sub(original.finishedAt) > h.FinishedCopyRetention:
				found = append(found, violation(LeavesNothing, "%s is kept past the retention time", o))
			case slices.ContainsFunc(h.podsOf[o], (*object).running):
				found = append(found, violation(LeavesNothing, "%s has a running Pod, though its job has finished", o))
			}
		}
	}
	return found
}

// foreignWrites finds the dispatcher's changes, in the workers' audit logs, to objects that were not ours.
func (h *history) foreignWrites() (found []Violation, err error) {
	for _, worker := range h.workers {
		requests, err := worker.Requests(sandbox.DispatcherUser, h.since)
		if err != nil {
			return nil, err
		}
		for _, r := range requests {
			if !r.IsWrite() || r.Verb == "create" || r.Code >= http.StatusMultipleChoices {
				continue
			}
			var ours, foreign bool
			for _, o := range h.byKey[key{r.Resource, r.Namespace, r.Name}] {
				if o.cluster == worker && !r.Time.Before(o.createdAt.Add(-clockSlack)) && (!o.gone() || r.Time.Before(o.goneAt)) {
					ours, foreign = ours || h.ours(o), foreign || !h.ours(o)
				}
			}
			if foreign && !ours {
				found = append(found, violation(SparesOthers, "on %s the dispatcher did %s", worker, r))
			}
		}
	}
	return found, nil
}

// namePattern takes only words with a hyphen for names, since a plain word may be prose.
var namePattern = regexp.MustCompile(`[a-z0-9]+(-[a-z0-9]+)+`)

// leakedNames finds another Workload's name or namespace in a management Workload's status, or in an Event.
func (h *history) leakedNames() (found []Violation) {
	namespaces, names := map[string]bool{}, map[string][]*object{}
	for _, o := range h.objects {
		if o.resource == workloads {
			namespaces[o.namespace], names[o.name] = true, append(names[o.name], o)
		}
	}
	for _, o := range h.objects {
		if o.cluster != h.management {
			continue
		}
		sameJob := func(w *object) bool {
			return w == o || slices.Contains(o.owners, w.uid) || slices.ContainsFunc(w.owners, func(owner types.UID) bool { return slices.Contains(o.owners, owner) })
		}
		for _, message := range o.messages {
			for _, word := range namePattern.FindAllString(message, -1) {
				if namespaces[word] && word != o.namespace || names[word] != nil && !slices.ContainsFunc(names[word], sameJob) {
					found = append(found, violation(KeepsNamesHome, "%s names %s: %q", o, word, message))
				}
			}
		}
	}
	return found
}
