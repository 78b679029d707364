package webhooks

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/config"
)

// groupSize keeps a LeaderWorkerSet's groups at the size for which they were admitted.
type groupSize config.LeaderWorkerSet

type leaderWorkerSet struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Template struct {
			Size *int32 `json:"size"`
		} `json:"leaderWorkerTemplate"`
	} `json:"spec"`
}

func (h groupSize) handle(_ context.Context, req admission.Request) (admission.Response, error) {
	set, old, err := Decode[leaderWorkerSet](req)
	if err != nil || h.AllowSizeChange || old == nil || old.Metadata.Labels[constants.QueueLabel] == "" {
		return admission.Allowed(""), err
	}
	if was := ptr.Deref(old.Spec.Template.Size, 1); was != ptr.Deref(set.Spec.Template.Size, 1) {
		return admission.Denied(fmt.Sprintf("spec.leaderWorkerTemplate.size is immutable, since quota is reserved for groups of %d; "+
			"change spec.replicas, or create a new LeaderWorkerSet", was)), nil
	}
	return admission.Allowed(""), nil
}
