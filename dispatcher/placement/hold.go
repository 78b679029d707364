package placement

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// idleBudget is the share of a job's workers that holds may leave idle over time.
	idleBudget = 0.02
	// maxHeld is the share of a pool that several jobs may hold at once. One job may hold any.
	maxHeld = 0.2
	// maxRest bounds the pause after a hold, in multiples of its length.
	maxRest = 8
	// firstStall is how much work, in multiples of its own size, may pass a job elsewhere while its
	// hold gains nothing, before the hold moves there. It doubles each time, so that a hold ends.
	firstStall = 8
	// firstLull is how long a hold may keep room idle and gain nothing, as behind a service that never
	// ends. It doubles each time, so that a hold outlasts any work that does end.
	firstLull = time.Hour
	// yieldFor is a little longer than Kueue takes to reconsider its pending Workloads.
	yieldFor = 1300 * time.Millisecond
)

// starvation is what keeps smaller jobs from passing a large one for ever. Once they have taken as
// much as it needs, it holds the room that appears on one worker, and they fill the others.
type starvation struct {
	// passed is the work that went ahead of the job, in multiples of its size, last on passedOn.
	passed   float64
	passedOn *worker

	holdOn    *worker
	holdSince time.Time
	stalls    int
	missing   float64
	// nearest is the least that has been missing on that worker, first at gainedAt.
	nearest  float64
	gainedAt time.Time
	// share is how much of its workers' quota the job needs.
	share float64
	// idle is the share of the job's workers that the hold left idle at idleAt, and wasted its integral.
	idle   float64
	idleAt time.Time
	wasted time.Duration
	// lanes are those that it could hold in, which rest after it.
	lanes []*lane
}

// savedRoom is kept from jobs of lower rank. Its holder is nil when it is left to the worker.
type savedRoom struct {
	claims []claim
	holder *job
	short  []*cell
}

func (p *pass) save(room savedRoom) {
	p.saved = append(p.saved, room)
	room.book(1)
}

func (p *pass) bookSaved(sign int64) {
	for _, room := range p.saved {
		room.book(sign)
	}
}

func (r savedRoom) book(sign int64) {
	addClaims(r.claims, sign)
	for _, c := range r.short {
		if c.holder = nil; sign > 0 {
			c.holder = r.holder
		}
	}
}

// savedFrom tells whether a job that is ahead of j holds room that j would use.
func (o *option) savedFrom(j *job) bool {
	for c := range o.cells {
		if c.holder != nil && c.holder.before(j.rank) {
			return true
		}
	}
	return false
}

// overtake charges a job that gets room to the waiting jobs that were ahead of it there.
func (s *state) overtake(j *job, o *option) {
	if o.queue == nil {
		return
	}
	charge := func(f *job) {
		if f.phase == waiting && f.before(j.rank) {
			f.passed += j.shareOf(f)
			f.passedOn = o.worker
		}
	}
	for _, l := range o.worker.lanes {
		if l.front != nil && l.front.holdOn == nil && l.tree == o.queue.tree {
			charge(l.front)
		}
	}
	for _, holder := range s.holders {
		if slices.Contains(holder.lanes, o.lane) {
			charge(holder)
		}
	}
}

// shareOf is how much of another job's demand j takes, on average over that job's resources.
func (j *job) shareOf(other *job) float64 {
	var sum, n float64
	for i, name := range other.profile.resources {
		if name == corev1.ResourcePods && len(other.profile.resources) > len(other.profile.parts) {
			continue
		}
		if n++; slices.Contains(j.profile.resources, name) {
			sum += min(1, float64(j.class.least[slices.Index(j.profile.resources, name)])/float64(max(1, other.class.least[i])))
		}
	}
	return sum / max(n, 1)
}

