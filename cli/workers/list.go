package workers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

// namedKinds is how many kinds fit in a narrow listing.
const namedKinds = 3

func listCommand(cluster *management.Cluster) *cobra.Command {
	var flags display.ListFlags
	cmd := &cobra.Command{
		Use:     "clusters",
		Short:   "List the workers with their health, jobs and quota",
		Example: "  kubectl multikueue clusters -o wide",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []any{"NAME", "STATUS", "RUNNING", "WAITING", "KINDS", "QUOTA IN USE"}
			if flags.Wide() {
				header = append(header, "AGE", "LABELS", "MESSAGE")
			}
			return display.Listing[*v1alpha1.WorkerList, v1alpha1.Worker]{
				Fetch:  cluster.Workers,
				Items:  func(list *v1alpha1.WorkerList) []v1alpha1.Worker { return list.Items },
				Key:    func(w v1alpha1.Worker) string { return w.Name },
				Header: header,
				Rows:   func(w v1alpha1.Worker) [][]any { return rows(&w, flags.Wide()) },
				Empty:  "No workers found; add one with kubectl multikueue join.",
				Footer: func(list *v1alpha1.WorkerList) string {
					return fmt.Sprintf("On the management cluster: %d waiting for a worker, %d queued for quota.", list.Jobs[v1alpha1.Waiting], list.Jobs[v1alpha1.Queued])
				},
			}.Print(cmd, &flags)
		},
	}
	flags.AddTo(cmd)
	return cmd
}

// rows gives a worker a line for each resource.
func rows(w *v1alpha1.Worker, wide bool) [][]any {
	waiting, kinds, quota := fmt.Sprint(w.Waiting), cmp.Or(strings.Join(w.Kinds, ","), "<none>"), quotaLines(w.Quota)
	if !wide && len(w.Kinds) > namedKinds {
		kinds = fmt.Sprintf("%s,+%d", strings.Join(w.Kinds[:namedKinds-1], ","), len(w.Kinds)-namedKinds+1)
	}
	if w.Error != "" {
		waiting, kinds, quota = "?", "?", []string{"?"}
	}
	rows := [][]any{{w.Name, status(w), w.Running, waiting, kinds, quota[0]}}
	if wide {
		rows[0] = append(rows[0], display.Age(w.CreationTimestamp), cmp.Or(labels.Set(w.Labels).String(), "<none>"), trouble(w))
	}
	for _, line := range quota[1:] {
		row := slices.Repeat([]any{""}, len(rows[0]))
		row[5] = line
		rows = append(rows, row)
	}
	return rows
}

func quotaLines(quota []v1alpha1.Quota) []string {
	if len(quota) == 0 {
		return []string{"<none>"}
	}
	lines := make([]string, len(quota))
	for i, q := range quota {
		lines[i] = fmt.Sprintf("%s %s/%s %s", display.Bar(q.Used.AsApproximateFloat64(), q.Total.AsApproximateFloat64()), &q.Used, &q.Total, q.Resource)
	}
	return lines
}

func status(w *v1alpha1.Worker) display.Coloured {
	s := display.Coloured{Text: "Active", Colour: display.Green}
	switch active := meta.FindStatusCondition(w.Conditions, kueue.MultiKueueClusterActive); {
	case active == nil:
		s = display.Coloured{Text: "Unknown", Colour: display.Red}
	case active.Status != metav1.ConditionTrue:
		s = display.Coloured{Text: "Inactive", Colour: display.Red}
	}
	remark := func(word string) {
		if s.Text += "," + word; s.Colour == display.Green {
			s.Colour = display.Yellow
		}
	}
	// What an inactive worker serves is not known.
	if s.Text == "Active" && meta.IsStatusConditionFalse(w.Conditions, api.ServesAllCondition) {
		remark("Incomplete")
	}
	switch {
	case w.Draining && meta.IsStatusConditionTrue(w.Conditions, api.DrainedCondition):
		remark("Drained")
	case w.Draining:
		remark("Draining")
	case w.Cordoned:
		remark("Cordoned")
	}
	return s
}

func trouble(w *v1alpha1.Worker) string {
	for _, name := range []string{kueue.MultiKueueClusterActive, api.ServesAllCondition, api.DrainedCondition} {
		if c := meta.FindStatusCondition(w.Conditions, name); c != nil && c.Status != metav1.ConditionTrue {
			return c.Message
		}
	}
	return cmp.Or(w.Error, "<none>")
}
