package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The engines.
const (
	ours      = "dispatcher"
	released  = "built-in"
	unlimited = "built-in-unlimited"
)

// targets are by number of workers: how many times the jobs a second, and how many times sooner
// a start, than with the unlimited built-in controller.
var targets = map[int]struct{ rate, start float64 }{3: {1.45, 1}, 8: {2.4, 2}, 20: {5, 4}}

const maxWorkerRequests = 5

// figures are one engine's. Costs are per job of the burst.
type figures struct {
	rate, start, workerRequests, managementWrites, engineCPU, fleetCPU samples
}

func compareAll(ctx context.Context, v *verdicts) error {
	rows := [][]string{{"WORKERS", "ENGINE", "JOBS/S", "START MS", "WORKER REQUESTS", "MANAGEMENT WRITES", "ENGINE CPU MS", "FLEET CPU MS"}}
	for _, workers := range slices.DeleteFunc(*workerCounts, func(n int) bool { return n == 0 }) {
		results, err := compare(ctx, workers)
		if err != nil {
			return err
		}
		for _, engine := range *engineNames {
			f := results[engine]
			rows = append(rows, []string{strconv.Itoa(workers), engine, f.rate.format("%.1f"), f.start.format("%.0f"),
				f.workerRequests.format("%.1f"), f.managementWrites.format("%.1f"), f.engineCPU.format("%.0f"), f.fleetCPU.format("%.0f")})
		}
		target, set := targets[workers]
		if we, peer := results[ours], results[unlimited]; set && we != nil && peer != nil {
			label := fmt.Sprintf("%d workers: ", workers)
			v.atLeast(label+"jobs/s against "+unlimited, we.rate.median()/peer.rate.median(), target.rate, "times")
			v.atLeast(label+"start against "+unlimited, peer.start.median()/we.start.median(), target.start, "times sooner")
			v.atMost(label+"worker requests per job", slices.Max(we.workerRequests), maxWorkerRequests, "")
		}
	}
	if len(rows) > 1 {
		printTable(rows)
	}
	return nil
}

func compare(ctx context.Context, workers int) (map[string]*figures, error) {
	peer, err := buildUnlimitedKueue(ctx)
	if err != nil {
		return nil, err
	}
	results := map[string]*figures{}
	return results, withRig(ctx, workers, sandbox.ClusterOptions{}, "config: {multiKueue: {finishedCopyRetention: 0s}}", func(r *rig) error {
		if err := r.addQueue(ctx, name, plenty); err != nil {
			return err
		}
		// The engines take turns, so that a machine whose speed drifts favours none.
		for round := range *repeats {
			for _, engine := range *engineNames {
				if engine == released && round > 0 {
					continue
				}
				processes, err := r.switchTo(ctx, engine, peer)
				if err != nil {
					return err
				}
				// The first Job on a server pays for its schemas, and that of a process for its connections.
				warmUp := 2
				if round == 0 {
					results[engine], warmUp = &figures{}, workers
				}
				if err := r.run(ctx, warmUp, processes, results[engine]); err != nil {
					return fmt.Errorf("%s on %d workers: %w", engine, workers, err)
				}
				progress("%d workers, %s: %.1f jobs/s, start in %.0f ms", workers, engine, results[engine].rate[round], results[engine].start[round])
			}
		}
		return nil
	})
}

// switchTo leaves one engine running, and returns its processes. Those are the management
// cluster's Kueue, which the built-in controller is a part of, and with ours the dispatcher too.
func (r *rig) switchTo(ctx context.Context, engine, peer string) ([]*sandbox.Process, error) {
	kueue, known := map[string]sandbox.KueueOptions{
		ours:      {},
		released:  {BuiltInMultiKueue: true},
		unlimited: {BuiltInMultiKueue: true, Binary: peer},
	}[engine]
	if !known {
		return nil, fmt.Errorf("unknown engine %q", engine)
	}
	if err := r.dispatcher.Uninstall(ctx); err != nil {
		return nil, err
	}
	if err := r.Management.RestartKueue(ctx, kueue); err != nil || engine != ours {
		return []*sandbox.Process{r.Management.Kueue}, err
	}
	if err := r.dispatcher.Restart(ctx, r.dispatcher.Options); err != nil {
		return nil, err
	}
	return []*sandbox.Process{r.Management.Kueue, r.dispatcher.Replicas[0].Process}, nil
}

// run times lone jobs, and then a burst.
func (r *rig) run(ctx context.Context, warmUp int, engine []*sandbox.Process, f *figures) error {
	l, err := r.newLoad(ctx, name, true)
	if err != nil {
		return err
	}
	alone := func(count int) (time.Duration, error) {
		if err := r.settle(ctx); err != nil {
			return 0, err
		}
		took, err := l.timeStart(ctx, count)
		if err != nil {
			return 0, err
		}
		return took, l.finish(ctx)
	}
	if _, err := alone(warmUp); err != nil {
		return err
	}
	var starts samples
	for range *loneJobs {
		took, err := alone(1)
		if err != nil {
			return err
		}
		starts = append(starts, took.Seconds()*1000)
	}

	if err := r.settle(ctx); err != nil {
		return err
	}
	began, engineBefore, fleetBefore := time.Now(), cpuSeconds(engine...), cpuSeconds(r.Processes()...)
	if _, err := l.submit(ctx, *burstJobs); err != nil {
		return err
	}
	if err := l.finish(ctx); err != nil {
		return err
	}
	jobs := float64(*burstJobs)
	f.rate = append(f.rate, jobs/time.Since(began).Seconds())
	f.start = append(f.start, starts.median())
	f.engineCPU = append(f.engineCPU, (cpuSeconds(engine...)-engineBefore)*1000/jobs)
	f.fleetCPU = append(f.fleetCPU, (cpuSeconds(r.Processes()...)-fleetBefore)*1000/jobs)

	toWorkers, _, err1 := requests(sandbox.DispatcherUser, began, r.Workers...)
	_, byUs, err2 := requests(sandbox.DispatcherUser, began, r.Management)
	_, byKueue, err3 := requests(sandbox.KueueUser, began, r.Management)
	f.workerRequests = append(f.workerRequests, float64(toWorkers)/jobs)
	f.managementWrites = append(f.managementWrites, float64(byUs+byKueue)/jobs)
	return errors.Join(err1, err2, err3, l.clear(ctx))
}
