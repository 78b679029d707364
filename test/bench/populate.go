package main

import (
	"context"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// populate has count Jobs running on the workers, and leaves the dispatcher stopped. It starts
// one on each, and clones that with its Workload and both copies.
func (l *load) populate(ctx context.Context, count int, workers ...*sandbox.Cluster) error {
	original := func(worker *sandbox.Cluster) string { return fmt.Sprintf("%s-%s-origin", l.namespace, worker) }
	for _, worker := range workers {
		if _, err := l.timeStart(ctx, 1, func(job *batchv1.Job) {
			job.Name, job.Annotations = original(worker), map[string]string{api.PreferredClustersAnnotation: worker.Name}
		}); err != nil {
			return err
		}
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	// Whoever saw half of the objects would collect them as orphans.
	l.stop()
	var paused []*sandbox.Process
	for _, cluster := range append([]*sandbox.Cluster{l.Management}, workers...) {
		paused = append(paused, cluster.Kueue)
		if collector := cluster.Component(sandbox.GarbageCollector); collector != nil {
			paused = append(paused, collector)
		}
	}
	l.dispatcher.Kill()
	for _, process := range paused {
		process.Kill()
	}
	for i, worker := range workers {
		share := (count + i) / len(workers)
		if err := l.clone(ctx, original(worker), worker, share-1); err != nil {
			return err
		}
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	for _, process := range paused {
		if err := process.Start(ctx); err != nil {
			return err
		}
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	return l.watch(ctx)
}

func (l *load) clone(ctx context.Context, original string, worker *sandbox.Cluster, count int) error {
	var uids []string
	for _, cluster := range []*sandbox.Cluster{l.Management, worker} {
		var job batchv1.Job
		if err := cluster.Get(ctx, client.ObjectKey{Namespace: l.namespace, Name: original}, &job); err != nil {
			return err
		}
		var workloads kueue.WorkloadList
		if err := cluster.List(ctx, &workloads, client.MatchingLabels{constants.JobUIDLabel: string(job.UID)}); err != nil {
			return err
		}
		uids = append(uids, string(job.UID), string(workloads.Items[0].UID))
	}
	return l.Clone(ctx, original, count, func(i int) *strings.Replacer {
		pairs := []string{original, fmt.Sprintf("%s%06d", strings.TrimSuffix(original, "origin"), i)}
		for _, uid := range uids {
			pairs = append(pairs, uid, fmt.Sprintf("%08x", i)+uid[8:])
		}
		return strings.NewReplacer(pairs...)
	})
}
