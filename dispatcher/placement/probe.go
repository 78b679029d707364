package placement

import (
	"fmt"
	"maps"
	"time"
)

const (
	// probeAfter is how long a job is unplaceable before a worker is asked all the same.
	probeAfter = 30 * time.Second
	// probeEvery is how often one worker is asked about one kind of demand.
	probeEvery = 30 * time.Minute
)

// probe offers a job that no worker seems able to hold, since a worker's Kueue may be configured
// to ignore or replace a resource. Its answer teaches us so (see learnIgnored). No other worker has
// room for such a job, so a probe cannot preempt beside room.
func (s *state) probe(j *job, now time.Time) {
	if s.reasonOf(j.class) != ReasonUnplaceable {
		return
	}
	delay := probeAfter
	if s.opts.RejectAfter > 0 {
		delay = min(delay, s.opts.RejectAfter/2)
	}
	if at := earliest(j.unplaceable, now).Add(delay); at.After(now) {
		s.remind(j, at)
		return
	}
	s.remind(j, now.Add(probeAfter))
	if j.class.waiting[0] != j {
		return
	}
	key := fmt.Sprint(j.profile.localQueue, j.profile.resources)
	options := s.optionsOf(j.profile)
	for i := range options {
		o := &options[i]
		if (o.open || o.uncovered) && o.available(j.class.group) && now.Sub(o.worker.probed[key]) > probeEvery {
			maps.DeleteFunc(o.worker.probed, func(_ string, at time.Time) bool { return now.Sub(at) > probeEvery })
			o.worker.probed[key] = now
			s.place(j, o, byProbe, nil, now)
			return
		}
	}
}
