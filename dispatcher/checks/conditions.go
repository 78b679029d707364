package checks

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

// signature ends every Active message of ours, and none of the built-in controller's.
const signature = " (" + config.Name + ")"

const namesInMessage = 20

var (
	dispatching = condition(api.DispatchingCondition, true, api.SoleDispatcher, "Kueue's built-in MultiKueue controller is off")

	builtInRuns = condition(api.DispatchingCondition, false, api.BuiltInControllerRunning,
		"Kueue's built-in MultiKueue controller is running, so the dispatcher dispatches nothing. "+
			"To hand over, set Kueue's feature gate MultiKueue to false, in its configuration or by --feature-gates, and restart Kueue")

	kueueSilent = condition(api.DispatchingCondition, false, api.KueueNotResponding,
		"Kueue does not react to a new AdmissionCheck, so it is unknown whether its built-in MultiKueue controller is off, "+
			"and the dispatcher dispatches nothing. Check that Kueue is running and has a leader")
)

func condition(name string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// foreign reports whether another controller wrote the check's Active condition.
func foreign(check kueue.AdmissionCheck) bool {
	active := meta.FindStatusCondition(check.Status.Conditions, kueue.AdmissionCheckActive)
	return active != nil && !strings.HasSuffix(active.Message, signature)
}

// claimed reports whether we have written the check's Active condition, whatever came after.
func claimed(check kueue.AdmissionCheck) bool {
	return meta.IsStatusConditionTrue(check.Status.Conditions, api.DispatchingCondition)
}

func badConfig(err error) []metav1.Condition {
	return []metav1.Condition{
		condition(kueue.AdmissionCheckActive, false, "BadConfig", err.Error()+signature),
		condition(api.ConfigValidCondition, false, "BadConfig", err.Error()),
	}
}

// poolConditions has Kueue's reasons for Active, which tools and alerts may rely on.
func poolConditions(workers []string, clusters []kueue.MultiKueueCluster, faults []string) []metav1.Condition {
	isActive := make(map[string]bool, len(clusters))
	for i := range clusters {
		isActive[clusters[i].Name] = meta.IsStatusConditionTrue(clusters[i].Status.Conditions, kueue.MultiKueueClusterActive)
	}
	var missing, inactive []string
	for _, name := range workers {
		if active, exists := isActive[name]; !exists {
			missing = append(missing, name)
		} else if !active {
			inactive = append(inactive, name)
		}
	}
	usable := len(workers) - len(missing) - len(inactive)
	reason := "SomeActiveClusters"
	switch usable {
	case 0:
		reason = "NoUsableClusters"
	case len(workers):
		reason = "Active"
	}
	parts := []string{fmt.Sprintf("%d of %d clusters are active", usable, len(workers))}
	if len(missing) > 0 {
		parts = append(parts, "no MultiKueueCluster: "+api.Abridge(missing, namesInMessage))
	}
	if len(inactive) > 0 {
		parts = append(parts, "inactive: "+api.Abridge(inactive, namesInMessage))
	}
	valid := condition(api.ConfigValidCondition, true, "Valid", "The MultiKueueConfig is in effect as written")
	if len(faults) > 0 {
		valid = condition(api.ConfigValidCondition, false, "BadAnnotation", strings.Join(faults, "; "))
	}
	message := strings.Join(append(parts, faults...), "; ") + signature
	return []metav1.Condition{condition(kueue.AdmissionCheckActive, usable > 0, reason, message), valid}
}
