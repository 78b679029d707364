package jobs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

type remotePod struct {
	Cluster string `json:"cluster"`
	v1alpha1.Pod

	job v1alpha1.Job
}

func fetchPods(ctx context.Context, cluster *management.Cluster, t *target) (itemList[remotePod], error) {
	return gather(ctx, cluster, t, v1alpha1.Pods, func(job v1alpha1.Job, list *v1alpha1.PodList) (pods []remotePod) {
		for _, pod := range list.Items {
			if t.pod == "" || t.pod == pod.Name {
				pods = append(pods, remotePod{list.Cluster, pod, job})
			}
		}
		return pods
	})
}

func podsCommand(cluster *management.Cluster) *cobra.Command {
	var flags display.ListFlags
	cmd := &cobra.Command{
		Use:     "pods KIND/NAME",
		Short:   "List a job's Pods on its worker",
		Example: "  kubectl multikueue pods mpijob/train -o wide",
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := resolve(cmd.Context(), cluster, args[0])
			if err != nil {
				return err
			}
			pick := func(cells ...any) []any {
				if flags.Wide() {
					return cells
				}
				return cells[:len(cells)-1]
			}
			return display.Listing[itemList[remotePod], remotePod]{
				Fetch:  func(ctx context.Context) (itemList[remotePod], error) { return fetchPods(ctx, cluster, t) },
				Items:  itemList[remotePod].items,
				Key:    func(p remotePod) string { return string(p.UID) },
				Header: pick("NAME", "CLUSTER", "READY", "STATUS", "RESTARTS", "AGE", "NODE"),
				Rows: func(p remotePod) [][]any {
					ready := fmt.Sprintf("%d/%d", p.Ready, len(p.Containers))
					return [][]any{pick(p.Name, p.Cluster, ready, p.Status, p.Restarts, display.Age(p.Created), cmp.Or(p.Node, "<none>"))}
				},
				Empty: t.name + " has no Pods on its worker.",
				Gone: func(p remotePod) remotePod {
					p.Status, p.Ready = "Deleted", 0
					return p
				},
			}.Print(cmd, &flags)
		},
	}
	flags.AddTo(cmd)
	return cmd
}
