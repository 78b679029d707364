package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

const concurrentReads = 8

type remotePod struct {
	Cluster string `json:"cluster"`
	v1alpha1.Pod

	job v1alpha1.Job
}

type remoteEvent struct {
	Cluster string `json:"cluster"`
	v1alpha1.Event
}

type itemList[T any] struct {
	Items []T `json:"items"`
}

func (l itemList[T]) items() []T { return l.Items }

// gather reads a subresource of each of the target's jobs. Some of a Deployment's Pods may be on no worker.
func gather[L, T any](ctx context.Context, cluster *management.Cluster, t *target, subresource string, items func(v1alpha1.Job, *L) []T) (itemList[T], error) {
	parts, errs := make([][]T, len(t.jobs)), make([]error, len(t.jobs))
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for i, job := range t.jobs {
		reads.Go(func() error {
			var list *L
			if list, errs[i] = management.Get[L](ctx, cluster, t.path(job, subresource)); errs[i] == nil {
				parts[i] = items(job, list)
			} else if !apierrors.IsNotFound(errs[i]) {
				return errs[i]
			}
			return nil
		})
	}
	err := reads.Wait()
	if err == nil && !slices.Contains(errs, nil) {
		err = errs[0]
	}
	return itemList[T]{append([]T{}, slices.Concat(parts...)...)}, err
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
