package placement

import (
	"math"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// tier is how a worker would make room for a job. Earlier ones are better.
type tier int

const (
	byFreeQuota tier = iota
	byBorrowing
	byShrinking
	byChance // the worker's room is unknown
	byPreemption
	byProbe
	noRoom
)

// horizon is which room a fit may count on.
type horizon int

const (
	atOnce horizon = iota
	whenDrained
	atBest
)

func (h horizon) room(c *cell) int64 {
	switch h {
	case atOnce:
		return c.available()
	case whenDrained:
		return c.drained()
	default:
		return c.potential()
	}
}

// fit picks a flavor for each need as Kueue would, and returns byFreeQuota, byBorrowing or noRoom.
// If out is not nil, it gets the claims.
func (o *option) fit(amounts []int64, h horizon, out *[]claim) tier {
	var buffer [8]claim
	claims, result := buffer[:0], byFreeQuota
	for i := range o.needs {
		n := &o.needs[i]
		cells, t := o.pick(n, amounts, h, claims)
		if result = max(result, t); t == noRoom {
			break
		}
		if out != nil || o.shared {
			before := len(claims)
			claims = n.claim(claims, cells, amounts)
			if h == atOnce {
				addClaims(claims[before:], 1)
			}
		}
	}
	if h == atOnce {
		addClaims(claims, -1)
	}
	if out != nil && result != noRoom {
		*out = append([]claim(nil), claims...)
	}
	return result
}

func (n *need) claim(claims []claim, cells []*cell, amounts []int64) []claim {
	for k, c := range cells {
		claims = append(claims, claim{key: c.key, cell: c, amount: amounts[n.entries[k]], workload: n.workload})
	}
	return claims
}

// pick chooses the flavor of one need. For the horizon atOnce, the earlier claims are already booked.
func (o *option) pick(n *need, amounts []int64, h horizon, earlier []claim) ([]*cell, tier) {
	var borrowed []*cell
	for _, cells := range n.flavors {
		t := byFreeQuota
		for k, c := range cells {
			amount := amounts[n.entries[k]]
			if h != atOnce {
				amount += claimed(earlier, c)
			}
			if amount > h.room(c) {
				t = noRoom
				break
			}
			if c.used+amount > c.quota {
				t = byBorrowing
			}
		}
		if t == byFreeQuota || t == byBorrowing && !o.queue.avoidsBorrowing() {
			return cells, t
		}
		if t == byBorrowing && borrowed == nil {
			borrowed = cells
		}
	}
	if borrowed != nil {
		return borrowed, byBorrowing
	}
	return nil, noRoom
}

func claimed(claims []claim, c *cell) (sum int64) {
	for i := range claims {
		if claims[i].cell == c {
			sum += claims[i].amount
		}
	}
	return sum
}

func (q *queue) avoidsBorrowing() bool {
	return q.Spec.FlavorFungibility != nil && q.Spec.FlavorFungibility.WhenCanBorrow == kueue.TryNextFlavor
}

// couldHold tells whether the worker would admit the job if it had nothing else to do.
func (o *option) couldHold(d demand) bool {
	return o.open && o.fit(d.least, atBest, nil) != noRoom
}

// room is how the job would be admitted now without preemption.
func (o *option) room(c *class, priority int32) tier {
	if o.queue == nil {
		return byChance
	}
	t := o.fit(c.full, atOnce, nil)
	// Kueue shrinks a job only if it cannot preempt for the whole of it.
	if t == noRoom && c.shrinks && o.fit(c.least, atOnce, nil) != noRoom && o.preempt(c.full, priority) == nil {
		t = byShrinking
	}
	if t != noRoom && o.queue.blocks(priority) {
		return noRoom
	}
	return t
}

// claims is the room that the job takes if it is admitted now, or failing that, later.
func (o *option) claims(d demand) (claims []claim) {
	if o.fit(d.full, atOnce, &claims) != noRoom {
		return claims
	}
	if o.fit(d.least, atOnce, &claims) == noRoom {
		o.fit(d.least, atBest, &claims)
		return claims
	}
	amounts := slices.Clone(d.least)
	for low, high := 0.0, 1.0; high-low > 1e-4; {
		share := (low + high) / 2
		for i := range amounts {
			amounts[i] = d.least[i] + int64(share*float64(d.full[i]-d.least[i]))
		}
		if o.fit(amounts, atOnce, &claims) == noRoom {
			high = share
		} else {
			low = share
		}
	}
	return claims
}

// utilisation is the used share of the scarcest resource that the job needs.
func (o *option) utilisation() float64 {
	if o.loadVersion == o.worker.ledgerVersion {
		return o.load
	}
	o.load, o.loadVersion = 0, o.worker.ledgerVersion
	for _, n := range o.needs {
		for k := range n.entries {
			var used, size float64
			for _, cells := range n.flavors {
				used += float64(cells[k].used)
				size += float64(cells[k].size())
			}
			o.load = max(o.load, used/max(size, 1))
		}
	}
	// The count settles ties, as between workers whose room is unknown.
	o.load += 1e-12 * float64(len(o.worker.holdings))
	return o.load
}

// gap is how many times over the amounts would fit now.
func (o *option) gap(amounts []int64) float64 {
	times := math.Inf(1)
	for _, n := range o.needs {
		for k, i := range n.entries {
			var free int64
			for _, cells := range n.flavors {
				free = max(free, cells[k].available())
			}
			times = min(times, float64(free)/float64(max(amounts[i], 1)))
		}
	}
	return times
}

// size is the queue's own quota, or what it may borrow if it has none.
func (c *cell) size() int64 {
	if c.quota > 0 {
		return c.quota
	}
	return c.potential()
}

// shortfall stands for how long the claims would wait: what is missing of the scarcest resource,
// relative to the work whose end can free it.
func shortfall(claims []claim) (missing float64) {
	for _, c := range claims {
		total := claimed(claims, c.cell)
		missing = max(missing, float64(total-c.cell.available())/float64(max(c.cell.used+total, 1)))
	}
	return missing
}
