package placement

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

type phase int

const (
	// unplanned jobs are new or changed.
	unplanned phase = iota
	// waiting jobs are in the backlog. A few are parked: they have an offer, but no promise.
	waiting
	// placed jobs have an offer on a worker that is expected to admit it.
	placed
	// direct jobs bypass the backlog, since the mode or a pin says where they go.
	direct
	gone
)

type job struct {
	rank
	phase phase
	Request
	profile *profile
	class   *class
	// queued is when it began to need a worker.
	queued time.Time

	// at is the worker that it is placed or parked on.
	at *worker
	// tier, since, promises and preemption are those of its placement. There is a promise for each Workload.
	tier       tier
	since      time.Time
	promises   []*holding
	preemption *preemption

	// lane is where it is parked.
	lane *lane
	// withdrawn counts its parked offers that were taken back for nothing.
	withdrawn int
	// parkAt is when it may be parked on a queue that nobody else competes for.
	parkAt time.Time
	starvation
	// lapsed counts its holds that were given up.
	lapsed int

	// targets are the workers of a direct job, and round is when the incremental mode last added some.
	targets []string
	round   time.Time

	nomination   Nomination
	unplaceable  time.Time
	reminder     time.Time
	due, touched bool
}

func (s *state) submit(r Request, now time.Time) Nomination {
	if len(r.Workloads) == 0 {
		return Nomination{}
	}
	j := s.jobs[r.ID]
	if j != nil && !slices.EqualFunc(j.Workloads, r.Workloads, func(a, b *kueue.Workload) bool { return a.UID == b.UID && a.Name == b.Name }) {
		s.remove(r.ID, now)
		j = nil
	}
	if j == nil {
		j = &job{Request: r, queued: queuedAt(r.Workloads[0], now)}
		j.rank = rank{priority: priorityOf(r), created: r.Workloads[0].CreationTimestamp.Unix(), arrival: s.nextSerial()}
		s.jobs[r.ID] = j
		for _, wl := range r.Workloads {
			s.byWorkload[client.ObjectKeyFromObject(wl)] = j
		}
		s.join(j, shapeOf(r), now)
		s.lookAt(j)
		return j.nomination
	}
	old := j.Request
	j.Request = r
	if slices.Equal(old.Workloads, r.Workloads) && maps.Equal(old.Annotations, r.Annotations) && maps.Equal(old.Refusals, r.Refusals) &&
		old.Pool == r.Pool && old.Framework == r.Framework && old.Pinned == r.Pinned && old.Siblings == r.Siblings {
		return j.nomination
	}
	renominated := s.external() && !slices.Equal(old.Workloads[0].Status.NominatedClusterNames, r.Workloads[0].Status.NominatedClusterNames)
	if s.reclassify(j, now) || renominated {
		// The old answer may name a worker that the request now rules out.
		s.setNomination(j, Nomination{})
		s.lookAt(j)
	}
	return j.nomination
}

// reclassify moves a job to the class and rank that it now belongs in, and tells whether they are new.
func (s *state) reclassify(j *job, now time.Time) bool {
	old := j.class
	s.join(j, shapeOf(j.Request), now)
	defer s.leave(old)
	current, priority := j.class, priorityOf(j.Request)
	if current == old && priority == j.priority {
		return false
	}
	j.class = old
	s.detach(j, now)
	j.class, j.priority = current, priority
	return true
}

func priorityOf(r Request) int32 { return ptr.Deref(r.Workloads[0].Spec.Priority, 0) }

// queuedAt outlasts a restart. The condition's time is rounded down, so a second is added.
func queuedAt(wl *kueue.Workload, now time.Time) time.Time {
	if c := meta.FindStatusCondition(wl.Status.Conditions, kueue.WorkloadQuotaReserved); c != nil && !c.LastTransitionTime.IsZero() {
		return earliest(now, c.LastTransitionTime.Add(time.Second))
	}
	return now
}

func (s *state) remove(id string, now time.Time) {
	j := s.jobs[id]
	if j == nil {
		return
	}
	w, promises := j.at, j.promises
	s.detach(j, now)
	// An offer that still stands can be admitted, and perhaps just was: it keeps its room until we hear of it.
	for i, promise := range promises {
		if r := w.offerOf(j.Workloads[i]); r != nil && r.holding == nil && r.verdict != absent {
			r.holding = promise
			w.hold(promise)
		}
	}
	s.setNomination(j, Nomination{})
	s.leave(j.class)
	j.phase = gone
	delete(s.jobs, id)
	for _, wl := range j.Workloads {
		if s.byWorkload[client.ObjectKeyFromObject(wl)] == j {
			delete(s.byWorkload, client.ObjectKeyFromObject(wl))
		}
	}
	// A reminder may keep the job for long.
	j.Request = Request{}
	s.changed()
}

// detach takes a job out of the backlog and the ledger.
func (s *state) detach(j *job, now time.Time) {
	if j.phase == waiting {
		j.class.drop(j)
		s.unpark(j)
		j.endHold(now)
	}
	if j.at != nil {
		j.at.placed.Delete(j)
		s.preemptors.Delete(j)
		for _, promise := range j.promises {
			j.at.release(promise)
		}
	}
	if j.preemption != nil {
		j.preemption.over = true
	}
	j.phase, j.at, j.promises, j.preemption = unplanned, nil, nil, nil
	s.touch(j)
}

// wait puts a job in the backlog, parked if o is not nil.
func (s *state) wait(j *job, o *option, now time.Time) {
	s.detach(j, now)
	j.phase = waiting
	j.class.push(j)
	if o != nil {
		s.park(j, o)
	}
}

// place promises the claims on a worker to a job.
func (s *state) place(j *job, o *option, t tier, claims []claim, now time.Time) {
	if j.phase == waiting && o.open {
		s.overtake(j, o)
	}
	s.detach(j, now)
	j.phase, j.at, j.tier, j.since = placed, o.worker, t, now
	o.worker.placed.Insert(j)
	if t == byPreemption {
		s.preemptors.Insert(j)
	}
	j.promises = make([]*holding, len(j.Workloads))
	for i, wl := range j.Workloads {
		j.promises[i] = &holding{priority: j.priority, since: now.Round(0), serial: s.nextSerial(), siblings: siblingsKey(wl.Namespace, j.Siblings)}
		if o.queue != nil {
			j.promises[i].queue = kueue.ClusterQueueReference(o.queue.Name)
		}
	}
	for _, c := range claims {
		j.promises[c.workload].claims = append(j.promises[c.workload].claims, c)
	}
	j.keepPromises()
	if d := o.worker.doubts[j.class.shape]; d != nil {
		d.trial = j
	}
	s.outdated = true
	s.remind(j, now.Add(patience))
}

// keepPromises books each promise for just as long as the worker has not booked the offer itself.
func (j *job) keepPromises() {
	for i, promise := range j.promises {
		if r := j.at.offerOf(j.Workloads[i]); r != nil && r.holding != nil {
			j.at.release(promise)
		} else {
			j.at.hold(promise)
		}
	}
}
