package checks

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Route says where the jobs of a LocalQueue run.
type Route int

// The routes.
const (
	// Unknown is the route while the LocalQueue, its ClusterQueue or one of their checks is missing.
	Unknown Route = iota
	Local
	MultiCluster
)

// RouteOf follows a LocalQueue to its admission checks.
func RouteOf(ctx context.Context, reader client.Reader, namespace, queue string) (Route, error) {
	if queue == "" {
		return Unknown, nil
	}
	var lq kueue.LocalQueue
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: queue}, &lq); err != nil || lq.Spec.ClusterQueue == "" {
		return Unknown, client.IgnoreNotFound(err)
	}
	var cq kueue.ClusterQueue
	if err := reader.Get(ctx, client.ObjectKey{Name: string(lq.Spec.ClusterQueue)}, &cq); err != nil {
		return Unknown, client.IgnoreNotFound(err)
	}
	route := Local
	if cq.Spec.AdmissionChecksStrategy == nil {
		return route, nil
	}
	for _, rule := range cq.Spec.AdmissionChecksStrategy.AdmissionChecks {
		var check kueue.AdmissionCheck
		switch err := reader.Get(ctx, client.ObjectKey{Name: string(rule.Name)}, &check); {
		case client.IgnoreNotFound(err) != nil:
			return Unknown, err
		case err != nil:
			route = Unknown
		case Ours(&check):
			return MultiCluster, nil
		}
	}
	return route, nil
}

// Router finds routes for admission webhooks, whose answer cannot be taken back.
type Router struct {
	Cache, Live client.Reader
}

// RouteOf trusts the cache only when it says MultiCluster: a queue that was made a moment ago
// must not let a job through. Local queues are exempt from the webhooks, so live reads are rare.
func (r Router) RouteOf(ctx context.Context, namespace, queue string) (Route, error) {
	if route, err := RouteOf(ctx, r.Cache, namespace, queue); err == nil && route == MultiCluster {
		return route, nil
	}
	return RouteOf(ctx, r.Live, namespace, queue)
}
