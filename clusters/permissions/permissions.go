// Package permissions finds out which of many permissions an identity lacks. It asks about each
// by itself, since a review of all rules misses what a cloud's own authorizer grants.
package permissions

import (
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const concurrentReviews = 16

// Denied returns those for which allowed is false, in order and as in "patch jobs.batch/status".
func Denied(asked []authorizationv1.ResourceAttributes, allowed func(*authorizationv1.ResourceAttributes) (bool, error)) ([]string, error) {
	denied := make([]string, len(asked))
	var reviews errgroup.Group
	reviews.SetLimit(concurrentReviews)
	for i, a := range asked {
		reviews.Go(func() error {
			ok, err := allowed(&a)
			if !ok {
				denied[i] = a.Verb + " " + path.Join(schema.GroupResource{Group: a.Group, Resource: a.Resource}.String(), a.Subresource)
			}
			return err
		})
	}
	if err := reviews.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(denied)
	return slices.DeleteFunc(slices.Compact(denied), func(permission string) bool { return permission == "" }), nil
}
