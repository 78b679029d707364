package placement

import (
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/util/podset"
)

const (
	// probeAfter is how long a job is unplaceable before a worker is asked all the same.
	probeAfter = 30 * time.Second
	// probeEvery is how often one worker is asked about one kind of demand.
	probeEvery = 30 * time.Minute
)

// probe offers a job that no worker seems able to hold, since a worker's Kueue may be configured
// to ignore or replace a resource. Its answer teaches us so (see learnIgnored). No other worker has
// room for such a job, so a probe cannot preempt beside room.
func (s *state) probe(j *job, now time.Time) {
	if s.reasonOf(j.class) != ReasonUnplaceable {
		return
	}
	delay := probeAfter
	if s.opts.RejectAfter > 0 {
		delay = min(delay, s.opts.RejectAfter/2)
	}
	if at := earliest(j.unplaceable, now).Add(delay); at.After(now) {
		s.remind(j, at)
		return
	}
	s.remind(j, now.Add(probeAfter))
	if j.class.waiting[0] != j {
		return
	}
	key := fmt.Sprint(j.profile.localQueue, j.profile.resources)
	options := s.optionsOf(j.profile)
	for i := range options {
		o := &options[i]
		if (o.open || o.uncovered) && o.available(j.class.group) && now.Sub(o.worker.probed[key]) > probeEvery {
			maps.DeleteFunc(o.worker.probed, func(_ string, at time.Time) bool { return now.Sub(at) > probeEvery })
			o.worker.probed[key] = now
			s.place(j, o, byProbe, nil, now)
			return
		}
	}
}

// queueResource is a resource in a ClusterQueue.
type queueResource struct {
	queue    kueue.ClusterQueueReference
	resource corev1.ResourceName
}

// learnIgnored compares what a Workload requests with what the worker's Kueue counted, which is the
// only trace of the settings by which it ignores or replaces resources. It tells whether that was news.
func (w *worker) learnIgnored(wl *kueue.Workload) (news bool) {
	learn := func(key queueResource, ignored bool) {
		news = news || w.ignored[key] != ignored
		w.ignored[key] = ignored
	}
	if admission := wl.Status.Admission; admission != nil {
		for _, a := range admission.PodSetAssignments {
			for _, name := range requested(wl, a.Name) {
				learn(queueResource{admission.ClusterQueue, name}, a.Flavors[name] == "")
			}
		}
	} else if lq := w.local[types.NamespacedName{Namespace: wl.Namespace, Name: string(wl.Spec.QueueName)}]; lq != nil {
		for _, r := range wl.Status.ResourceRequests {
			for _, name := range requested(wl, r.Name) {
				if _, counted := r.Resources[name]; !counted {
					learn(queueResource{lq.Spec.ClusterQueue, name}, true)
				}
			}
		}
	}
	return news
}

func requested(wl *kueue.Workload, podSet kueue.PodSetReference) (names []corev1.ResourceName) {
	if ps := podset.FindPodSetByName(wl.Spec.PodSets, podSet); ps != nil && podsLeft(wl, ps) > 0 {
		for name, quantity := range podRequests(&ps.Template.Spec) {
			if !quantity.IsZero() {
				names = append(names, name)
			}
		}
	}
	return names
}
