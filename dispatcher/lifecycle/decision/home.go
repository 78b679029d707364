package decision

import (
	"slices"
	"strings"

	"github.com/multikueue-dev/dispatcher/api"
)

// home returns the worker on which the unit may be running, or nil.
func (d *decision) home() *site {
	for _, wl := range d.live {
		if wl.cluster() != "" {
			return d.site(wl.cluster())
		}
	}
	for _, wl := range d.live {
		if name := WorkerOf(wl.Workload); name != "" {
			return d.site(name)
		}
	}
	// A copy that is on no record was started by the built-in controller, belonged to a
	// Workload that was deleted, or is back with a worker that was given up.
	for _, s := range d.sites {
		if s.readable && len(s.copies) > 0 {
			return s
		}
	}
	if slices.ContainsFunc(d.live, func(wl Workload) bool { return wl.record().State != "" }) {
		return nil
	}
	for _, s := range d.sites {
		if len(s.copies) > 0 {
			return s
		}
	}
	for _, name := range d.unread() {
		if _, exists := d.Workers[name]; exists && !d.site(name).readable {
			return d.site(name)
		}
	}
	return nil
}

// unread lists the workers on which the built-in controller may have started the job without
// leaving a trace. It starts a job before it records the worker, and forgets it on eviction.
func (d *decision) unread() []string {
	for _, wl := range d.live {
		switch {
		case wl.CreationTimestamp.After(d.Began), strings.HasPrefix(wl.Check.Message, waitingPrefix):
		case strings.Contains(wl.Check.Message, "Previously:"):
			return d.Pool
		case len(wl.Status.NominatedClusterNames) > 0:
			return wl.Status.NominatedClusterNames
		}
	}
	return nil
}

// pinned returns the only worker that the unit may run on, if it has run and may not move.
func (d *decision) pinned() string {
	if d.movable() {
		return ""
	}
	for _, wl := range d.workloads {
		if record := wl.record(); record.State != "" && record.State != api.Assigned && record.State != api.NeverStarted {
			return record.Worker
		}
	}
	return ""
}
