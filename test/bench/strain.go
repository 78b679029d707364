package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
)

const backlogSlots = 10

func largeJob(ctx context.Context, l *load, kib int, v *verdicts) error {
	took, err := l.timeStart(ctx, 1, func(job *batchv1.Job) {
		job.Spec.Template.Spec.Containers[0].Args = slices.Repeat([]string{strings.Repeat("x", 1021)}, kib)
	})
	if err != nil {
		return err
	}
	v.grows("a Job of %d KiB: start", kib, took.Seconds(), "s", 0)
	if err := l.finish(ctx); err != nil {
		return err
	}
	return l.clear(ctx)
}

// backlog frees one slot after another, in front of the waiting Jobs.
func backlog(ctx context.Context, l *load, waiting int, v *verdicts) error {
	const full = backlogSlots * widthWorkers
	running, err := l.submit(ctx, full)
	if err != nil {
		return err
	}
	if err := l.await(ctx, "the workers to fill", func() bool { return l.starts == full }); err != nil {
		return err
	}
	if _, err := l.submit(ctx, waiting); err != nil {
		return err
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	var refills samples
	for i, name := range running[:min(waiting, 10)] {
		began := time.Now()
		if err := l.complete(ctx, l.startOf(name).worker, name); err != nil {
			return err
		}
		if err := l.await(ctx, "the slot to be filled", func() bool { return l.starts > full+i }); err != nil {
			return err
		}
		refills = append(refills, time.Since(began).Seconds())
	}
	v.grows("backlog of %d: slowest refill of a freed slot", waiting, slices.Max(refills), "s", 2)
	return l.clear(ctx)
}

// storm has every running Job preempted at once.
func storm(ctx context.Context, l *load, size int, v *verdicts) error {
	full := size - size%widthWorkers
	if _, err := l.timeStart(ctx, full); err != nil {
		return err
	}
	took, err := l.timeStart(ctx, full, func(job *batchv1.Job) { job.Labels[constants.WorkloadPriorityClassLabel] = name })
	if err != nil {
		return err
	}
	v.grows("storm: %d urgent jobs preempt and start", full, took.Seconds(), "s", 0)
	return l.clear(ctx)
}

// drain moves a worker's jobs to the others, with the limit on the rate lifted.
func drain(ctx context.Context, l *load, count int, v *verdicts) error {
	worker := l.Workers[0]
	if err := l.populate(ctx, count, worker); err != nil {
		return err
	}
	if err := l.dispatcher.Start(ctx); err != nil {
		return err
	}
	annotate := func(value string) error {
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, api.DrainAnnotation, value)
		return l.Management.Patch(ctx, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}}, client.RawPatch(types.MergePatchType, patch))
	}
	began := time.Now()
	if err := annotate("true"); err != nil {
		return err
	}
	if err := l.await(ctx, "the Jobs to start elsewhere", func() bool { return l.starts > count }); err != nil {
		return err
	}
	v.grows("drain of %d jobs: until all run elsewhere", count, time.Since(began).Seconds(), "s", 0)
	if err := annotate("false"); err != nil {
		return err
	}
	return l.clear(ctx)
}

// podGroup times a group from its first Pod until a worker has ungated the last.
func podGroup(ctx context.Context, l *load, count int, v *verdicts) error {
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(submitters)
	for i := range count {
		group.Go(func() error {
			return l.Management.Create(ctx, &corev1.Pod{Spec: podSpec(), ObjectMeta: metav1.ObjectMeta{
				Namespace: l.namespace, Name: fmt.Sprintf("pod-%d", i),
				Labels:      map[string]string{constants.QueueLabel: name, podconstants.GroupNameLabel: name},
				Annotations: map[string]string{podconstants.GroupTotalCountAnnotation: strconv.Itoa(count)},
			}})
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// The worker's Kueue labels each Pod as it ungates it.
	err := waitEvery(ctx, time.Second, "Pods", func(ctx context.Context) (bool, error) {
		seen := 0
		for _, worker := range l.Workers {
			var pods corev1.PodList
			if err := worker.List(ctx, &pods, client.InNamespace(l.namespace), client.HasLabels{kueue.MultiKueueWorkerWorkloadPodLabel}); err != nil {
				return false, err
			}
			seen += len(pods.Items)
		}
		return seen == count, nil
	})
	if err != nil {
		return err
	}
	v.grows("a Pod group of %d: start, from its first Pod", count, time.Since(began).Seconds(), "s", 0)

	began = time.Now()
	// Kueue lets the Pods of a group go when their Workload is deleted.
	if err := l.clear(ctx); err != nil {
		return err
	}
	if err := l.awaitNone(ctx, &corev1.PodList{}, l.Clusters()); err != nil {
		return err
	}
	v.grows("a Pod group of %d: removal", count, time.Since(began).Seconds(), "s", 0)
	return nil
}
