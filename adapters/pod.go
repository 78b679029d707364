package adapters

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
)

const deploymentFramework = "deployment"

// Pod serves plain Pods, Pod groups and the Pods of Deployments. It also mirrors the Pods of
// the kinds that have shadows.
var Pod = &Kind{
	Framework: "pod",
	GVK:       corev1.SchemeGroupVersion.WithKind("Pod"),
	Resource:  "pods",
	// The worker works out priority and overhead from its own classes, and refuses other values.
	prepare: func(spec tree, _ *kueue.Workload) {
		spec.drop("ephemeralContainers", "priority", "preemptionPolicy", "overhead")
	},
	result: podResult,
	// Kueue sets this condition before it deletes an evicted Pod.
	interrupted: func(status tree) bool { return status.holds("TerminationTarget") },
	accept:      acceptPodStatus,
	idle:        idlePod,
}

var containerLists = []string{"initContainerStatuses", "containerStatuses"}

func gated(spec tree) bool {
	return slices.ContainsFunc(spec.each("schedulingGates"), func(gate tree) bool {
		return gate.text("name") == podconstants.SchedulingGateName
	})
}

// Release returns the merge patch that lets a deleted member of a Pod group go, or nil. Kueue
// holds it for a replacement, which will not come.
func Release(pod *api.Object) []byte {
	if pod.DeletionTimestamp == nil || !slices.Contains(pod.Finalizers, podconstants.PodFinalizer) {
		return nil
	}
	rest := slices.DeleteFunc(slices.Clone(pod.Finalizers), func(f string) bool { return f == podconstants.PodFinalizer })
	return encode(tree{"metadata": tree{"resourceVersion": pod.ResourceVersion, "finalizers": rest}})
}

func podResult(status tree) Result {
	phase := corev1.PodPhase(status.text("phase"))
	if phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		return Result{}
	}
	return resultAt(phase == corev1.PodSucceeded, status.condition(string(corev1.PodReady)).text("lastTransitionTime"))
}

func acceptPodStatus(status, current tree) {
	status.take(current, "qosClass", "observedGeneration")
	status.drop("nominatedNodeName", "ephemeralContainerStatuses")
	// Unschedulable would make the management cluster's autoscaler add nodes.
	if scheduled := string(corev1.PodScheduled); !status.holds(scheduled) {
		status.dropConditions(scheduled)
		if c := current.condition(scheduled); c != nil {
			status.putCondition(c)
		}
	}
	// The API server refuses to revive a terminated container, but lets its entry go and come back.
	for _, list := range containerLists {
		ended := map[string]bool{}
		for _, c := range current.each(list) {
			ended[c.text("name")] = c.at("state.terminated") != nil
		}
		status.filter(list, func(c tree) bool { return !ended[c.text("name")] || c.at("state.terminated") != nil })
	}
}

func idlePod(status tree, now time.Time) {
	scheduled := string(corev1.PodScheduled)
	if status.text("phase") == string(corev1.PodPending) && !status.holds(scheduled) {
		return
	}
	kept := tree{"phase": string(corev1.PodPending)}
	kept.take(status, "qosClass", "observedGeneration")
	kept.markStopped(scheduled, "False", now)
	kept.condition(scheduled).set("reason", corev1.PodReasonSchedulingGated)
	clear(status)
	status.take(kept, "phase", "qosClass", "observedGeneration", "conditions")
}
