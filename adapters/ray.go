package adapters

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var rayCluster = ray("RayCluster", Kind{
	suspend: "suspend",
	podSets: rayPodSets,
	scale: func(running, wanted tree) {
		for _, group := range running.each("workerGroupSpecs") {
			for _, want := range wanted.each("workerGroupSpecs") {
				if want.text("groupName") == group.text("groupName") {
					group.take(want, "replicas", "minReplicas", "maxReplicas", "numOfHosts")
				}
			}
		}
	},
	result: neverEnds,
	idle:   idleRayCluster,
})

var rayJob = ray("RayJob", Kind{
	suspend: "suspend",
	ignored: func(spec tree) bool { return len(spec.at("clusterSelector")) > 0 },
	podSets: func(spec tree) []podSet {
		return append(rayPodSets(spec.at("rayClusterSpec")), podSet{"submitter", spec.at("submitterPodTemplate"), 1})
	},
	// The first would keep the Ray cluster up after the end; the second may delete the RayJob itself.
	prepare: func(spec tree, _ *kueue.Workload) {
		spec.drop("ttlSecondsAfterFinished", "deletionStrategy")
		spec.set("shutdownAfterJobFinishes", true)
	},
	afterEnd: []string{"ttlSecondsAfterFinished", "deletionStrategy"},
	result: func(status tree) Result {
		switch status.text("jobDeploymentStatus") {
		// Only a worker's KubeRay validates the job, and every other worker would say the same.
		case "Complete", "Failed", "ValidationFailed":
			return resultAt(status.text("jobStatus") == "SUCCEEDED", status.text("endTime"))
		}
		return Result{}
	},
	// KubeRay reports a suspension as such, never as a failure.
	interrupted: func(tree) bool { return false },
	idle: func(status tree, _ time.Time) {
		// Kueue counts every other state as active, Initializing too.
		if state := status.text("jobDeploymentStatus"); state != "" && state != "Suspended" {
			status.set("jobDeploymentStatus", "Suspended")
			status.drop("jobStatus", "jobId", "dashboardURL", "rayClusterName", "rayClusterStatus")
		}
	},
})

var rayService = ray("RayService", Kind{
	suspend: "rayClusterConfig.suspend",
	podSets: func(spec tree) []podSet { return rayPodSets(spec.at("rayClusterConfig")) },
	forward: func(running, wanted tree) { running.take(wanted, "serveConfigV2") },
	result:  neverEnds,
	idle: func(status tree, now time.Time) {
		status.drop("serviceStatus", "numServeEndpoints")
		status.withdrawConditions(now, "Ready")
	},
})

// ray fills in what KubeRay's kinds share.
func ray(kind string, k Kind) *Kind {
	k.Framework = "ray.io/" + strings.ToLower(kind)
	k.GVK = schema.GroupVersionKind{Group: "ray.io", Version: "v1", Kind: kind}
	k.Resource = strings.ToLower(kind) + "s"
	k.managedBy = "managedBy"
	k.operator = "ray.io/kuberay-operator"
	return &k
}

func rayPodSets(cluster tree) []podSet {
	sets := []podSet{{"head", cluster.at("headGroupSpec.template"), 1}}
	for _, group := range cluster.each("workerGroupSpecs") {
		count := group.number("replicas", 1) * max(group.number("numOfHosts", 1), 1)
		sets = append(sets, podSet{kueue.NewPodSetReference(group.text("groupName")), group.at("template"), count})
	}
	return sets
}

func idleRayCluster(status tree, now time.Time) {
	if status.text("state") != "" {
		status.set("state", "suspended")
	}
	status.drop("readyWorkerReplicas", "availableWorkerReplicas")
	status.withdrawConditions(now, "HeadPodReady", "RayClusterProvisioned")
}
