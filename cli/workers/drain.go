package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

const (
	pollInterval = 100 * time.Millisecond
	// silenceWorthTelling is how long a drain may show no progress before that is said.
	silenceWorthTelling = 10 * time.Second
)

func cordonCommand(cluster *management.Cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "cordon NAME",
		Short: "Keep new jobs away from a worker",
		RunE: func(cmd *cobra.Command, args []string) error {
			return annotate(cmd, cluster, args[0], "cordoned", func(worker *kueue.MultiKueueCluster) error {
				metav1.SetMetaDataAnnotation(&worker.ObjectMeta, api.CordonAnnotation, "true")
				return nil
			})
		},
	}
}

func uncordonCommand(cluster *management.Cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "uncordon NAME",
		Short: "Let a cordoned or drained worker take jobs again",
		RunE: func(cmd *cobra.Command, args []string) error {
			return annotate(cmd, cluster, args[0], "uncordoned", func(worker *kueue.MultiKueueCluster) error {
				if worker.DeletionTimestamp != nil {
					return fmt.Errorf("%s is leaving the fleet; join it again once it has gone", worker.Name)
				}
				delete(worker.Annotations, api.CordonAnnotation)
				delete(worker.Annotations, api.DrainAnnotation)
				return nil
			})
		},
	}
}

func drainCommand(cluster *management.Cluster) *cobra.Command {
	var (
		timeout time.Duration
		waits   bool
	)
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Cordon a worker, and move its jobs to the others",
		Long: "Cordon a worker, and move its jobs to the others, where they start anew. A job that may not move stays until it ends.\n" +
			"The dispatcher does the work, so it goes on if this command is interrupted. uncordon ends it.",
		RunE: func(cmd *cobra.Command, args []string) error {
			err := annotate(cmd, cluster, args[0], "cordoned and draining", func(worker *kueue.MultiKueueCluster) error {
				metav1.SetMetaDataAnnotation(&worker.ObjectMeta, api.DrainAnnotation, "true")
				return nil
			})
			if err != nil || !waits {
				return err
			}
			kube, err := cluster.Client()
			if err != nil {
				return err
			}
			out := display.New(cmd.OutOrStdout())
			err = followDrain(cmd.Context(), kube, out, args[0], timeout, func(worker *kueue.MultiKueueCluster) bool {
				return meta.IsStatusConditionTrue(worker.Status.Conditions, api.DrainedCondition)
			})
			if err == nil {
				out.Linef("%s drained", args[0])
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&waits, "wait", true, "Show the progress until no job is left")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "How long to wait; zero is for ever")
	return cmd
}

func annotate(cmd *cobra.Command, cluster *management.Cluster, name, outcome string, edit func(*kueue.MultiKueueCluster) error) error {
	kube, err := cluster.Client()
	if err != nil {
		return err
	}
	worker, err := get(cmd.Context(), kube, name)
	if err != nil {
		return err
	}
	before := worker.DeepCopy()
	if err := edit(worker); err != nil {
		return err
	}
	if maps.Equal(before.Annotations, worker.Annotations) {
		outcome = "already " + outcome
	} else if err := kube.Patch(cmd.Context(), worker, client.MergeFrom(before)); err != nil {
		return err
	}
	display.New(cmd.OutOrStdout()).Linef("%s %s", name, outcome)
	return nil
}

// followDrain prints the dispatcher's count of the jobs that are left, until the worker is done or gone.
func followDrain(ctx context.Context, kube client.Client, out *display.Printer, name string, timeout time.Duration, done func(*kueue.MultiKueueCluster) bool) error {
	var said string
	began := time.Now()
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		worker, err := get(ctx, kube, name)
		switch {
		case err != nil:
			return true, client.IgnoreNotFound(err)
		case !api.Draining(worker):
			return false, errors.New("the drain was called off, as by uncordon")
		case done(worker):
			return true, nil
		case timeout > 0 && time.Since(began) > timeout:
			return false, fmt.Errorf("%s is not drained after %s, and goes on draining; see kubectl multikueue jobs -A --worker %[1]s", name, timeout)
		}
		progress := said
		if c := meta.FindStatusCondition(worker.Status.Conditions, api.DrainedCondition); c != nil {
			progress = c.Message
		} else if time.Since(began) > silenceWorthTelling {
			progress = "The dispatcher has not begun; kubectl multikueue doctor says why"
		}
		if progress != said {
			said = progress
			out.Linef("  %s", progress)
		}
		return false, nil
	})
}
