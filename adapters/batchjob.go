package adapters

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var batchJob = &Kind{
	Framework: "batch/job",
	GVK:       batchv1.SchemeGroupVersion.WithKind("Job"),
	Resource:  "jobs",
	managedBy: "managedBy",
	operator:  batchv1.JobControllerName,
	suspend:   "suspend",
	podSets: func(spec tree) []podSet {
		count := spec.number("parallelism", 1)
		return []podSet{{kueue.DefaultPodSetName, spec.at("template"), min(count, spec.number("completions", count))}}
	},
	prepare:  prepareJob,
	afterEnd: []string{"ttlSecondsAfterFinished"},
	scale:    func(running, wanted tree) { running.take(wanted, "parallelism", "completions") },
	result:   jobResult,
	accept:   acceptJobStatus,
	idle:     idleJob,
}

var jobResult = byConditions(string(batchv1.JobComplete), string(batchv1.JobFailed))

func prepareJob(spec tree, wl *kueue.Workload) {
	spec.drop("ttlSecondsAfterFinished")
	if spec.flag("manualSelector") {
		// The Workload's template lacks the labels that usually are generated.
		for key, value := range spec.at("selector.matchLabels") {
			if spec.at("template.metadata.labels") == nil {
				spec.set("template.metadata.labels", map[string]any{})
			}
			spec.at("template.metadata.labels")[key] = value
		}
	} else {
		spec.drop("selector")
	}
	// Partial admission lowers the parallelism, and the worker admits for itself.
	if ps := wl.Spec.PodSets[0]; ps.MinCount != nil {
		if spec.number("completions", -1) == spec.number("parallelism", 1) {
			spec.set("completions", int64(ps.Count))
		}
		spec.set("parallelism", int64(ps.Count))
	}
}

// acceptJobStatus keeps to the API server's rules for a Job's status, which a second run, or a
// worker of another Kubernetes version, would break.
func acceptJobStatus(status, current tree) {
	for _, counter := range []string{"succeeded", "failed"} {
		if current.number(counter, 0) > status.number(counter, 0) {
			status.take(current, counter)
		}
	}
	if current.text("startTime") != "" {
		status.take(current, "startTime")
	}
	if status.number("ready", 0) > status.number("active", 0) {
		status.take(tree{"ready": status["active"]}, "ready")
	}

	// These two can never be unset, so they wait for the end: until then the job may run again.
	success, failure := string(batchv1.JobSuccessCriteriaMet), string(batchv1.JobFailureTarget)
	result := jobResult(status)
	if !result.Finished {
		status.dropConditions(success, failure)
		return
	}
	final, interim := status.condition(string(batchv1.JobFailed)), failure
	if result.Succeeded {
		final, interim = status.condition(string(batchv1.JobComplete)), success
	}
	if !status.holds(interim) {
		c := final.clone()
		c["type"] = interim
		status["conditions"] = append([]any{map[string]any(c)}, status["conditions"].([]any)...)
	}
	status.drop("active")
	status.zero("ready", "terminating")
	status.drop("uncountedTerminatedPods.succeeded", "uncountedTerminatedPods.failed")
	if status.text("startTime") == "" {
		status.set("startTime", result.At.UTC().Format(time.RFC3339))
	}
	// Both are UTC in one format, so they order as text. Workers' clocks can differ.
	if result.Succeeded && status.text("completionTime") < status.text("startTime") {
		status.set("completionTime", status["startTime"])
	}
}

func idleJob(status tree, now time.Time) {
	status.drop("active")
	status.zero("ready", "terminating")
	status.drop("uncountedTerminatedPods.succeeded", "uncountedTerminatedPods.failed")
	// The API server lets Kueue restore the template only once the Job says that it is suspended.
	if suspended := string(batchv1.JobSuspended); len(status) > 0 && !status.holds(suspended) {
		status.markStopped(suspended, "True", now)
	}
}
