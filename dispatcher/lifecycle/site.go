package lifecycle

import (
	"time"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// site is what one worker has of a unit, and how our calls to it have fared. Losing the latter
// in a restart costs a call or two.
type site struct {
	objects

	// calls are under way. After failures the next waits until retryAt.
	calls    int
	failures int
	retryAt  time.Time

	// A read over the wire proves something if epoch has not moved since it began.
	epoch    int
	verified bool

	refusal      decision.Refusal
	refusals     int
	refusedUntil time.Time
}

func backoff(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}

func (s *site) unverify() {
	s.epoch++
	s.verified = false
}

func (s *site) fail(now time.Time) {
	s.retryAt = now.Add(backoff(200*time.Millisecond, s.failures, 30*time.Second))
	s.failures++
}

// refuse passes the worker over, for longer each time.
func (s *site) refuse(refusal decision.Refusal, first time.Duration, now time.Time) {
	s.refusal = refusal
	s.refusedUntil = now.Add(backoff(first, s.refusals, 5*time.Minute))
	s.refusals++
	s.failures = 0
}

// spent reports whether the entry can be forgotten.
func (s *site) spent(u *unit, now time.Time) bool {
	if len(s.jobs) > 0 || len(s.shadows) > 0 || s.calls > 0 || now.Before(s.retryAt) {
		return false
	}
	return len(u.workloads) == 0
}

// editSite changes a site, and has the unit looked at again.
func (inv *inventory) editSite(key adapters.Key, worker string, edit func(*unit, *site)) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	u := inv.unit(key)
	edit(u, u.site(worker))
	inv.wake(key)
}
