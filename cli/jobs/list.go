package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

var stateColours = map[v1alpha1.State]display.Colour{
	v1alpha1.Running: display.Green, v1alpha1.Starting: display.Green,
	v1alpha1.Queued: display.Yellow, v1alpha1.Waiting: display.Yellow, v1alpha1.Stopping: display.Yellow,
	v1alpha1.Unreachable: display.Red, v1alpha1.Deactivated: display.Red, v1alpha1.Failed: display.Red,
}

func colouredState(state v1alpha1.State) display.Coloured {
	return display.Coloured{Text: string(state), Colour: stateColours[state]}
}

func listCommand(cluster *management.Cluster) *cobra.Command {
	var (
		flags  display.ListFlags
		all    bool
		filter workerFilter
	)
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List jobs with their cluster and state",
		Example: "  kubectl multikueue jobs -w\n  kubectl multikueue jobs -A --worker worker-1 -o wide",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			namespace, err := cluster.Namespace()
			if err != nil {
				return err
			}
			empty := fmt.Sprintf("No jobs found in %s namespace.", namespace)
			if all {
				namespace, empty = "", "No jobs found."
			}
			columns := jobColumns{namespace: all, wide: flags.Wide()}
			return display.Listing[*v1alpha1.DispatchList, v1alpha1.Dispatch]{
				Fetch: func(ctx context.Context) (*v1alpha1.DispatchList, error) {
					list, err := fetchJobs(ctx, cluster, namespace)
					if err == nil {
						list.Items = filter.keep(list.Items)
					}
					return list, err
				},
				Items:  func(list *v1alpha1.DispatchList) []v1alpha1.Dispatch { return list.Items },
				Key:    jobKey,
				Header: columns.pick("NAMESPACE", "NAME", "CLUSTER", "STATE", "AGE", "QUEUE", "MESSAGE"),
				Rows:   columns.rows,
				Empty:  empty,
				Gone:   filter.gone,
			}.Print(cmd, &flags)
		},
	}
	flags.AddTo(cmd)
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "List the jobs of every namespace")
	cmd.Flags().StringVar(&filter.worker, "worker", "", "List only the jobs on this worker")
	return cmd
}

func fetchJobs(ctx context.Context, cluster *management.Cluster, namespace string) (*v1alpha1.DispatchList, error) {
	return management.Get[v1alpha1.DispatchList](ctx, cluster, management.Path{Namespace: namespace, Resource: v1alpha1.Dispatches})
}

func jobKey(d v1alpha1.Dispatch) string { return d.Namespace + "/" + d.Name }

// workerFilter is --worker. It remembers what it last left out, so that a watch can tell a job
// that has left the worker from one that was deleted.
type workerFilter struct {
	worker    string
	elsewhere map[string]v1alpha1.Dispatch
}

func (f *workerFilter) keep(jobs []v1alpha1.Dispatch) []v1alpha1.Dispatch {
	f.elsewhere = map[string]v1alpha1.Dispatch{}
	return slices.DeleteFunc(jobs, func(d v1alpha1.Dispatch) bool {
		other := f.worker != "" && d.Cluster != f.worker
		if other {
			f.elsewhere[jobKey(d)] = d
		}
		return other
	})
}

func (f *workerFilter) gone(d v1alpha1.Dispatch) v1alpha1.Dispatch {
	if now, exists := f.elsewhere[jobKey(d)]; exists {
		return now
	}
	d.State, d.Message = "Deleted", ""
	return d
}

type jobColumns struct{ namespace, wide bool }

func (c jobColumns) pick(cells ...any) []any {
	if !c.wide {
		cells = cells[:len(cells)-2]
	}
	if !c.namespace {
		cells = cells[1:]
	}
	return cells
}

func (c jobColumns) rows(d v1alpha1.Dispatch) [][]any {
	nowhere := "<none>"
	if d.State == v1alpha1.Running || d.State == v1alpha1.Starting {
		nowhere = "<local>"
	}
	return [][]any{c.pick(d.Namespace, d.Job, cmp.Or(d.Cluster, nowhere), colouredState(d.State), display.Age(d.CreationTimestamp), d.Queue, cmp.Or(d.Message, "<none>"))}
}
