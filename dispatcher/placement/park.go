package placement

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxParked bounds the parked offers in a lane.
	maxParked = 2
	// parkDelay is how long a job leads a moving backlog before it is parked where nobody competes.
	// Room is likely to appear elsewhere first, and a new offer is admitted sooner than a parked one.
	parkDelay = 10 * time.Second
	// maxWithdrawn ends such parking for a job, as each withdrawal costs two requests.
	maxWithdrawn = 2
	// surpriseLasts is how long a lane counts as contested after it admitted a job without seeming to have room.
	surpriseLasts = 10 * time.Second
)

// lane is where jobs compete for the same cells of one ClusterQueue. Under admission fair sharing
// each LocalQueue has its own, so that the worker has each one's best job to choose from.
type lane struct {
	// front is the best waiting job that could run here, as of the pass frontPass.
	front     *job
	frontPass int
	// tree is that of the front's queue.
	tree   *tree
	parked []*job
	// wanted is set during a pass where the front is closest to fitting. Others go elsewhere if they can.
	wanted bool
	// surprised is when the worker last admitted a parked job for which we had seen no room.
	surprised time.Time
	// restUntil is when room may be saved again, after a hold has left some idle.
	restUntil time.Time
}

func (w *worker) lane(key string) *lane {
	if w.lanes[key] == nil {
		w.lanes[key] = &lane{}
	}
	return w.lanes[key]
}

func (s *state) front(l *lane) *job {
	if l.frontPass != s.passes {
		return nil
	}
	return l.front
}

func (s *state) park(j *job, o *option) {
	if j.lane == o.lane {
		return
	}
	s.unpark(j)
	j.at, j.lane = o.worker, o.lane
	j.lane.parked = append(j.lane.parked, j)
	s.parked.Insert(j)
	s.touch(j)
}

func (s *state) unpark(j *job) {
	if j.lane == nil {
		return
	}
	j.lane.parked = slices.DeleteFunc(j.lane.parked, func(other *job) bool { return other == j })
	j.at, j.lane = nil, nil
	s.parked.Delete(j)
	s.touch(j)
}

// contested tells whether the worker decides something here that we cannot: between our jobs and
// others', by fair sharing, or by rules that the estimate lacks. Then it needs offers to decide on.
func (p *pass) contested(j *job, o *option) bool {
	q := o.queue
	return q == nil || q.tree.foreign > 0 || q.sharesFairly() || p.now.Sub(o.lane.surprised) < surpriseLasts ||
		len(o.worker.doubts) > 0 && o.worker.doubts[j.class.shape] != nil ||
		q.reclaims() && slices.ContainsFunc(q.tree.queues, func(other *queue) bool { return other != q && other.borrows() })
}

// hasSlot tells whether a job that is not the lane's front may be parked in it.
func (p *pass) hasSlot(j *job, o *option) bool {
	ahead := 0
	for _, other := range o.lane.parked {
		// Age alone is not worth the two requests of a swap.
		if other != j && (other.before(j.rank) || j.lane != o.lane && other.priority == j.priority) {
			ahead++
		}
	}
	return ahead < maxParked && !j.class.group.together && p.contested(j, o)
}

// standsBehindParked tells whether a StrictFIFO queue would hold a new offer behind one of our own.
func (p *pass) standsBehindParked(j *job, o *option) bool {
	if o.queue == nil || len(p.parked) == 0 || !o.queue.strict() {
		return false
	}
	for _, l := range o.worker.lanes {
		for _, other := range l.parked {
			if other.before(j.rank) && p.optionOn(other, o.worker).queue == o.queue {
				return true
			}
		}
	}
	return false
}

// block handles a job that has no room: it becomes the front of the lanes that have none yet, and
// is parked or has room saved for it if it is entitled to.
func (p *pass) block(j *job, roomLater bool) {
	j.profile.pool.scarce = true
	var leads, slots []*option
	for o := range p.candidates(j) {
		vacant := p.front(o.lane) == nil
		if !vacant && (j.at != nil || !p.hasSlot(j, o)) || !o.couldHold(j.class.demand) {
			continue
		}
		if vacant {
			o.lane.front, o.lane.frontPass, o.lane.tree = j, p.passes, nil
			if o.queue != nil {
				o.lane.tree = o.queue.tree
			}
		}
		// Any offer may preempt, which it must not while there is room elsewhere.
		if o.savedFrom(j) || roomLater && o.mightPreempt(j) {
			continue
		}
		if vacant {
			leads = append(leads, o)
		}
		if p.hasSlot(j, o) {
			slots = append(slots, o)
		}
	}
	if j.at != nil && roomLater && p.optionOn(j, j.at).mightPreempt(j) {
		p.unpark(j)
	}
	if p.hold(j, leads) {
		return
	}
	if len(leads) > 1 {
		l := j.closest(leads).lane
		l.wanted, p.wanted = true, append(p.wanted, l)
	}
	if j.at != nil {
		return
	}
	if len(slots) == 0 && len(leads) > 0 && j.withdrawn < maxWithdrawn {
		if j.parkAt.IsZero() {
			if j.parkAt = p.now; j.nomination.Planned {
				j.parkAt = p.now.Add(parkDelay)
			}
		}
		if slots = leads; j.parkAt.After(p.now) {
			p.replanAt = earliest(p.replanAt, j.parkAt)
			return
		}
	}
	if len(slots) > 0 {
		p.park(j, j.closest(slots))
	}
}

func (o *option) mightPreempt(j *job) bool {
	return o.queue == nil || o.queue.mayPreempt(j.priority)
}

// closest picks the option on which the job is likely to run soonest.
func (j *job) closest(options []*option) *option {
	var best *option
	var least float64
	for _, o := range options {
		missing := shortfall(o.claims(j.class.demand))
		if best == nil || cmp.Or(
			trueFirst(o.preferred, best.preferred),
			cmp.Compare(missing, least),
			trueFirst(o.worker == j.at, best.worker == j.at),
			cmp.Compare(len(o.lane.parked), len(best.lane.parked)),
			// More jobs end sooner.
			cmp.Compare(len(best.worker.holdings), len(o.worker.holdings))) < 0 {
			best, least = o, missing
		}
	}
	return best
}

// trimParked withdraws the offers that would take room from a job that is ahead of them, or be in its way.
func (p *pass) trimParked() {
	for _, j := range ranked(p.parked) {
		o := p.optionOn(j, j.at)
		anchor := j.class.group.anchor(j.profile.options)
		if o.savedFrom(j) || anchor != nil && anchor != j.at || j.inTheWay(o) || p.front(o.lane) != j && !p.hasSlot(j, o) {
			p.unpark(j)
			j.withdrawn++
			// It may be entitled to a place in another lane.
			j.parkAt, p.replanAt = time.Time{}, earliest(p.replanAt, p.now.Add(time.Second))
		}
	}
}

// inTheWay tells whether a parked offer heads a StrictFIFO queue in which an older job was promised room.
func (j *job) inTheWay(o *option) bool {
	if o.queue == nil || !o.queue.strict() {
		return false
	}
	for other := range j.at.placed {
		if other.priority == j.priority && other.before(j.rank) && string(other.promises[0].queue) == o.queue.Name && j.at.offer(other).verdict == absent {
			return true
		}
	}
	return false
}
