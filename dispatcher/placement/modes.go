package placement

import (
	"slices"
	"time"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

const (
	// maxNominations is the limit of a Workload's status.nominatedClusterNames.
	maxNominations = 20
	// roundLength is that of Kueue's incremental dispatcher.
	roundLength = 5 * time.Minute
)

func (s *state) byCapacity() bool {
	return s.opts.DispatcherName == api.CapacityDispatcher || s.opts.DispatcherName == ""
}

func (s *state) incremental() bool {
	return s.opts.DispatcherName == kueueconfig.MultiKueueDispatcherModeIncremental
}

func (s *state) external() bool {
	return !s.byCapacity() && !s.incremental() && s.opts.DispatcherName != kueueconfig.MultiKueueDispatcherModeAllAtOnce
}

// dispatchDirectly nominates without regard to room. That is right for a pinned job too: it has no
// choice, and may need less than it asks for, as when it replaces a smaller slice of itself.
func (s *state) dispatchDirectly(j *job, now time.Time) {
	available := s.availableTo(j)
	among := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(available, name) })
	}
	nominated := j.Workloads[0].Status.NominatedClusterNames
	switch {
	case j.Pinned != "":
		j.targets = available
		s.promisePinned(j, now)
	case s.external():
		j.targets = among(nominated)
	case s.incremental():
		if j.round.IsZero() && len(nominated) > 0 {
			j.targets, j.round = nominated, now
		}
		j.targets = among(j.targets)
		s.nextRound(j, available, now)
	default:
		j.targets = available
	}
	j.phase, j.targets = direct, j.targets[:min(len(j.targets), maxNominations)]
}

// availableTo is in the pool's order. Of more workers than can be nominated, those that could never hold the job come last.
func (s *state) availableTo(j *job) []string {
	var available, hopeless []string
	options := s.optionsOf(j.profile)
	for i := range options {
		switch o := &options[i]; {
		case !o.available(j.class.group):
		case len(options) > maxNominations && !o.couldHold(j.class.demand):
			hopeless = append(hopeless, o.worker.Name)
		default:
			available = append(available, o.worker.Name)
		}
	}
	return append(available, hopeless...)
}

func (s *state) promisePinned(j *job, now time.Time) {
	s.detach(j, now)
	if len(j.targets) == 0 {
		return
	}
	o := s.optionOn(j, s.worker(j.Pinned))
	if v := o.worker.offer(j).verdict; o.open && v != pending {
		s.place(j, o, byFreeQuota, o.claims(j.class.demand), now)
	}
}

func (s *state) nextRound(j *job, available []string, now time.Time) {
	if len(j.targets) == 0 || now.Sub(j.round) >= roundLength {
		step := s.opts.StepSize
		for _, name := range available {
			if step > 0 && !slices.Contains(j.targets, name) {
				j.targets, j.round, step = append(j.targets, name), now, step-1
			}
		}
	}
	if next := j.round.Add(roundLength); next.After(now) {
		s.remind(j, next)
	}
}

// directReason is why a direct job waits.
func (s *state) directReason(j *job) Reason {
	best := absent
	unanswered := false
	for _, name := range j.targets {
		v := s.workers[name].offer(j).verdict
		best, unanswered = max(best, v), unanswered || v == absent || v == undecided
	}
	reason := s.reasonOf(j.class)
	switch {
	case best >= preempting:
		return reasonFor(best)
	case reason == ReasonUnplaceable && j.Pinned == "":
		return reason
	case s.external() && j.Pinned == "" && len(j.Workloads[0].Status.NominatedClusterNames) == 0:
		return ReasonExternal
	case len(j.targets) == 0:
		return ReasonNoWorker
	case unanswered:
		// The answer may never come, so the estimate has to tell.
		for _, name := range j.targets {
			if o := s.optionOn(j, s.workers[name]); o.open && (j.Pinned != "" || o.room(j.class, j.priority) != noRoom) {
				return ""
			}
		}
	}
	return ReasonNoRoom
}
