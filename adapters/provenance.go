package adapters

import (
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// IsCopyOf reports whether an object with our origin label is the copy of its namesake on the
// management cluster, given that job's UID and its Workloads by name. A copy that the built-in
// controller made records no UID.
func IsCopyOf(c *api.Object, job types.UID, workloads map[string]types.UID) bool {
	for _, key := range []string{api.MainJobUIDAnnotation, kueue.MultiKueueOriginUIDAnnotation} {
		if recorded := c.Annotations[key]; recorded != "" {
			return recorded == string(job)
		}
	}
	_, ok := workloads[PrebuiltWorkload(c)]
	return ok
}
