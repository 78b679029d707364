package placement

import (
	"maps"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// patience is how long an offer may stay pending where room was expected. Kueue looks at a
	// pending Workload again only a second after room appears.
	patience = 3 * time.Second
	// silence is how long a worker's Kueue may say nothing at all, and maxSilence nothing of one offer.
	silence    = 30 * time.Second
	maxSilence = 5 * time.Minute
	// maxPreemption is how long victims may take to leave before other workers are considered.
	maxPreemption = 15 * time.Minute
	// A doubt lasts firstDoubt, and twice as long each time that it is borne out.
	firstDoubt = 15 * time.Second
	maxDoubt   = 30 * time.Minute
)

// doubt records that a worker did not admit a shape of job for which the estimate saw room. While it
// lasts, such jobs can be parked there but count on nothing. After it, one at a time tries again.
type doubt struct {
	until   time.Time
	length  time.Duration
	message string
	trial   *job
}

// doubted tells whether the worker's room is not to be believed for this class.
func (s *state) doubted(w *worker, c *class, now time.Time) bool {
	if len(w.doubts) == 0 {
		return false
	}
	d := w.doubts[c.shape]
	if d == nil {
		return false
	}
	if d.until.After(now) {
		s.replanAt = earliest(s.replanAt, d.until)
		return true
	}
	return d.trial != nil && d.trial.phase == placed && d.trial.at == w && w.offer(d.trial).verdict < reserved
}

func (w *worker) doubt(c *class, message string, now time.Time) {
	d := w.doubts[c.shape]
	if d == nil {
		maps.DeleteFunc(w.doubts, func(_ string, d *doubt) bool { return now.Sub(d.until) > maxDoubt })
		d = &doubt{}
		w.doubts[c.shape] = d
	}
	if d.message = message; !d.until.After(now) {
		d.length = min(max(2*d.length, firstDoubt), maxDoubt)
		d.until = now.Add(d.length)
	}
}

// offerChanged settles the ledger at once, so that a pass never sees a promise beside its usage.
func (s *state) offerChanged(j *job, w *worker, now time.Time) {
	s.lookAt(j)
	o, v := s.optionOn(j, w), w.offer(j).verdict
	if d := w.doubts[j.class.shape]; d != nil && v >= reserved {
		if d.until = now; d.trial == j && j.phase == placed {
			delete(w.doubts, j.class.shape)
		}
	}
	switch {
	case j.at == w && j.phase != waiting:
		j.keepPromises()
	case o == nil || j.phase == direct || j.phase == unplanned:
	case v == admitted || v >= preempting && j.at == w:
		if j.at == w && v >= reserved {
			j.lane.surprised = now
		}
		s.follow(j, o, v, now)
	}
}

// follow places a job where the worker has already decided in its favour.
func (s *state) follow(j *job, o *option, v verdict, now time.Time) {
	t := byFreeQuota
	if v == preempting {
		t = byPreemption
	}
	s.place(j, o, t, o.claims(j.class.demand), now)
}

// review looks at one job after its request, offers, worker or timer changed.
func (s *state) review(j *job, now time.Time) {
	if j.phase == gone {
		return
	}
	s.touch(j)
	if s.reach(j, now) != j.class.group.reach {
		s.reclassify(j, now)
	}
	switch {
	case !s.byCapacity() || j.Pinned != "":
		s.dispatchDirectly(j, now)
	case j.phase == unplanned:
		s.adopt(j, now)
	case j.phase == placed:
		s.reviewPlacement(j, now)
	case j.at != nil:
		if o := s.optionOn(j, j.at); o != nil && o.couldHold(j.class.demand) {
			s.park(j, o)
		} else {
			s.unpark(j)
		}
	}
	if j.phase == waiting {
		if s.reach(j, now) != j.class.group.reach {
			s.lookAt(j)
		}
		s.probe(j, now)
	}
}

// adopt keeps the best of the offers that a job already has.
func (s *state) adopt(j *job, now time.Time) {
	var best *option
	var bestVerdict verdict
	var bestTier tier
	for _, w := range s.offers[client.ObjectKeyFromObject(j.Workloads[0])] {
		o, v := s.optionOn(j, w), w.offer(j).verdict
		if o == nil || v == absent || !o.available(j.class.group) || v < preempting && !o.couldHold(j.class.demand) {
			continue
		}
		v = max(v, undecided)
		if t := o.room(j.class, j.priority); best == nil || v > bestVerdict || v == bestVerdict && t < bestTier {
			best, bestVerdict, bestTier = o, v, t
		}
	}
	if bestVerdict >= preempting {
		s.follow(j, best, bestVerdict, now)
	} else {
		s.wait(j, best, now)
	}
}

// available tells whether any mode may nominate the worker.
func (o *option) available(g *group) bool {
	return o.barred == "" && o.paused == "" && g.permits(o.worker)
}

// reviewPlacement takes a promise back when the worker does not honour it.
func (s *state) reviewPlacement(j *job, now time.Time) {
	w := j.at
	o, offer := s.optionOn(j, w), w.offer(j)
	if o == nil || !o.available(j.class.group) {
		s.wait(j, nil, now)
		return
	}
	if offer.verdict >= reserved {
		return
	}
	usable := o.couldHold(j.class.demand)
	if !usable && j.tier != byProbe && offer.verdict != preempting {
		s.wait(j, nil, now)
		return
	}
	if !usable {
		o = nil
	}

	since := latest(j.since, offer.since)
	deadline, message := now.Add(patience), offer.message
	switch offer.verdict {
	case preempting:
		deadline, message = since.Add(maxPreemption), "the jobs that it preempted are slow to leave"
	case pending:
		if deadline = since.Add(patience); j.tier == byProbe || j.tier == byChance {
			deadline = now
		}
	case undecided:
		deadline = earliest(latest(since, w.lastVerdict).Add(silence), since.Add(maxSilence))
		message = "its Kueue has not answered the offer"
	}
	switch {
	case o != nil && offer.verdict != preempting && !stillFits(j, o):
		// Somebody else was quicker, which is no reason to doubt the estimate.
		if offer.verdict == absent {
			o = nil
		}
		s.wait(j, o, now)
	case deadline.After(now):
		s.remind(j, earliest(deadline, now.Add(patience)))
	default:
		if o != nil {
			w.doubt(j.class, message, now)
		}
		s.wait(j, o, now)
	}
}

// stillFits tells whether the estimate would make the job's promise again.
func stillFits(j *job, o *option) bool {
	for _, promise := range j.promises {
		j.at.release(promise)
	}
	defer j.keepPromises()
	if o.room(j.class, j.priority) != noRoom {
		return true
	}
	if j.tier == byPreemption {
		return o.preempt(j.class.least, j.priority) != nil
	}
	// A preemptor's promise overbooks the queue until its victims have left, at nobody else's expense.
	for other := range j.at.placed {
		if other.tier == byPreemption && j.at.offer(j).verdict != pending {
			return true
		}
	}
	return false
}
