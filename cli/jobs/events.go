package jobs

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

type remoteEvent struct {
	Cluster string `json:"cluster"`
	v1alpha1.Event
}

func eventsCommand(cluster *management.Cluster) *cobra.Command {
	var flags display.ListFlags
	cmd := &cobra.Command{
		Use:     "events KIND/NAME",
		Short:   "List the worker's Events for a job and its Pods",
		Example: "  kubectl multikueue events job/train -w",
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := resolve(cmd.Context(), cluster, args[0])
			if err != nil {
				return err
			}
			return display.Listing[itemList[remoteEvent], remoteEvent]{
				Fetch: func(ctx context.Context) (itemList[remoteEvent], error) {
					return gather(ctx, cluster, t, v1alpha1.Events, func(_ v1alpha1.Job, list *v1alpha1.EventList) (events []remoteEvent) {
						for _, e := range list.Items {
							events = append(events, remoteEvent{list.Cluster, e})
						}
						return events
					})
				},
				Items:  itemList[remoteEvent].items,
				Key:    func(e remoteEvent) string { return fmt.Sprint(e) },
				Header: []any{"LAST SEEN", "CLUSTER", "TYPE", "REASON", "OBJECT", "MESSAGE"},
				Rows: func(e remoteEvent) [][]any {
					kind := display.Coloured{Text: e.Type}
					if e.Type == corev1.EventTypeWarning {
						kind.Colour = display.Yellow
					}
					return [][]any{{display.Age(e.Time), e.Cluster, kind, e.Reason, e.Object, e.Message}}
				},
				Empty: t.name + " has no Events on its worker.",
			}.Print(cmd, &flags)
		},
	}
	flags.AddTo(cmd)
	return cmd
}
