package placement

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// suits tells whether Pods may use a flavor. As in Kueue, a selector on a label that the flavor
// does not set rules nothing out.
func suits(flavor *kueue.ResourceFlavor, pod *corev1.PodSpec) bool {
	if flavor == nil {
		return false
	}
	_, repelled := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), flavor.Spec.NodeTaints,
		slices.Concat(pod.Tolerations, flavor.Spec.Tolerations),
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
	if repelled {
		return false
	}
	nodeLabels := flavor.Spec.NodeLabels
	for key, want := range pod.NodeSelector {
		if have, set := nodeLabels[key]; set && have != want {
			return false
		}
	}
	affinity := requiredAffinity(pod)
	if affinity == nil || len(affinity.NodeSelectorTerms) == 0 {
		return true
	}
	var known corev1.NodeSelector
	for _, term := range affinity.NodeSelectorTerms {
		expressions := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(e corev1.NodeSelectorRequirement) bool {
			_, set := nodeLabels[e.Key]
			return !set
		})
		if len(expressions) == 0 {
			return true
		}
		known.NodeSelectorTerms = append(known.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions})
	}
	matches, err := schedulinghelper.MatchNodeSelectorTerms(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}}, &known)
	return err == nil && matches
}
