package adapters

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueconstants "sigs.k8s.io/kueue/pkg/constants"
	"sigs.k8s.io/kueue/pkg/util/podset"

	"github.com/multikueue-dev/dispatcher/api"
)

// Elastic reports whether a job, or its Workload, scales by workload slices.
func Elastic(o metav1.Object) bool {
	return o.GetAnnotations()[kueueconstants.ElasticJobAnnotation] == "true"
}

func (k *Kind) forwarder(job *api.Object) func(running, wanted tree) {
	if k.scale != nil && Elastic(job) {
		return k.scale
	}
	return k.forward
}

// Update returns the merge patch that brings a running copy up to date with its job, or nil.
// It also takes over a copy that the built-in controller made. wl is admitted on the worker.
func (k *Kind) Update(job, running *api.Object, wl *kueue.Workload) []byte {
	forward := k.forwarder(job)
	inherited := running.Annotations[api.MainJobUIDAnnotation] == ""
	if forward == nil && !inherited {
		return nil
	}
	wanted := k.wantedSpec(job, wl)
	// A job shrinks before its Workload does. On the worker that order would end the Workload as out of sync.
	if k.scale != nil && Elastic(job) && k.smallerThan(wanted, wl) {
		return nil
	}
	marks := k.marks(job, wl, wanted)
	stale := false
	for key, value := range marks {
		stale = stale || running.Annotations[key] != value
	}
	if !stale {
		return nil
	}

	spec := parse(running.Spec)
	if forward != nil {
		forward(spec, wanted)
	}
	if inherited {
		// Left in, a TTL could delete the result before it is fetched.
		spec.take(wanted, k.afterEnd...)
	}
	// Both sides are valid JSON objects.
	specPatch, _ := jsonpatch.CreateMergePatch(running.Spec, spec.json())
	return encode(tree{
		"metadata": tree{
			"resourceVersion": running.ResourceVersion,
			"labels":          tree{api.MainWorkloadUIDLabel: wl.UID},
			"annotations":     marks,
		},
		"spec": json.RawMessage(specPatch),
	})
}

func (k *Kind) smallerThan(spec tree, wl *kueue.Workload) bool {
	return slices.ContainsFunc(k.podSets(spec), func(ps podSet) bool {
		admitted := podset.FindPodSetByName(wl.Spec.PodSets, ps.name)
		return admitted != nil && ps.count < int64(admitted.Count)
	})
}

func hash(v any) string {
	sum := sha256.Sum256(encode(v))
	return hex.EncodeToString(sum[:8])
}
