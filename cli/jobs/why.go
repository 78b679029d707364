package jobs

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/config"
)

// eventLag is how long after a condition its Event may be recorded.
const eventLag = 2 * time.Second

func whyCommand(cluster *management.Cluster) *cobra.Command {
	var format display.Format
	cmd := &cobra.Command{
		Use:     "why KIND/NAME",
		Short:   "Tell what a job waits for, what happened to it, and who preempted it",
		Example: "  kubectl multikueue why job/train\n  kubectl multikueue why podgroup/sweep -o json",
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := resolve(cmd.Context(), cluster, args[0])
			if err != nil {
				return err
			}
			out := display.New(cmd.OutOrStdout())
			for i, job := range t.jobs {
				d, err := management.Get[v1alpha1.Dispatch](cmd.Context(), cluster, t.path(job, ""))
				if err != nil {
					return err
				}
				events, err := localEvents(cmd.Context(), cluster, d)
				if err != nil {
					display.New(cmd.ErrOrStderr()).Linef("Warning: the timeline lacks Events: %s", err)
				}
				d.Timeline = withEvents(d, events)
				if format.Structured() {
					err = format.Encode(cmd.OutOrStdout(), d, len(t.jobs) > 1)
				} else {
					err = tell(out, d, i > 0)
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	format.AddTo(cmd)
	return cmd
}

// localEvents returns the management cluster's Events of the job and of its first Workload.
func localEvents(ctx context.Context, cluster *management.Cluster, d *v1alpha1.Dispatch) ([]corev1.Event, error) {
	kube, err := cluster.Client()
	if err != nil {
		return nil, err
	}
	var events []corev1.Event
	for _, about := range []client.MatchingFields{
		{"involvedObject.kind": "Workload", "involvedObject.name": d.Workloads[0]},
		dispatcherEventsOf(d.Job),
	} {
		var list corev1.EventList
		if err := kube.List(ctx, &list, client.InNamespace(d.Namespace), about); err != nil {
			return nil, err
		}
		events = append(events, list.Items...)
	}
	return slices.DeleteFunc(events, func(e corev1.Event) bool {
		return e.ReportingController == config.Name && (e.Related == nil || !slices.Contains(d.Workloads, e.Related.Name))
	}), nil
}

func dispatcherEventsOf(job v1alpha1.Job) client.MatchingFields {
	// The dispatcher tells of a Pod group on one of its Pods.
	if job.Kind == v1alpha1.PodGroup {
		return client.MatchingFields{"reportingComponent": config.Name, "involvedObject.kind": "Pod"}
	}
	return client.MatchingFields{"reportingComponent": config.Name, "involvedObject.kind": job.Kind, "involvedObject.name": job.Name}
}

// withEvents adds what the conditions no longer hold, such as earlier runs.
func withEvents(d *v1alpha1.Dispatch, events []corev1.Event) []v1alpha1.Step {
	var earlier []v1alpha1.Step
	for i := range events {
		e := v1alpha1.EventOf(&events[i])
		told := slices.ContainsFunc(d.Timeline, func(step v1alpha1.Step) bool {
			alike := strings.HasPrefix(e.Reason, step.What) || step.Message == e.Message
			return alike && e.Time.Sub(step.Time.Time) >= 0 && e.Time.Sub(step.Time.Time) <= eventLag
		})
		// An older Event is a deleted namesake's, and the present state is told above the timeline.
		if !told && !e.Time.Before(&d.CreationTimestamp) && e.Message != d.Message {
			// The preemption that follows has a step of its own.
			message, _, _ := strings.Cut(e.Message, ". Earlier: ")
			earlier = append(earlier, v1alpha1.Step{Time: e.Time, What: e.Reason, Message: message})
		}
	}
	slices.SortStableFunc(earlier, byTime)
	// Conditions know only the second. They are the last of their kind, so within it they come last.
	for i := range earlier {
		earlier[i].Time = earlier[i].Time.Rfc3339Copy()
	}
	steps := slices.Concat(d.Timeline[:1], earlier, d.Timeline[1:])
	slices.SortStableFunc(steps, byTime)
	// Kueue's eviction quotes the dispatcher's own step.
	return slices.DeleteFunc(slices.Clone(steps), func(eviction v1alpha1.Step) bool {
		return slices.ContainsFunc(steps, func(cause v1alpha1.Step) bool { return strings.HasSuffix(eviction.Message, " ("+cause.Message+")") })
	})
}

func byTime(a, b v1alpha1.Step) int { return a.Time.Compare(b.Time.Time) }

func tell(out *display.Printer, d *v1alpha1.Dispatch, separate bool) error {
	if separate {
		out.Linef("")
	}
	switch state := colouredState(d.State); {
	case d.Cluster != "":
		out.Linef("%s: %s on %s", d.Job, state, d.Cluster)
	case d.State == v1alpha1.Queued:
		out.Linef("%s: %s for quota on the management cluster, in the LocalQueue %s", d.Job, state, d.Queue)
	case len(d.Reasons) > 0:
		out.Linef("%s: %s for a worker", d.Job, state)
	default:
		out.Linef("%s: %s", d.Job, state)
	}
	reasons := out.Table()
	for _, r := range d.Reasons {
		reasons.Row("  "+r.Workers, r.Reason)
	}
	if len(d.Reasons) == 0 && d.Message != "" {
		reasons.Row("  " + d.Message)
	}
	if err := reasons.Flush(); err != nil {
		return err
	}

	if p := d.Preemption; p != nil && p.By != nil {
		out.Linef("\nPreempted %s ago by %s in the namespace %s\n  %s", display.Age(p.Time), p.By.Job, p.By.Namespace, p.Message)
	} else if p != nil {
		out.Linef("\nPreempted %s ago by a job that is gone, or is not yours to read\n  %s", display.Age(p.Time), p.Message)
	}

	out.Linef("\nTimeline:")
	timeline := out.Table()
	for _, step := range d.Timeline {
		timeline.Row("  "+display.Age(step.Time)+" ago", step.What, step.Message)
	}
	return timeline.Flush()
}
