package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const widthWorkers = 3

// scenario measures one thing in a namespace of its own.
type scenario struct {
	name string
	// size is that of the work at scale 1. Without one, the scenario runs at the last scale only.
	size int
	// slots is how many Jobs fill a worker, given the size. Without it they never do.
	slots func(size int) int
	// completing has each Job completed as soon as it starts.
	completing bool
	run        func(ctx context.Context, l *load, size int, v *verdicts) error
}

// The cold start is last, since it leaves its Jobs behind.
var scenarios = []scenario{
	{name: "idle", run: idle},
	{name: "large-job", size: 500, completing: true, run: largeJob},
	{name: "webhook", run: webhookLatency},
	{name: "backlog", size: 300, slots: func(int) int { return backlogSlots }, run: backlog},
	{name: "storm", size: 300, slots: func(size int) int { return size / widthWorkers }, run: storm},
	{name: "drain", size: 1000, run: drain},
	{name: "pod-group", size: 1000, run: podGroup},
	{name: "cold-start", size: 10000, run: coldStart},
}

func scenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func measureWidth(ctx context.Context, v *verdicts) error {
	for _, name := range *widthNames {
		if !slices.Contains(scenarioNames(), name) {
			return fmt.Errorf("unknown scenario %q; there are %v", name, scenarioNames())
		}
	}
	if len(*widthNames) == 0 {
		return nil
	}
	for i, scale := range *scales {
		if err := measureAt(ctx, scale, i == len(*scales)-1, v); err != nil {
			return err
		}
	}
	return nil
}

func measureAt(ctx context.Context, scale float64, last bool, v *verdicts) error {
	// Workers need a garbage collector to end a withdrawal, and must not make Pods for 10,000 Jobs.
	options := sandbox.ClusterOptions{Frameworks: []string{"pod"}, Components: []sandbox.Component{sandbox.GarbageCollector}}
	values := "config: {integrations: {frameworks: [batch/job, pod]}, multiKueue: {finishedCopyRetention: 0s, drainJobsPerSecond: 1000}}"
	return withRig(ctx, widthWorkers, options, values, func(r *rig) error {
		if err := r.dispatcher.Start(ctx); err != nil {
			return err
		}
		for _, s := range scenarios {
			if !slices.Contains(*widthNames, s.name) || s.size == 0 && !last {
				continue
			}
			if err := r.measure(ctx, s, max(widthWorkers, int(float64(s.size)*scale)), v); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	})
}

func (r *rig) measure(ctx context.Context, s scenario, size int, v *verdicts) error {
	workerCPUs := plenty
	if s.slots != nil {
		workerCPUs = s.slots(size)
	}
	if err := r.addQueue(ctx, s.name, int64(workerCPUs)); err != nil {
		return err
	}
	l, err := r.newLoad(ctx, s.name, s.completing)
	if err != nil {
		return err
	}
	defer l.stop()
	if err := r.awaitActive(ctx, s.name); err != nil {
		return err
	}
	return s.run(ctx, l, size, v)
}
