package placement

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/multikueue-dev/dispatcher/api"
)

const maxConstraintBytes = 16 << 10

var constraintAnnotations = []string{
	api.RequiredClustersAnnotation, api.RequiredClusterSelectorAnnotation,
	api.PreferredClustersAnnotation, api.PreferredClusterSelectorAnnotation,
}

// constraints are a job's required and preferred clusters. Nil fields are unset.
type constraints struct {
	required, preferred                 sets.Set[string]
	requiredSelector, preferredSelector labels.Selector
}

// ValidateAnnotations checks the annotations by which a job steers its placement.
func ValidateAnnotations(annotations map[string]string) error {
	_, err := parseConstraints(annotations)
	return errors.Join(err,
		oneOf(annotations, api.MoveAnnotation, api.MoveNever, api.MoveAllowed),
		oneOf(annotations, api.PodPlacementAnnotation, api.PodPlacementTogether, api.PodPlacementSpread))
}

func oneOf(annotations map[string]string, key, a, b string) error {
	if value, set := annotations[key]; set && value != a && value != b {
		return fmt.Errorf("annotation %s is %.64q; use %q or %q", key, value, a, b)
	}
	return nil
}

func parseConstraints(annotations map[string]string) (constraints, error) {
	for _, key := range constraintAnnotations {
		value, set := annotations[key]
		if len(value) > maxConstraintBytes {
			return constraints{}, fmt.Errorf("annotation %s is longer than %d bytes; label the clusters and select them", key, maxConstraintBytes)
		}
		// An empty value is most likely an unset variable, and must not mean "anywhere".
		if set && strings.Trim(value, ", \t\r\n") == "" {
			return constraints{}, fmt.Errorf("annotation %s is empty; give it a value or remove it", key)
		}
	}
	var c constraints
	var errs [4]error
	c.required, errs[0] = parseNames(annotations, api.RequiredClustersAnnotation)
	c.preferred, errs[1] = parseNames(annotations, api.PreferredClustersAnnotation)
	c.requiredSelector, errs[2] = parseSelector(annotations, api.RequiredClusterSelectorAnnotation)
	c.preferredSelector, errs[3] = parseSelector(annotations, api.PreferredClusterSelectorAnnotation)
	return c, errors.Join(errs[:]...)
}

func parseNames(annotations map[string]string, key string) (sets.Set[string], error) {
	value, set := annotations[key]
	if !set {
		return nil, nil
	}
	names := sets.New[string]()
	for name := range strings.SplitSeq(value, ",") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("annotation %s: %.64q is not a MultiKueueCluster's name; list names with commas, as in \"worker-1,worker-2\"", key, name)
		}
		names.Insert(name)
	}
	return names, nil
}

func parseSelector(annotations map[string]string, key string) (labels.Selector, error) {
	value, set := annotations[key]
	if !set {
		return nil, nil
	}
	selector, err := labels.Parse(value)
	if err != nil {
		return nil, fmt.Errorf("annotation %s is not a label selector such as \"region=eu,tier in (a,b)\": %w", key, err)
	}
	return selector, nil
}

func (c constraints) allows(w *Worker) bool {
	return (c.required == nil || c.required.Has(w.Name)) &&
		(c.requiredSelector == nil || c.requiredSelector.Matches(labels.Set(w.Labels)))
}

func (c constraints) prefers(w *Worker) bool {
	return c.preferred.Has(w.Name) || c.preferredSelector != nil && c.preferredSelector.Matches(labels.Set(w.Labels))
}
