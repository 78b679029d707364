package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The reasons of the condition. The first two are Kueue's.
const (
	reasonAutomated   = "QuotaAutomated"
	reasonUnsupported = "UnsupportedConfiguration"
	reasonRefused     = "UpdateRefused"
)

// outcome is what a ClusterQueue should show. The zero value is that of a queue managed by hand.
type outcome struct {
	shares shares
	// nominal is nil when the quota is left as it is.
	nominal   corev1.ResourceList
	condition *metav1.Condition
}

func decide(cq *kueue.ClusterQueue, workers map[string]sighting, now time.Time, lostAfter time.Duration) outcome {
	groups := cq.Spec.ResourceGroups
	if len(groups) != 1 || len(groups[0].Flavors) != 1 {
		return outcome{condition: condition(reasonUnsupported, "The workers' sum needs one place to go; give this ClusterQueue one resource group with one flavor")}
	}
	next := recorded(cq).next(workers, now, lostAfter)
	nominal := next.total(groups[0].Flavors[0].Resources)
	uncovered := slices.DeleteFunc(slices.Sorted(maps.Keys(nominal)), func(name corev1.ResourceName) bool {
		return slices.Contains(groups[0].CoveredResources, name)
	})
	if len(uncovered) > 0 {
		return outcome{shares: next, condition: condition(reasonUnsupported, fmt.Sprintf("The workers have quota for %v; add that to coveredResources and to the flavor", uncovered))}
	}
	message := fmt.Sprintf("The quota is the sum over %d of %d workers", len(next), len(workers))
	if away := next.away(); len(away) > 0 {
		message += fmt.Sprintf("; away, and counted for %s: %.1000s", lostAfter, strings.Join(away, ", "))
	}
	return outcome{shares: next, nominal: nominal, condition: condition(reasonAutomated, message)}
}

func condition(reason, message string) *metav1.Condition {
	c := &metav1.Condition{Type: kueue.MultiKueueManagerQuotaAutomation, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if reason == reasonAutomated {
		c.Status = metav1.ConditionTrue
	}
	return c
}
