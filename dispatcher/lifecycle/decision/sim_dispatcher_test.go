package decision_test

import (
	"errors"
	"slices"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

var (
	errConflict  = errors.New("conflict")
	errNotFound  = errors.New("not found")
	errForbidden = errors.New("forbidden")
	errTimeout   = errors.New("timeout")
)

// process is one life of the dispatcher. It treats Decide as package lifecycle does, and makes a
// pass only when something has woken it.
type process struct {
	*world
	began     time.Time
	jobs      mirror[*api.Object]
	workloads mirror[*kueue.Workload]
	links     []*link

	// steps are what is left of the current pass on the management cluster.
	steps []decision.LocalStep
	woken bool
	// alarms are the times at which a pass was asked for.
	alarms               []time.Time
	mayExplain, mayDrain bool
	// choice is the worker that the planner prefers.
	choice int
}

func (w *world) boot() {
	p := &process{world: w, began: w.now, woken: true, choice: w.rand.IntN(len(w.workers))}
	p.jobs.of, p.workloads.of = w.main.jobs, w.main.workloads
	p.jobs.list()
	p.workloads.list()
	for _, worker := range w.workers {
		l := &link{process: p, worker: worker, down: true}
		l.copies.of, l.offers.of = worker.copies, worker.offers
		l.probe()
		p.links = append(p.links, l)
	}
	w.process = p
}

// wake passes on whether something has changed.
func (p *process) wake(changed bool) bool {
	p.woken = p.woken || changed
	return changed
}

func (p *process) wakeAt(t time.Time) {
	if t.After(p.now) && !slices.Contains(p.alarms, t) {
		p.alarms = append(p.alarms, t)
	}
}

func (p *process) observe() *decision.Snapshot {
	s := &decision.Snapshot{
		Settings: settings(p.began), Key: keyOf(p.kind), Kind: p.kind, Jobs: p.jobs.items.sorted(),
		Workers: map[string]decision.Worker{}, Holdings: map[string]decision.Holding{},
		MayExplain: p.mayExplain, MayDrain: p.mayDrain,
	}
	s.PublishNominations = p.allAtOnce
	for _, wl := range p.workloads.items.sorted() {
		s.Workloads = append(s.Workloads, decision.Workload{Workload: wl, Check: *checkOf(wl)})
	}
	for _, l := range p.links {
		name := l.worker.name
		s.Pool = append(s.Pool, name)
		s.Workers[name] = decision.Worker{
			Reachable: l.reachable, Down: l.down, ActiveSince: l.worker.activeSince,
			Cordoned: l.worker.draining, Draining: l.worker.draining,
		}
		if l.epoch > 0 || len(l.copies.items)+len(l.offers.items) > 0 {
			s.Holdings[name] = l.holding()
		}
	}
	return s
}

// nominate stands in for the planner: one worker, or all that can take the job.
func (p *process) nominate(s *decision.Snapshot, r *placement.Request) {
	s.Nomination, s.Explanation = placement.Nomination{Planned: true, Waiting: "NoRoom"}, "no worker has room"
	for i := range p.links {
		l := p.links[(p.choice+i)%len(p.links)]
		name := l.worker.name
		if !l.reachable || l.worker.draining || r.Refusals[name] != "" || r.Pinned != "" && r.Pinned != name {
			continue
		}
		s.Nomination.Workers = append(s.Nomination.Workers, name)
		if !l.worker.full {
			s.Nomination.Waiting, s.Explanation = "", ""
		}
		if !p.allAtOnce {
			return
		}
	}
}

func (p *process) pass() bool {
	due := func(t time.Time) bool { return !t.After(p.now) }
	if len(p.steps) > 0 || !p.woken && !slices.ContainsFunc(p.alarms, due) {
		return false
	}
	p.woken, p.alarms = false, slices.DeleteFunc(p.alarms, due)
	s := p.observe()
	plan := decision.Decide(s, p.now)
	if plan.Request != nil {
		p.nominate(s, plan.Request)
		plan = decision.Decide(s, p.now)
	}
	p.wakeAt(plan.Recheck)
	// A turn that is asked for is given at the next pass.
	p.wake(plan.ExplainAfter > 0 && !p.mayExplain || plan.WantsToDrain != "" && !p.mayDrain)
	p.mayExplain, p.mayDrain = plan.ExplainAfter > 0, plan.WantsToDrain != ""
	p.steps = plan.Local
	for _, step := range plan.Remote {
		p.link(step.Worker).send(step)
	}
	if len(plan.Local)+len(plan.Remote) > 0 {
		p.logf("dispatcher: plans %q", describe(plan))
	}
	return true
}

func (p *process) link(name string) *link {
	return p.links[slices.IndexFunc(p.links, func(l *link) bool { return l.worker.name == name })]
}

// step takes the next step on the management cluster, whose answer may not arrive.
func (p *process) step(answered bool) bool {
	if len(p.steps) == 0 {
		return false
	}
	var (
		wl  *kueue.Workload
		job *api.Object
		err error
	)
	next := p.steps[0]
	switch step := next.(type) {
	case decision.Record:
		wl, err = p.main.record(step)
	case decision.SetCheck:
		wl, err = p.main.setCheck(step)
	case decision.SetStatus:
		job, err = p.main.setStatus(step)
	case decision.Refuse:
		p.link(step.Worker).refuse(step.Refusal, 15*time.Second)
	}
	p.logf("dispatcher: %s (error %v, answered %t)", describeLocal(next), err, answered)
	p.steps = p.steps[1:]
	switch {
	case err != nil, !answered:
		p.steps = nil
		p.wakeAt(p.now.Add(time.Second))
	case wl != nil:
		p.workloads.remember(wl)
		p.wake(true)
	case job != nil:
		p.jobs.remember(job)
		p.wake(true)
	}
	return true
}

func (p *process) crash() bool {
	for _, l := range p.links {
		l.hangUp()
	}
	p.logf("dispatcher: crashes")
	p.boot()
	return true
}
