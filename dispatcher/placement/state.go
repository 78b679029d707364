package placement

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// state is the planner without lock or clock.
type state struct {
	opts    Options
	pools   map[string]*pool
	workers map[string]*worker
	// version counts changes of pools and of workers' set-ups. planned is the one last planned for.
	version, planned int
	// dirty is set when plan has something to do.
	dirty  bool
	serial int

	jobs       map[string]*job
	byWorkload map[types.NamespacedName]*job
	// offers holds the workers that have one of our copies, by its name.
	offers   map[types.NamespacedName][]*worker
	profiles map[string]*profile
	groups   map[string]*group
	parked   sets.Set[*job]
	// holders are the jobs that held room in the last pass.
	holders []*job
	// preemptors are placed by preemption, and may not have an offer yet.
	preemptors sets.Set[*job]
	yielded    []yielded

	// due are the jobs to look at in the next plan, and touched those whose nomination may have changed.
	due, touched []*job
	reminders    minHeap[reminder]
	// replanAt is when a pass is due although nothing has happened.
	replanAt time.Time
	passes   int
	// visits counts the jobs that passes have looked at.
	visits  int
	waiting map[Reason]int
	retelling
}

func newState(opts Options) *state {
	return &state{
		opts: opts, version: 1, pools: map[string]*pool{}, workers: map[string]*worker{},
		jobs: map[string]*job{}, byWorkload: map[types.NamespacedName]*job{}, offers: map[types.NamespacedName][]*worker{},
		profiles: map[string]*profile{}, groups: map[string]*group{},
		parked: sets.New[*job](), preemptors: sets.New[*job](), waiting: map[Reason]int{},
	}
}

func (s *state) nextSerial() int {
	s.serial++
	return s.serial
}

func (s *state) worker(name string) *worker {
	if s.workers[name] == nil {
		s.workers[name] = newWorker(name)
	}
	return s.workers[name]
}

func (s *state) pool(name string) *pool {
	if s.pools[name] == nil {
		s.pools[name] = &pool{Pool: Pool{Name: name}}
	}
	return s.pools[name]
}

// changed notes that room, and so explanations, may have changed.
func (s *state) changed() {
	s.dirty, s.outdated = true, true
}

func (s *state) setPool(in Pool) {
	old := s.pool(in.Name)
	if slices.Equal(old.Workers, in.Workers) && old.Policy == in.Policy && old.OverflowAfter == in.OverflowAfter {
		return
	}
	p := &pool{Pool: in, index: map[*worker]int{}}
	for _, name := range in.Workers {
		w := s.worker(name)
		if _, repeated := p.index[w]; !repeated {
			p.index[w] = len(p.workers)
			p.workers = append(p.workers, w)
		}
	}
	s.pools[in.Name] = p
	s.version++
	s.changed()
	for _, j := range s.jobs {
		if j.Pool == in.Name {
			s.lookAt(j)
		}
	}
}

func (s *state) setWorker(in Worker) {
	w := s.worker(in.Name)
	w.configure(in, true)
	s.reconfigured(w)
}

func (s *state) removeWorker(name string, now time.Time) {
	w := s.worker(name)
	for key := range w.records {
		s.replaceRecord(w, key, nil, now)
	}
	w.configure(Worker{Name: name}, false)
	clear(w.ignored)
	clear(w.doubts)
	s.reconfigured(w)
}

func (s *state) reconfigured(w *worker) {
	w.version++
	s.version++
	s.changed()
	for j := range w.placed {
		s.lookAt(j)
	}
}

// plan brings all nominations up to date. It returns the requests to notify, and when to call it
// again if nothing happens before, which is zero for never.
func (s *state) plan(now time.Time) (changed []string, next time.Time) {
	for len(s.reminders) > 0 && !s.reminders[0].at.After(now) {
		if r := s.reminders.pop(); r.at.Equal(r.job.reminder) {
			r.job.reminder = time.Time{}
			s.lookAt(r.job)
		}
	}
	if s.planned != s.version {
		s.planned = s.version
		s.lookAtSetups()
	}
	if s.dirty || !s.replanAt.IsZero() && !s.replanAt.After(now) {
		s.replanAt = time.Time{}
		for len(s.due) > 0 {
			due := s.due
			s.due = nil
			slices.SortFunc(due, byRank)
			for _, j := range due {
				j.due = false
				s.review(j, now)
			}
		}
		s.runPass(now)
		s.dirty = false
	}
	for _, j := range s.touched {
		if j.touched = false; j.phase != gone && s.publish(j, now) {
			changed = append(changed, j.ID)
		}
	}
	s.touched = nil
	changed, next = s.retell(changed, now)
	if len(s.reminders) > 0 {
		next = earliest(next, s.reminders[0].at)
	}
	return changed, earliest(next, s.replanAt)
}

// lookAtSetups finds the jobs that a change of set-up matters to, apart from those placed on that worker.
func (s *state) lookAtSetups() {
	for _, j := range s.jobs {
		if j.phase == direct || j.phase == waiting && (j.at != nil || j.nomination.Waiting != s.reasonOf(j.class)) {
			s.lookAt(j)
		}
	}
}

func (s *state) lookAt(j *job) {
	s.dirty = true
	if !j.due {
		j.due = true
		s.due = append(s.due, j)
	}
}

func (s *state) touch(j *job) {
	if !j.touched {
		j.touched = true
		s.touched = append(s.touched, j)
	}
}

type reminder struct {
	at  time.Time
	job *job
}

func (r reminder) Before(other reminder) bool { return r.at.Before(other.at) }

// remind has the job reviewed no later than at.
func (s *state) remind(j *job, at time.Time) {
	if j.reminder.IsZero() || at.Before(j.reminder) {
		j.reminder = at
		s.reminders.push(reminder{at, j})
	}
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func byRank(a, b *job) int { return a.compare(b.rank) }

func ranked(jobs sets.Set[*job]) []*job { return slices.SortedFunc(maps.Keys(jobs), byRank) }
