package adapters

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// shadows describes the Pods of a service. Each has a gated namesake on the management cluster.
type shadows struct {
	// owner names the service that a Pod belongs to.
	owner         func(pod *api.Object) string
	revisionLabel string
}

var statefulSet = &Kind{
	Framework: "statefulset",
	GVK:       appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	Resource:  "statefulsets",
	// Its volumes are on the worker where it first ran.
	sticky: func(tree) bool { return true },
	podSets: func(spec tree) []podSet {
		return []podSet{{kueue.DefaultPodSetName, spec.at("template"), spec.number("replicas", 1)}}
	},
	prepare: func(spec tree, _ *kueue.Workload) {
		// An eviction deletes the copy, which must not take the data with it.
		spec.drop("persistentVolumeClaimRetentionPolicy.whenDeleted")
	},
	afterEnd: []string{"persistentVolumeClaimRetentionPolicy.whenDeleted"},
	forward:  func(running, wanted tree) { running.take(wanted, "template", "updateStrategy", "minReadySeconds") },
	result:   neverEnds,
	shadows: &shadows{
		owner: func(pod *api.Object) string {
			if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
				return ref.Name
			}
			return ""
		},
		revisionLabel: appsv1.StatefulSetRevisionLabel,
	},
}

var leaderWorkerSet = &Kind{
	Framework: "leaderworkerset.x-k8s.io/leaderworkerset",
	GVK:       schema.GroupVersionKind{Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"},
	Resource:  "leaderworkersets",
	Divisible: true,
	sticky:    func(spec tree) bool { return len(spec.each("leaderWorkerTemplate.volumeClaimTemplates")) > 0 },
	podSets: func(spec tree) []podSet {
		group := spec.at("leaderWorkerTemplate")
		size := group.number("size", 1)
		if leader := group.at("leaderTemplate"); leader != nil {
			return []podSet{{"leader", leader, 1}, {"worker", group.at("workerTemplate"), size - 1}}
		}
		return []podSet{{kueue.DefaultPodSetName, group.at("workerTemplate"), size}}
	},
	// A new group's Pods stay gated on the worker until its own Workload is admitted there.
	forward: func(running, wanted tree) {
		running.take(wanted, "replicas", "leaderWorkerTemplate", "rolloutStrategy")
	},
	result: neverEnds,
	shadows: &shadows{
		owner:         func(pod *api.Object) string { return pod.Labels["leaderworkerset.sigs.k8s.io/name"] },
		revisionLabel: "leaderworkerset.sigs.k8s.io/template-revision-hash",
	},
}

// HasShadows reports whether the kind's status comes back through its Pods.
func (k *Kind) HasShadows() bool { return k.shadows != nil }

// RolledOut reports whether all Pods of a service's copy are of its newest template.
func (k *Kind) RolledOut(running *api.Object) bool {
	status := parse(running.Status)
	return status.number("observedGeneration", running.Generation) == running.Generation &&
		status.number("updatedReplicas", 0) >= parse(running.Spec).number("replicas", 1)
}

// sameRevision reports whether two of a service's Pods were made from the same template.
func (k *Kind) sameRevision(a, b *api.Object) bool {
	return a.Labels[k.shadows.revisionLabel] == b.Labels[k.shadows.revisionLabel]
}

// Vouches reports whether a worker's Pod is at least as new as its shadow, one of all. The worker's
// rollout may be ahead, and then a younger shadow has the Pod's revision.
func (k *Kind) Vouches(remote, shadow *api.Object, all []*api.Object) bool {
	return k.sameRevision(remote, shadow) || slices.ContainsFunc(all, func(other *api.Object) bool {
		return k.sameRevision(remote, other) && other.CreationTimestamp.After(shadow.CreationTimestamp.Time)
	})
}
