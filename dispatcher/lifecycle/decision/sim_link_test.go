package decision_test

import (
	"errors"
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// link is a process's connection to one worker, and its memory of how calls there have fared.
type link struct {
	*process
	worker          *worker
	copies          mirror[*api.Object]
	offers          mirror[*kueue.Workload]
	reachable, down bool

	calls                 []*call
	epoch                 int
	verified              bool
	refusal               decision.Refusal
	retryAt, refusedUntil time.Time
}

// call is a request, which is first served and then answered.
type call struct {
	step   decision.RemoteStep
	worker *worker
	epoch  int
	served bool
	answer answer
	err    error
}

func (c *call) serve() bool {
	c.served = true
	c.answer, c.err = c.worker.serve(c.step)
	return c.worker.logf("%s: serves %q (error %v)", c.worker.name, describeRemote(c.step), c.err)
}

// probe moves one stage towards the truth: from reachable over suspect to down, or back at once.
func (l *link) probe() bool {
	switch {
	case l.worker.cut && l.reachable:
		l.reachable = false
	case l.worker.cut && !l.down:
		l.down, l.worker.activeSince = true, time.Time{}
		l.hangUp()
	case !l.worker.cut && !l.reachable:
		if l.down {
			l.copies.list()
			l.offers.list()
			l.unverify()
		}
		if l.worker.activeSince.IsZero() {
			l.worker.activeSince = l.now
		}
		l.reachable, l.down = true, false
	default:
		return false
	}
	return l.wake(l.logf("dispatcher: finds %s reachable %t, down %t", l.worker.name, l.reachable, l.down))
}

func (l *link) connected() bool { return !l.worker.cut && !l.down }

func (l *link) watchCopies() bool {
	if l.blinkered && !l.oneIn(200) {
		return false
	}
	return l.wake(l.connected() && l.copies.watch() && l.logf("dispatcher: sees version %d of the copies on %s", l.copies.seen, l.worker.name))
}

func (l *link) watchOffers() bool {
	if !l.connected() || !l.offers.watch() {
		return false
	}
	l.unverify()
	return l.wake(l.logf("dispatcher: sees version %d of the offers on %s", l.offers.seen, l.worker.name))
}

func (l *link) unverify() {
	l.epoch++
	l.verified = false
}

func (l *link) holding() decision.Holding {
	h := decision.Holding{
		Offers: l.offers.items.sorted(), Jobs: l.copies.items.sorted(),
		Busy: len(l.calls) > 0 || l.now.Before(l.retryAt), Verified: l.verified,
	}
	h.Preemptions = preemptions(h.Offers)
	if l.now.Before(l.refusedUntil) {
		h.Refusal = new(l.refusal)
	}
	return h
}

func (l *link) refuse(refusal decision.Refusal, period time.Duration) {
	l.refusal, l.refusedUntil = refusal, l.now.Add(period)
	l.wakeAt(l.refusedUntil)
	l.wake(true)
}

func (l *link) send(step decision.RemoteStep) {
	l.unverify()
	l.calls = append(l.calls, &call{step: step, worker: l.worker, epoch: l.epoch})
}

// carry serves or answers any one of the calls.
func (l *link) carry() bool {
	if len(l.calls) == 0 || l.worker.cut {
		return false
	}
	c := l.calls[l.rand.IntN(len(l.calls))]
	if !c.served {
		return c.serve()
	}
	if l.blinkered && c.step.Verb == decision.Create && !c.step.Offer && !l.oneIn(10) {
		c.err = errTimeout
		l.logf("network: loses the answer to %q", describeRemote(c.step))
	}
	l.finish(c)
	return true
}

// timeOut gives up on a call. If it has not been served, it may yet be.
func (l *link) timeOut() bool {
	if len(l.calls) == 0 {
		return false
	}
	c := l.calls[l.rand.IntN(len(l.calls))]
	if !c.served && l.lateRequests && l.rand.IntN(2) == 0 {
		l.late = append(l.late, &call{step: c.step, worker: c.worker})
	}
	c.err = errTimeout
	l.finish(c)
	return l.logf("dispatcher: gives up on %q", describeRemote(c.step))
}

func (l *link) hangUp() {
	for l.timeOut() {
	}
}

func (l *link) finish(c *call) {
	l.calls = slices.DeleteFunc(l.calls, func(other *call) bool { return other == c })
	l.wake(true)
	deletion := c.step.Verb == decision.Delete || c.step.Verb == decision.Withdraw
	switch {
	case c.err != nil && c.step.Verb == decision.Create && l.has(c.step):
	case errors.Is(c.err, errForbidden):
		l.refuse(decision.Refusal{Message: "refused the job", Unstarted: !l.group()}, 15*time.Second)
	case c.err != nil && c.step.Verb == decision.Create && c.step.Offer:
		l.refuse(decision.Refusal{Message: "refused the Workload"}, 2*time.Second)
	case c.err != nil && (!deletion || !errors.Is(c.err, errNotFound)):
		l.retryAt = l.now.Add(200 * time.Millisecond)
		l.wakeAt(l.retryAt)
	case deletion && c.step.Offer:
		l.offers.markDeleted(c.step.Object)
		l.unverify()
	case deletion:
		l.copies.markDeleted(c.step.Object)
	case c.answer.offer != nil:
		l.offers.remember(c.answer.offer)
		l.unverify()
	default:
		for _, o := range c.answer.copies {
			l.copies.remember(o)
		}
		l.verified = c.step.Verb == decision.Verify && c.epoch == l.epoch
	}
}

// has reports whether the watch has shown what a creation was to make.
func (l *link) has(step decision.RemoteStep) bool {
	if step.Offer {
		return l.offers.items[step.Object.GetName()] != nil
	}
	return l.copies.items[step.Object.GetName()] != nil
}
