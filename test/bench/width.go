package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const widthWorkers = 3

// scenario measures one thing in a namespace of its own, whose queue has workerCPUs on each worker.
type scenario struct {
	name       string
	workerCPUs int64
	// completing has each Job completed as soon as it starts.
	completing bool
	run        func(context.Context, *load, *verdicts) error
}

// The cold start is last, since it leaves its Jobs behind.
var scenarios = []scenario{
	{"idle", plenty, false, idle},
	{"large-job", plenty, true, largeJob},
	{"webhook", plenty, false, webhookLatency},
	{"backlog", slots, false, backlog},
	{"storm", slots, false, storm},
	{"drain", plenty, false, drain},
	{"pod-group", plenty, false, podGroup},
	{"cold-start", plenty, false, coldStart},
}

func scenarioNames() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func scaled(size int) int { return max(1, int(float64(size)**scale)) }

func measureWidth(ctx context.Context, v *verdicts) error {
	for _, name := range *widthNames {
		if !slices.Contains(scenarioNames(), name) {
			return fmt.Errorf("unknown scenario %q; there are %v", name, scenarioNames())
		}
	}
	if len(*widthNames) == 0 {
		return nil
	}
	// Workers need a garbage collector to end a withdrawal, and must not make Pods for 10,000 Jobs.
	options := sandbox.ClusterOptions{Frameworks: []string{"pod"}, Components: []sandbox.Component{sandbox.GarbageCollector}}
	values := "config: {integrations: {frameworks: [batch/job, pod]}, multiKueue: {finishedCopyRetention: 0s, drainJobsPerSecond: 1000}}"
	return withRig(ctx, widthWorkers, options, values, func(r *rig) error {
		if err := r.dispatcher.Start(ctx); err != nil {
			return err
		}
		for _, s := range scenarios {
			if !slices.Contains(*widthNames, s.name) {
				continue
			}
			if err := r.measure(ctx, s, v); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	})
}

func (r *rig) measure(ctx context.Context, s scenario, v *verdicts) error {
	if err := r.addQueue(ctx, s.name, s.workerCPUs); err != nil {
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
	return s.run(ctx, l, v)
}
