package apiserver

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// listedMessageLength keeps a list small when thousands of jobs each wait for twenty workers.
const listedMessageLength = 200

var (
	// preemptorUID matches Kueue's message, and ours for a preemptor of this management cluster.
	preemptorUID = regexp.MustCompile(`^Preempted to accommodate a workload \(UID: ([\w-]+)`)
	// explanation is the part of the check's message that goes worker by worker.
	explanation = regexp.MustCompile(`(?s)^Waiting for a worker: (.*?)(?:\. Earlier: .*)?$`)
	reasonStart = regexp.MustCompile(`(?s)^([a-z0-9.-]+(?:, [a-z0-9.-]+)*(?: and \d+ more)?): (.*)`)
)

func (s *server) listDispatches(r *http.Request) (*v1alpha1.DispatchList, error) {
	if err := s.jobs.ready(); err != nil {
		return nil, err
	}
	jobs := s.jobs.list(r.PathValue("namespace"))
	list := &v1alpha1.DispatchList{TypeMeta: typeMeta("DispatchList"), Items: make([]v1alpha1.Dispatch, len(jobs))}
	for i, j := range jobs {
		d := j.summary()
		if len(d.Message) > listedMessageLength {
			d.Message = strings.ToValidUTF8(d.Message[:listedMessageLength], "") + "..."
		}
		list.Items[i] = d
	}
	return list, nil
}

func (s *server) getDispatch(r *http.Request) (*v1alpha1.Dispatch, error) {
	j, err := s.jobs.get(r.PathValue("namespace"), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	d, lead := j.summary(), j.lead()
	for _, wl := range j {
		if wl != lead {
			d.Workloads = append(d.Workloads, wl.Name)
		}
	}
	slices.Sort(d.Workloads)
	d.Workloads = slices.Insert(d.Workloads, 0, lead.Name)
	d.Timeline = lead.timeline()
	if d.State == v1alpha1.Waiting {
		d.Reasons = lead.reasons()
	}
	d.Preemption, err = s.preemption(r.Context(), j)
	return &d, err
}

// reasons takes our check's message apart. A reason may have semicolons of its own.
func (wl *workload) reasons() []v1alpha1.WorkerReason {
	var reasons []v1alpha1.WorkerReason
	for _, check := range wl.Status.AdmissionChecks {
		explained := explanation.FindStringSubmatch(check.Message)
		if explained == nil {
			continue
		}
		for part := range strings.SplitSeq(explained[1], "; ") {
			switch start := reasonStart.FindStringSubmatch(part); {
			case start != nil:
				reasons = append(reasons, v1alpha1.WorkerReason{Workers: start[1], Reason: start[2]})
			case len(reasons) == 0:
				return nil // the cause is not any one worker's, and the message says it all
			default:
				reasons[len(reasons)-1].Reason += "; " + part
			}
		}
	}
	return reasons
}

// preemption finds the last one, on a worker or here. The preemptor is named only to a caller who may read it.
func (s *server) preemption(ctx context.Context, j job) (*v1alpha1.Preemption, error) {
	var last *v1alpha1.Preemption
	for _, wl := range j {
		for _, name := range []string{api.PreemptedCondition, kueue.WorkloadPreempted} {
			if c := wl.condition(name, metav1.ConditionTrue); c != nil && (last == nil || last.Time.Before(&c.LastTransitionTime)) {
				last = &v1alpha1.Preemption{Time: c.LastTransitionTime, Message: c.Message}
			}
		}
	}
	if last == nil {
		return nil, nil
	}
	uid := preemptorUID.FindStringSubmatch(last.Message)
	if uid == nil {
		return last, nil
	}
	by := s.jobs.workload(types.UID(uid[1]))
	if by == nil {
		return last, nil
	}
	allowed, err := s.access.allows(ctx, own("get", v1alpha1.Dispatches, ""), by.Namespace, by.dispatchName().Name)
	if allowed {
		last.By = &v1alpha1.Preemptor{Namespace: by.Namespace, Job: by.key.Job()}
	}
	return last, err
}
