package placement

import (
	"slices"
	"time"
)

// maxFailed bounds the classes of a group that later ones are compared with.
const maxFailed = 32

// pass is one walk through the heads of the backlog, in order of rank.
type pass struct {
	*state
	now time.Time
	// saved is the room that is booked only for the length of the pass, for jobs that are owed it.
	saved  []savedRoom
	wanted []*lane
	// held is the share of each pool that jobs hold.
	held map[*pool]float64
	// exhausted are the groups whose smallest job would find nothing.
	exhausted map[*group]bool
}

// turn is a job's place in the walk.
type turn struct {
	rank
	job *job
	// behind is set when the head of its class found no room, so that it can only be parked.
	behind bool
}

func (t turn) Before(other turn) bool { return t.before(other.rank) }

func (s *state) runPass(now time.Time) {
	s.passes++
	p := &pass{state: s, now: now, held: map[*pool]float64{}, exhausted: map[*group]bool{}}
	p.saveYielded()
	p.promoteParked()
	p.spareVictims()

	var turns minHeap[turn]
	for _, g := range s.groups {
		if g.failed = nil; len(g.waiting) > 0 {
			head := g.waiting[0].waiting[0]
			turns.push(turn{rank: head.rank, job: head})
		}
	}
	for len(turns) > 0 {
		t := turns.pop()
		c := t.job.class
		if p.visit(t) {
			if i, _ := c.search(t.rank); i+1 < len(c.waiting) {
				turns.push(turn{rank: c.waiting[i+1].rank, job: c.waiting[i+1], behind: true})
			}
		}
		if !t.behind {
			if next := p.nextHead(c.group, t.rank); next != nil {
				turns.push(turn{rank: next.rank, job: next})
			}
		}
	}
	p.trimParked()
	p.bookSaved(-1)
	s.holders = nil
	for _, room := range p.saved {
		if room.holder != nil {
			s.holders = append(s.holders, room.holder)
		}
	}
	for _, l := range p.wanted {
		l.wanted = false
	}
}

// nextHead returns the group's first head after a rank that is worth a visit.
func (p *pass) nextHead(g *group, after rank) *job {
	if p.exhausted[g] {
		return nil
	}
	i, found := g.search(after)
	if found {
		i++
	}
	for _, c := range g.waiting[i:] {
		if !slices.ContainsFunc(g.failed, func(failed failure) bool { return failed.stops(c) }) {
			return c.waiting[0]
		}
	}
	return nil
}

// visit places or parks a job. It tells whether the job stays parked, so that the next of its class may be too.
func (p *pass) visit(t turn) bool {
	j := t.job
	c := j.class
	if p.reasonOf(c) != ReasonNoRoom {
		return false
	}
	p.visits++
	found := p.search(j, t.behind)
	if found.option != nil {
		p.place(j, found.option, found.tier, found.claims(c), p.now)
		if j.preemption = found.preemption; found.preemption != nil {
			for _, victim := range found.preemption.victims {
				if !victim.doomed() {
					victim.preemption = found.preemption
				}
			}
		}
		return false
	}
	if p.block(j, found.roomLater); j.at != nil {
		return true
	}
	// A doubt is about one size, and says nothing of the others.
	if !found.doubts {
		p.fail(j)
	}
	return false
}

// failure is a class that a pass could do nothing for.
type failure struct {
	*class
	// reached are the workers that the ordered policy has opened to it, if it has not opened all.
	reached []*option
}

// stops tells whether c would fail too. If it is too large for a reached worker, it reaches a later one.
func (f failure) stops(c *class) bool {
	return c.covers(f.demand) && !slices.ContainsFunc(f.reached, func(o *option) bool { return !o.couldHold(c.demand) })
}

// fail spares the pass the jobs that would fare no better than j.
func (p *pass) fail(j *job) {
	c, g := j.class, j.class.group
	g.failed = slices.DeleteFunc(g.failed, func(failed failure) bool { return failed.covers(c.demand) })
	if len(g.failed) >= maxFailed {
		return
	}
	f := failure{class: c}
	if g.reach > 0 {
		f.reached = slices.DeleteFunc(slices.Collect(p.candidates(j)), func(o *option) bool { return !o.couldHold(c.demand) })
	} else {
		p.exhausted[g] = g.floor.covers(c.demand) || len(g.waiting) > maxFailed && p.hopeless(g, j.rank)
	}
	g.failed = append(g.failed, f)
}

// hopeless tells whether no job of the group from this rank on could be placed or parked.
func (p *pass) hopeless(g *group, from rank) bool {
	smallest := &job{rank: from, profile: g.profile, class: g.floor}
	if p.search(smallest, false).option != nil {
		return false
	}
	for o := range p.candidates(smallest) {
		if (p.front(o.lane) == nil || p.hasSlot(smallest, o)) && o.couldHold(g.floor.demand) {
			return false
		}
	}
	return true
}

// promoteParked promises room to the offers that stand where it has appeared, as the worker admits
// them whatever we think.
func (p *pass) promoteParked() {
	for _, j := range ranked(p.parked) {
		o := p.optionOn(j, j.at)
		if t := o.room(j.class, j.priority); t != noRoom && !p.doubted(j.at, j.class, p.now) {
			p.place(j, o, t, o.claims(j.class.demand), p.now)
		}
	}
}

// spareVictims sends a preemptor to room that has appeared before its offer was made.
func (p *pass) spareVictims() {
	roomless := map[*class]bool{}
	for _, j := range ranked(p.preemptors) {
		if j.at.offer(j).verdict != absent {
			p.preemptors.Delete(j)
		} else if !roomless[j.class] {
			found := p.searchRoom(j)
			if roomless[j.class] = found.option == nil || found.tier == byChance; !roomless[j.class] {
				p.place(j, found.option, found.tier, found.claims(j.class), p.now)
			}
		}
	}
}