// hold saves room for a starving job on one of the options that it leads, and tells whether it did.
func (p *pass) hold(j *job, leads []*option) bool {
	if j.holdOn == nil && j.passed < 0.999 {
		return false
	}
	options := slices.DeleteFunc(slices.Clone(leads), func(o *option) bool {
		return o.queue == nil || o.fit(j.class.least, whenDrained, nil) == noRoom || p.doubted(o.worker, j.class, p.now)
	})
	if len(options) == 0 {
		return false
	}
	if j.holdOn == nil {
		for _, o := range options {
			if o.lane.restUntil.After(p.now) {
				p.replanAt = earliest(p.replanAt, o.lane.restUntil)
				return false
			}
		}
		j.holdSince, j.idleAt = p.now, p.now
	}
	o := j.holdTarget(options)
	room := savedRoom{holder: j}
	o.fit(j.class.least, whenDrained, &room.claims)
	for _, c := range room.claims {
		if claimed(room.claims, c.cell) > c.cell.available() {
			room.short = append(room.short, c.cell)
		}
	}
	missing := shortfall(room.claims)
	if o.worker != j.holdOn || missing < j.missing {
		j.passed = 0
	}
	if o.worker != j.holdOn || missing < j.nearest || j.idle == 0 {
		j.nearest, j.gainedAt = missing, p.now
	}
	j.holdOn, j.missing = o.worker, missing
	if j.account(room, options, p.now); j.idle > 0 {
		lapse := j.gainedAt.Add(firstLull << j.lapsed)
		if !lapse.After(p.now) {
			j.lapsed++
			j.endHold(p.now)
			return false
		}
		p.replanAt = earliest(p.replanAt, lapse)
	}
	p.save(room)
	p.park(j, o)
	p.makeWay(j, leads)
	return true
}

// makeWay lets the next job lead a holder's other lanes. With one hold at a time, large jobs
// would get no more than one worker's turnover, however large the fleet.
func (p *pass) makeWay(j *job, leads []*option) {
	if p.held[j.profile.pool] += j.share; p.held[j.profile.pool]+j.share > maxHeld {
		return
	}
	for _, o := range leads {
		if o.lane != j.lane {
			o.lane.front = nil
		}
	}
}

func (j *job) holdTarget(options []*option) *option {
	target := j.holdOn
	if target != nil && j.passed >= float64(int(firstStall)<<j.stalls) {
		j.stalls++
		target, j.passed = j.passedOn, 0
	}
	if i := slices.IndexFunc(options, func(o *option) bool { return o.worker == target }); i >= 0 {
		return options[i]
	}
	return j.closest(options)
}

// account adds up the room that the hold has left idle.
func (j *job) account(room savedRoom, options []*option, now time.Time) {
	j.wasted += time.Duration(j.idle * float64(now.Sub(j.idleAt)))
	j.idle, j.share, j.idleAt, j.lanes = 0, 0, now, j.lanes[:0]
	for _, o := range options {
		j.lanes = append(j.lanes, o.lane)
	}
	for _, short := range room.short {
		var total float64
		for _, o := range j.profile.options {
			if o.open && o.queue != nil && o.queue.cells[short.key] != nil {
				total += float64(o.queue.cells[short.key].size())
			}
		}
		j.idle = max(j.idle, float64(short.available())/max(total, 1))
		j.share = max(j.share, float64(claimed(room.claims, short))/max(total, 1))
	}
}

// endHold lets the lanes rest for as long as it takes to bring the waste within the budget.
func (j *job) endHold(now time.Time) {
	if j.holdOn == nil {
		return
	}
	wasted := float64(j.wasted) + j.idle*float64(now.Sub(j.idleAt))
	limit := now.Add(maxRest * now.Sub(j.holdSince))
	for _, l := range j.lanes {
		paid := latest(l.restUntil, j.holdSince).Add(time.Duration(wasted / idleBudget))
		l.restUntil = latest(l.restUntil, earliest(paid, limit))
	}
	j.starvation = starvation{}
}

// yielded is room that has just come free, and that the worker gets a moment to hand out by its own
// rules. A new offer would otherwise always be ahead of the Workloads that have been waiting there.
type yielded struct {
	worker  *worker
	holding *holding
	until   time.Time
}

func (s *state) yield(w *worker, h *holding, now time.Time) {
	if q := w.queues[h.queue]; q != nil && (q.tree.foreign > 0 || q.sharesFairly() && len(s.parked) > 0) {
		s.expireYielded(now)
		s.yielded = append(s.yielded, yielded{worker: w, holding: h, until: now.Add(yieldFor)})
	}
}

func (s *state) expireYielded(now time.Time) {
	for len(s.yielded) > 0 && !s.yielded[0].until.After(now) {
		s.yielded = s.yielded[1:]
	}
}

func (p *pass) saveYielded() {
	p.expireYielded(p.now)
	for _, y := range p.yielded {
		if q := y.worker.queues[y.holding.queue]; q != nil {
			var room savedRoom
			for _, c := range y.holding.claims {
				room.claims = append(room.claims, claim{cell: q.cell(c.key), amount: c.amount})
			}
			p.save(room)
			p.replanAt = earliest(p.replanAt, y.until)
		}
	}
}
