package placement

import (
	"cmp"
	"iter"
)

const (
	// maxUnanswered bounds the offers to a worker whose room is unknown.
	maxUnanswered = 4
	// ample is the utilisation below which room is no longer scarce.
	ample = 0.4
	// enoughPreemptions ends the search for the cheapest preemption in a large fleet.
	enoughPreemptions = 16
)

// choice is a worker for a job, and how it would make room.
type choice struct {
	option     *option
	tier       tier
	preemption *preemption
	// saved are the claims on room that is saved for another job, and so does not look free.
	saved []claim
}

func (c choice) claims(of *class) []claim {
	if c.preemption != nil {
		return c.preemption.claims
	}
	if c.saved != nil {
		return c.saved
	}
	return c.option.claims(of.demand)
}

// finding is the best choice, if there is any, and what else the search came across.
type finding struct {
	choice
	// roomLater is set when a worker has room that is held, or that the ordered policy has not opened yet.
	roomLater bool
	doubts    bool
}

// eligible yields the open options of a job, and whether the ordered policy has reached each.
func (s *state) eligible(j *job) iter.Seq2[*option, bool] {
	return func(yield func(*option, bool) bool) {
		g, options := j.class.group, s.optionsOf(j.profile)
		anchor, reached := g.anchor(options), 0
		for i := range options {
			o := &options[i]
			if !o.open || !g.permits(o.worker) || anchor != nil && anchor != o.worker {
				continue
			}
			if g.reach > 0 && o.couldHold(j.class.demand) {
				reached++
			}
			if !yield(o, reached <= g.reach) {
				return
			}
		}
	}
}

// candidates yields the options that a job may use now.
func (s *state) candidates(j *job) iter.Seq[*option] {
	return func(yield func(*option) bool) {
		for o, reached := range s.eligible(j) {
			if !reached || !yield(o) {
				return
			}
		}
	}
}

// anchor is the worker in service that has most of the siblings that must stay together, or nil.
func (g *group) anchor(options []option) (anchor *worker) {
	if !g.together {
		return nil
	}
	most := 0
	for i := range options {
		if o := &options[i]; o.barred == "" && o.paused == "" && o.worker.siblings[g.siblings] > most {
			anchor, most = o.worker, o.worker.siblings[g.siblings]
		}
	}
	return anchor
}

// search finds the best worker for a job. It turns to preemption only if no eligible worker has room.
func (p *pass) search(j *job, behind bool) finding {
	if pool := j.profile.pool; pool.scarce {
		pool.scarce = p.meanUtilisation(j) >= ample
	}
	f := p.searchRoom(j)
	if behind {
		f.option = nil
	}
	if f.option != nil || f.roomLater {
		return f
	}
	if !behind {
		f.choice = p.searchPreemption(j)
	}
	if len(p.saved) == 0 {
		return f
	}
	p.bookSaved(-1)
	saved := p.searchRoom(j)
	if saved.option != nil && f.option != nil {
		saved.saved = saved.claims(j.class)
	}
	p.bookSaved(1)
	switch {
	case saved.option == nil && !saved.roomLater:
	case f.option != nil:
		// Room that is saved for another job is still better than a victim.
		return saved
	default:
		f.roomLater = saved.roomLater || saved.option.savedFrom(j)
	}
	return f
}

func (p *pass) meanUtilisation(j *job) float64 {
	var sum, n float64
	for o := range p.eligible(j) {
		sum, n = sum+o.utilisation(), n+1
	}
	return sum / max(n, 1)
}

func (p *pass) searchRoom(j *job) finding {
	f := finding{choice: choice{tier: noRoom}}
	for o, reached := range p.eligible(j) {
		if f.option != nil && (!reached || f.tier == byFreeQuota && j.prefer(o, f.option) >= 0) {
			continue
		}
		t := o.room(j.class, j.priority)
		if t == noRoom || t > f.tier || t == f.tier && j.prefer(o, f.option) >= 0 {
			continue
		}
		switch {
		case p.doubted(o.worker, j.class, p.now):
			f.doubts = true
		case t == byChance && o.worker.unanswered() >= maxUnanswered, p.standsBehindParked(j, o):
		case !reached:
			f.roomLater = true
		default:
			f.choice = choice{option: o, tier: t}
		}
	}
	return f
}

func (w *worker) unanswered() (n int) {
	for j := range w.placed {
		if w.offer(j).verdict < preempting {
			n++
		}
	}
	return n
}

func (p *pass) searchPreemption(j *job) choice {
	var best choice
	found := 0
	for o := range p.candidates(j) {
		if o.queue == nil || !o.queue.mayPreempt(j.priority) || o.savedFrom(j) || p.standsBehindParked(j, o) || p.doubted(o.worker, j.class, p.now) ||
			found >= enoughPreemptions && o.worker != j.at && (best.option.preferred || !o.preferred) {
			continue
		}
		plan := o.preempt(j.class.full, j.priority)
		if plan == nil && j.class.shrinks {
			plan = o.preempt(j.class.least, j.priority)
		}
		if plan == nil {
			continue
		}
		found++
		// Where the job is parked, the worker is about to preempt for it anyway.
		if best.option == nil || cmp.Or(
			trueFirst(o.worker == j.at, best.option.worker == j.at),
			trueFirst(plan.cost == 0, best.preemption.cost == 0),
			trueFirst(o.preferred, best.option.preferred),
			cmp.Compare(plan.highest, best.preemption.highest),
			cmp.Compare(plan.cost, best.preemption.cost),
			j.prefer(o, best.option)) < 0 {
			best = choice{option: o, tier: byPreemption, preemption: plan}
		}
	}
	return best
}

// prefer compares two workers that have equal room. Zero leaves it to the pool's order.
func (j *job) prefer(a, b *option) int {
	if a.preferred != b.preferred {
		return trueFirst(a.preferred, b.preferred)
	}
	if g := j.class.group; g.siblings != "" {
		if g.together {
			// The first sibling chooses for all, so it takes the emptiest worker whatever the policy.
			return cmp.Compare(a.utilisation(), b.utilisation())
		}
		if c := cmp.Compare(a.worker.siblings[g.siblings], b.worker.siblings[g.siblings]); c != 0 {
			return c
		}
	}
	switch policy := j.profile.pool.Policy; {
	case policy == Ordered:
		return 0
	case a.lane.wanted != b.lane.wanted:
		return trueFirst(b.lane.wanted, a.lane.wanted)
	case j.profile.pool.scarce:
		return cmp.Compare(a.gap(j.class.full), b.gap(j.class.full))
	case policy == Pack:
		return cmp.Compare(b.utilisation(), a.utilisation())
	default:
		return cmp.Compare(a.utilisation(), b.utilisation())
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
