package mirror

import (
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// Workload has its spec and status also as they came. Both are written on whole, and a newer
// Kueue may have fields in them that this build would drop. Most Workloads are finished ones,
// which keep neither, and of their spec only the queue.
type Workload struct {
	kueue.Workload
	RawSpec, RawStatus json.RawMessage
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (w *Workload) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	var raw api.Object
	if err := jsonv2.UnmarshalDecode(in, &raw); err != nil {
		return err
	}
	w.ObjectMeta = raw.ObjectMeta
	if err := cache.Unmarshal(raw.Status, &w.Status); err != nil {
		return err
	}
	if meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadFinished) {
		return cache.Unmarshal(raw.Spec, &struct {
			QueueName *kueue.LocalQueueName `json:"queueName"`
		}{&w.Spec.QueueName})
	}
	w.RawSpec, w.RawStatus = raw.Spec, raw.Status
	return cache.Unmarshal(raw.Spec, &w.Spec)
}
