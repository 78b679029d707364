package jobs

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

const concurrentReads = 8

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
