package adoption

import (
	"context"
	"encoding/json"
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

var (
	// surge asks for quota for all new Pods, and stops no old one before a new one is ready.
	surge = appsv1.DeploymentStrategy{
		Type:          appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromString("100%"))},
	}
	// standStill replaces no Pod. Kueue asks for a StatefulSet's quota without any new one.
	standStill = appsv1.StatefulSetUpdateStrategy{
		Type:          appsv1.RollingUpdateStatefulSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(math.MaxInt32))},
	}
)

// holdRollout holds the rollout of an adopted service, and holds it again when a tool that
// applies the original manifest takes the hold off.
func holdRollout(_ context.Context, req admission.Request) (admission.Response, error) {
	current, old, err := decodeUpdate(req)
	if err != nil {
		return admission.Response{}, err
	}
	before := current.DeepCopyObject()
	held := old.GetLabels()[api.AdoptionLabel] == api.AdoptionHeld
	switch {
	case current.GetLabels()[api.AdoptionLabel] == api.AdoptionReleased:
		return admission.Allowed(""), nil
	case !held && (!adopts(current, old) || current.parent() != current.framework || !current.stopsFirst()):
		return admission.Allowed(""), nil
	}
	own := old.GetAnnotations()[api.HeldStrategyAnnotation]
	if !current.holding() {
		encoded, err := json.Marshal(current.strategy)
		if err != nil {
			return admission.Response{}, err
		}
		own = string(encoded)
	}
	current.hold(own)
	response, err := webhooks.Patch(before, current.Object)
	if !held {
		response = response.WithWarnings(fmt.Sprintf("the rollout is held, and the old Pods keep serving, until LocalQueue %q has room for the new ones", current.queue()))
	}
	return response, err
}

// stopsFirst reports whether the service's own strategy would stop Pods that may never be replaced.
// A rolling Deployment is left to its strategy, unless that lets all of its Pods go.
func (s service) stopsFirst() bool {
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		return strategy.Type != appsv1.OnDeleteStatefulSetStrategyType
	case *appsv1.DeploymentStrategy:
		if strategy.RollingUpdate == nil {
			return true
		}
		unavailable, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxUnavailable, int(s.replicas), false)
		return err == nil && unavailable >= int(s.replicas)
	}
	return false
}

func (s service) holding() bool {
	if strategy, ok := s.strategy.(*appsv1.StatefulSetUpdateStrategy); ok {
		// The API server may have defaulted other fields beside the partition.
		return strategy.RollingUpdate != nil && equality.Semantic.DeepEqual(strategy.RollingUpdate.Partition, standStill.RollingUpdate.Partition)
	}
	return equality.Semantic.DeepEqual(s.strategy, &surge)
}

func (s service) hold(own string) {
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		*strategy = standStill
	case *appsv1.DeploymentStrategy:
		*strategy = surge
	}
	s.SetLabels(labels.Merge(s.GetLabels(), labels.Set{api.AdoptionLabel: api.AdoptionHeld}))
	s.SetAnnotations(labels.Merge(s.GetAnnotations(), labels.Set{api.HeldStrategyAnnotation: own}))
}

// restore puts the service's own strategy back, unless it has been given another since.
func (s service) restore() error {
	if !s.holding() {
		return nil
	}
	switch strategy := s.strategy.(type) {
	case *appsv1.StatefulSetUpdateStrategy:
		*strategy = appsv1.StatefulSetUpdateStrategy{}
	case *appsv1.DeploymentStrategy:
		*strategy = appsv1.DeploymentStrategy{}
	}
	if err := json.Unmarshal([]byte(s.GetAnnotations()[api.HeldStrategyAnnotation]), s.strategy); err != nil {
		return fmt.Errorf("annotation %s: %w; set the update strategy by hand, with the label %s=%s", api.HeldStrategyAnnotation, err, api.AdoptionLabel, api.AdoptionReleased)
	}
	return nil
}
