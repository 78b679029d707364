package placement

import (
	"math"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// preemption is how a worker's Kueue is expected to make room for a job.
type preemption struct {
	claims  []claim
	victims []*holding
	// cost counts the victims that would not be evicted anyway, and highest is their top priority.
	cost    int
	highest int32
	// over is set once the job has lost the placement that this was for.
	over bool
}

func allows(policy kueue.PreemptionPolicy, preemptor, victim int32) bool {
	// An offer is newer than all that runs, so LowerOrNewerEqualPriority comes to LowerPriority.
	return policy == kueue.PreemptionPolicyAny || enabled(policy) && victim < preemptor
}

func enabled(policy kueue.PreemptionPolicy) bool {
	return policy != "" && policy != kueue.PreemptionPolicyNever
}

func (q *queue) reclaims() bool {
	return q.Spec.Preemption != nil && len(q.tree.queues) > 1 && enabled(q.Spec.Preemption.ReclaimWithinCohort)
}

// mayPreempt is a quick test of whether a job of this priority could have any victim.
func (q *queue) mayPreempt(priority int32) bool {
	return q.Spec.Preemption != nil && (q.reclaims() ||
		len(q.holdings) > 0 && allows(q.Spec.Preemption.WithinClusterQueue, priority, q.holdings[0].priority))
}

// preempt follows Kueue's classic preemption. It returns nil if that cannot make room.
//
// A victim stays in the ledger until it has left, beside the promise to its preemptor. So a second
// preemptor can count only on what the first leaves over.
func (o *option) preempt(amounts []int64, priority int32) *preemption {
	if o.queue == nil || !o.queue.mayPreempt(priority) || o.queue.blocks(priority) {
		return nil
	}
	flavors := 0
	for _, n := range o.needs {
		flavors = max(flavors, len(n.flavors))
	}
	for k := range flavors {
		var claims []claim
		for i := range o.needs {
			n := &o.needs[i]
			cells, t := o.pick(n, amounts, atOnce, nil)
			if t == noRoom {
				cells = n.flavors[min(k, len(n.flavors)-1)]
			}
			claims = n.claim(claims, cells, amounts)
		}
		search := victimSearch{queue: o.queue, claims: claims, priority: priority, borrow: true}
		if p := search.run(); p != nil {
			return p
		}
		if search.borrow = false; o.queue.reclaims() {
			if p := search.run(); p != nil {
				return p
			}
		}
	}
	return nil
}

type victimSearch struct {
	queue    *queue
	claims   []claim
	priority int32
	// borrow is whether the job may end up above its queue's nominal quota.
	borrow bool
	short  []*cell
}

func (v *victimSearch) lacks(c *cell) bool {
	amount := claimed(v.claims, c)
	return amount > c.available() || !v.borrow && c.used+amount > c.quota
}

func (v *victimSearch) fits() bool { return !slices.ContainsFunc(v.short, v.lacks) }

func (v *victimSearch) run() *preemption {
	v.short = nil
	for _, c := range v.claims {
		if claimed(v.claims, c.cell) > c.cell.quota && !v.borrow || c.amount > c.cell.quota && !v.mayExceedNominal() {
			return nil
		}
		if v.lacks(c.cell) {
			v.short = append(v.short, c.cell)
		}
	}
	var evicted []*holding
	for h := range v.candidates {
		addClaims(h.claims, -1)
		if evicted = append(evicted, h); v.fits() {
			break
		}
	}
	found := len(evicted) > 0 && v.fits()
	p := &preemption{claims: v.claims, highest: math.MinInt32}
	// Spare those that turn out not to be needed, the most valuable first.
	for _, h := range slices.Backward(evicted) {
		if addClaims(h.claims, 1); found && !v.fits() {
			addClaims(h.claims, -1)
			p.victims = append(p.victims, h)
		}
	}
	for _, h := range p.victims {
		if addClaims(h.claims, 1); !h.doomed() {
			p.cost, p.highest = p.cost+1, max(p.highest, h.priority)
		}
	}
	if !found {
		return nil
	}
	return p
}

// mayExceedNominal tells whether Kueue preempts at all for a job larger than its queue's own quota.
func (v *victimSearch) mayExceedNominal() bool {
	return v.borrowPolicy() != nil || v.queue.parent != nil && v.queue.parent.parent != nil
}

func (v *victimSearch) borrowPolicy() *kueue.BorrowWithinCohort {
	if b := v.queue.Spec.Preemption.BorrowWithinCohort; b != nil && b.Policy == kueue.BorrowWithinCohortPolicyLowerPriority {
		return b
	}
	return nil
}

// candidates yields those that leave anyway, then borrowers in the cohort, then the queue's own.
func (v *victimSearch) candidates(yield func(*holding) bool) {
	policy := v.queue.Spec.Preemption
	from := func(q *queue, rule kueue.PreemptionPolicy, doomed bool) bool {
		for _, h := range q.holdings {
			if !allows(rule, v.priority, h.priority) {
				break
			}
			if h.doomed() == doomed && v.helps(h) && !yield(h) {
				return false
			}
		}
		return true
	}
	for _, doomed := range []bool{true, false} {
		for _, q := range v.queue.tree.queues {
			if q != v.queue && !from(q, policy.ReclaimWithinCohort, doomed) {
				return
			}
		}
		if !from(v.queue, policy.WithinClusterQueue, doomed) {
			return
		}
	}
}

// helps tells whether evicting h frees something that the job lacks and may take.
func (v *victimSearch) helps(h *holding) bool {
	for _, theirs := range h.claims {
		for _, ours := range v.short {
			if theirs.cell == ours || theirs.key == ours.key && v.mayReclaim(ours, theirs.cell, h.priority) {
				return true
			}
		}
	}
	return false
}

func (v *victimSearch) mayReclaim(ours, theirs *cell, priority int32) bool {
	above := func(c *cell) bool {
		for a := ours; a != nil; a = a.parent {
			if a == c {
				return true
			}
		}
		return false
	}
	// They must be borrowing at every level up to the cohort that both queues share.
	for ; !above(theirs); theirs = theirs.parent {
		if theirs.used <= theirs.quota {
			return false
		}
	}
	if !v.borrow {
		return true
	}
	for c, amount := ours, claimed(v.claims, ours); c != theirs; c = c.parent {
		if c.used+amount <= c.quota {
			return true
		}
		amount -= max(0, c.kept-c.used)
	}
	b := v.borrowPolicy()
	return b != nil && priority < v.priority && (b.MaxPriorityThreshold == nil || priority <= *b.MaxPriorityThreshold)
}
