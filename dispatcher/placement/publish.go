package placement

import (
	"slices"
	"time"
)

// A change of room changes the explanation of every job that waits for it. They are told in turn,
// retellBatch every retellEvery, so that a long backlog does not flood the life cycle.
const (
	retellEvery = time.Second
	retellBatch = 200
)

// publish updates a job's nomination, and tells whether it changed.
func (s *state) publish(j *job, now time.Time) bool {
	n := Nomination{Planned: true, External: s.external() && j.Pinned == ""}
	switch j.phase {
	case direct:
		n.Workers, n.Waiting = slices.Clone(j.targets), s.directReason(j)
	case placed:
		n.Workers, n.Waiting = []string{j.at.Name}, s.placedReason(j)
	default:
		if n.Waiting = s.reasonOf(j.class); j.at != nil {
			n.Workers = []string{j.at.Name}
		}
	}
	if n.Waiting != ReasonUnplaceable {
		j.unplaceable = time.Time{}
	} else if j.unplaceable = earliest(j.unplaceable, now); s.opts.RejectAfter > 0 {
		deadline := j.unplaceable.Add(s.opts.RejectAfter)
		if deadline.After(now) {
			s.remind(j, deadline)
		} else {
			// A probe under way gets its answer first.
			n.Reject = j.phase != placed
		}
	}
	old := j.nomination
	s.setNomination(j, n)
	return !old.Planned || old.Waiting != n.Waiting || old.Reject != n.Reject || !slices.Equal(old.Workers, n.Workers)
}

func (s *state) setNomination(j *job, n Nomination) {
	if j.nomination.Waiting != "" {
		count(s.waiting, j.nomination.Waiting, -1)
	}
	if j.nomination = n; n.Waiting != "" {
		count(s.waiting, n.Waiting, 1)
	}
}

func (s *state) placedReason(j *job) Reason {
	v := j.at.offer(j).verdict
	switch {
	case v >= preempting:
		return reasonFor(v)
	case j.tier == byProbe:
		return s.reasonOf(j.class)
	case j.at.doubts[j.class.shape] != nil:
		return ReasonNoRoom
	default:
		return ""
	}
}

func reasonFor(v verdict) Reason {
	switch v {
	case preempting:
		return ReasonPreempting
	case reserved:
		return ReasonWorkerChecks
	default:
		return ""
	}
}

type retelling struct {
	// outdated is set when explanations may have changed since untold was filled.
	outdated bool
	untold   []*job
	retellAt time.Time
}

// retell adds the next few waiting jobs to those to notify, and returns when more are due.
func (s *state) retell(changed []string, now time.Time) ([]string, time.Time) {
	if len(s.waiting) == 0 {
		s.outdated, s.untold = false, nil
	}
	if !s.outdated && len(s.untold) == 0 {
		return changed, time.Time{}
	}
	if s.retellAt.After(now) {
		return changed, s.retellAt
	}
	if len(s.untold) == 0 {
		s.outdated = false
		for _, j := range s.jobs {
			if j.nomination.Waiting != "" {
				s.untold = append(s.untold, j)
			}
		}
	}
	batch := min(retellBatch, len(s.untold))
	for _, j := range s.untold[:batch] {
		if j.nomination.Waiting != "" {
			changed = append(changed, j.ID)
		}
	}
	s.untold, s.retellAt = s.untold[batch:], now.Add(retellEvery)
	return changed, s.retellAt
}
