package quota

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/clusters"
)

// offer is a worker's queues, indexed once for all the management cluster's.
type offer struct {
	// of is the set-up that was indexed. A change on the worker brings a new one.
	of      *clusters.Queues
	routes  map[types.NamespacedName]string
	nominal map[string]corev1.ResourceList
}

func newOffer(queues *clusters.Queues) *offer {
	o := &offer{of: queues, routes: map[types.NamespacedName]string{}, nominal: map[string]corev1.ResourceList{}}
	for _, lq := range queues.LocalQueues {
		o.routes[client.ObjectKeyFromObject(lq)] = string(lq.Spec.ClusterQueue)
	}
	for _, cq := range queues.ClusterQueues {
		sum := corev1.ResourceList{}
		for _, group := range cq.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				for _, r := range flavor.Resources {
					add(sum, corev1.ResourceList{r.Name: r.NominalQuota})
				}
			}
		}
		o.nominal[cq.Name] = sum
	}
	return o
}

// behind sums the ClusterQueues that these LocalQueues' namesakes lead to, each once.
func (o *offer) behind(localQueues []types.NamespacedName) corev1.ResourceList {
	reached := map[string]bool{}
	for _, key := range localQueues {
		reached[o.routes[key]] = true
	}
	sum := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		add(sum, o.nominal[name])
	}
	return sum
}
