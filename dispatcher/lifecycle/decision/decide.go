// Package decision is the life cycle of a job, as a pure function from what is known to what
// should be done. It keeps no state, so a restart at any point loses nothing.
//
// Three rules keep a job from running twice or losing its result:
//
//   - A job's copy is created only on the worker that the stored Workload names.
//   - That worker stays on record, through any eviction, until a read over the wire shows the
//     copy gone or the worker is given up. Until then the job is offered nowhere.
//   - A result is fetched before anything else is done, and a copy that has none is deleted
//     only on the condition that it has not changed.
package decision

import "time"

// Decide returns the next steps for one unit.
func Decide(s *Snapshot, now time.Time) Plan {
	d := survey(s, now)
	d.removeStrays()
	home := d.home()
	switch {
	case s.Disabled != "":
		d.refuseKind(home)
		d.expireOffers()
	case len(d.jobs) == 0:
		// The job is gone, which has made strays of all its copies.
	case d.fetchResults(home):
	case d.ended():
		d.retain()
	case d.rejectLocalRun():
	case home == nil:
		d.place()
	case !home.readable:
		d.awaitReturn(home)
	case d.stopClock(home):
	case d.standsOn(home):
		d.run(home)
	default:
		d.leave(home)
	}
	return d.plan
}
