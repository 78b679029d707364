package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

const stepTimeout = 2 * time.Minute

// tour sets up the sample queues, runs a job of each kind, and has one job preempt another.
func tour(ctx context.Context, fleet *sandbox.Fleet) error {
	for _, worker := range fleet.Workers {
		if _, err := create(ctx, worker, "priorities.yaml", "worker.yaml"); err != nil {
			return err
		}
	}
	m := fleet.Management
	if _, err := create(ctx, m, "priorities.yaml", "management.yaml"); err != nil {
		return err
	}

	fmt.Println("\nSubmitting the jobs of config/samples to the management cluster")
	ending, err := create(ctx, m, "job.yaml", "mpijob.yaml", "rayjob.yaml")
	if err != nil {
		return err
	}
	lasting, err := create(ctx, m, "raycluster.yaml", "low-priority-jobs.yaml")
	if err != nil {
		return err
	}
	if err := report(ctx, m, ending, kueue.WorkloadFinished); err != nil {
		return err
	}
	if err := report(ctx, m, lasting, kueue.WorkloadPodsReady); err != nil {
		return err
	}
	return showPreemption(ctx, m)
}

func showPreemption(ctx context.Context, m *sandbox.Cluster) error {
	fmt.Println("\nEvery GPU is taken. Submitting an urgent Job that needs 8")
	urgent, err := create(ctx, m, "urgent-job.yaml")
	if err != nil {
		return err
	}
	victim, err := await(ctx, m, "a preemption", func(w kueue.Workload) bool {
		return meta.FindStatusCondition(w.Status.Conditions, api.PreemptedCondition) != nil
	})
	if err != nil {
		return err
	}
	if err := report(ctx, m, urgent, kueue.WorkloadFinished); err != nil {
		return err
	}
	fmt.Printf("  Job %s says: %s\n", victim.OwnerReferences[0].Name, meta.FindStatusCondition(victim.Status.Conditions, api.PreemptedCondition).Message)
	fmt.Printf("  To find the preemptor: kubectl get workloads -A -l %s=%s\n", kueueconstants.JobUIDLabel, urgent[0].GetUID())
	return nil
}

// report prints where each job is, once its Workload has the condition.
func report(ctx context.Context, m *sandbox.Cluster, jobs []*unstructured.Unstructured, condition string) error {
	for _, job := range jobs {
		name := job.GetKind() + " " + job.GetName()
		w, err := await(ctx, m, name+" to be "+condition, func(w kueue.Workload) bool {
			return w.Labels[kueueconstants.JobUIDLabel] == string(job.GetUID()) && meta.IsStatusConditionTrue(w.Status.Conditions, condition)
		})
		if err != nil {
			return err
		}
		state := "Running"
		if finished := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadFinished); finished != nil {
			state = finished.Reason
		}
		fmt.Printf("  %-20s %-9s on %s\n", name, state, api.PlacementOf(w).Worker)
	}
	return nil
}

func await(ctx context.Context, m *sandbox.Cluster, what string, wanted func(kueue.Workload) bool) (found *kueue.Workload, err error) {
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, stepTimeout, true, func(ctx context.Context) (bool, error) {
		var workloads kueue.WorkloadList
		err := m.List(ctx, &workloads)
		if i := slices.IndexFunc(workloads.Items, wanted); i >= 0 {
			found = &workloads.Items[i]
		}
		return found != nil, err
	}); err != nil {
		return nil, fmt.Errorf("waiting for %s: %w", what, err)
	}
	return found, nil
}

// create creates the objects of sample files, and returns them as stored.
func create(ctx context.Context, cluster *sandbox.Cluster, samples ...string) (all []*unstructured.Unstructured, err error) {
	for _, sample := range samples {
		manifests, err := os.ReadFile(filepath.Join(tools.Checkout(), "config", "samples", sample))
		if err != nil {
			return nil, err
		}
		objects, err := sandbox.Decode(manifests)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", sample, err)
		}
		for _, object := range objects {
			if err := cluster.Create(ctx, object); err != nil {
				return nil, fmt.Errorf("%s on %s: %w", sample, cluster, err)
			}
		}
		all = append(all, objects...)
	}
	return all, nil
}
