package main

import (
	"context"
	"time"

	"github.com/prometheus/procfs"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// cpuSeconds sums the CPU time of those of the processes that run.
func cpuSeconds(processes ...*sandbox.Process) (total float64) {
	for _, p := range processes {
		if proc, err := procfs.NewProc(p.PID()); err == nil {
			if stat, err := proc.Stat(); err == nil {
				total += stat.CPUTime()
			}
		}
	}
	return total
}

// peakMiB is the most that a process has had resident.
func peakMiB(p *sandbox.Process) (float64, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / (1 << 20), err
}

// settle waits until the fleet has stopped working, so that one measurement does not pay for the last.
func (r *rig) settle(ctx context.Context) error {
	const window = 500 * time.Millisecond
	idle := (0.15 + 0.02*float64(len(r.Workers))) * window.Seconds()
	before := -idle
	return waitEvery(ctx, window, "the fleet to settle", func(context.Context) (bool, error) {
		now := cpuSeconds(r.Processes()...)
		used := now - before
		before = now
		return used < idle, nil
	})
}

// requests counts what a user has asked of the clusters, watches and health probes aside.
func requests(user string, since time.Time, clusters ...*sandbox.Cluster) (all, writes int, err error) {
	for _, cluster := range clusters {
		made, err := cluster.Requests(user, since)
		if err != nil {
			return 0, 0, err
		}
		for _, request := range made {
			if !request.IsWatch() && !request.IsProbe() {
				all++
			}
			if request.IsWrite() {
				writes++
			}
		}
	}
	return all, writes, nil
}
