package quota

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// operation is one step of a JSON patch. A merge patch would replace the whole list of resource
// groups, and drop the fields in it that this build does not know.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (c *controller) apply(ctx context.Context, cq *kueue.ClusterQueue, want outcome) error {
	operations, err := changes(cq, want)
	if err != nil {
		return err
	}
	if len(operations) == 0 {
		return c.report(ctx, cq, want.condition)
	}
	patch, err := json.Marshal(append(operations, operation{"replace", "/metadata/resourceVersion", cq.ResourceVersion}))
	if err != nil {
		return err
	}
	written := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: cq.Name}}
	switch err := c.client.Patch(ctx, written, client.RawPatch(types.JSONPatchType, patch)); {
	case err == nil:
		return c.report(ctx, written, want.condition)
	case want.condition != nil && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err)):
		return errors.Join(err, c.report(ctx, cq, condition(reasonRefused, fmt.Sprintf("The workers' sum cannot be written: %.1000s", err))))
	default:
		return err
	}
}

func changes(cq *kueue.ClusterQueue, want outcome) ([]operation, error) {
	var operations []operation
	annotations := map[string]string{}
	maps.Copy(annotations, cq.Annotations)
	delete(annotations, api.QuotaSharesAnnotation)
	if want.shares != nil {
		record, err := json.Marshal(want.shares)
		if err != nil {
			return nil, err
		}
		annotations[api.QuotaSharesAnnotation] = string(record)
	}
	if !maps.Equal(annotations, cq.Annotations) {
		operations = append(operations, operation{"add", "/metadata/annotations", annotations})
	}
	if want.nominal == nil {
		return operations, nil
	}
	for i, r := range cq.Spec.ResourceGroups[0].Flavors[0].Resources {
		if sum := want.nominal[r.Name]; sum.Cmp(r.NominalQuota) != 0 {
			operations = append(operations, operation{"add", fmt.Sprintf("/spec/resourceGroups/0/flavors/0/resources/%d/nominalQuota", i), sum.String()})
		}
	}
	return operations, nil
}

// report sets the condition, or removes it for nil.
func (c *controller) report(ctx context.Context, stored *kueue.ClusterQueue, condition *metav1.Condition) error {
	conditions := slices.Clone(stored.Status.Conditions)
	var changed bool
	if condition == nil {
		changed = meta.RemoveStatusCondition(&conditions, kueue.MultiKueueManagerQuotaAutomation)
	} else {
		condition.ObservedGeneration = stored.Generation
		changed = meta.SetStatusCondition(&conditions, *condition)
	}
	if !changed {
		return nil
	}
	cq := stored.DeepCopy()
	cq.Status.Conditions = conditions
	return c.client.Status().Patch(ctx, cq, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
}
