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

var jobResult = byConditions(string(batchv1.JobComplete))

func prepareJob(spec tree, wl *kueue.Workload) {
	spec.drop("ttlSecondsAfterFinished")
	if !spec.flag("manualSelector") {
		spec.drop("selector")
		spec.dropKeys("template.metadata.labels", batchv1.ControllerUidLabel, "controller-uid")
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

	result := acceptJobVerdict(status, current)
	if !result.Finished {
		return
	}
	countNoLivePods(status)
	if status.text("startTime") == "" {
		status.set("startTime", result.At.UTC().Format(time.RFC3339))
	}
	// Both are UTC in one format, so they order as text. Workers' clocks can differ.
	if !result.Succeeded {
		status.drop("completionTime")
	} else if status.text("completionTime") < status.text("startTime") {
		status.set("completionTime", status["startTime"])
	}
}

// jobVerdicts pairs the condition that announces a Job's end with the one that ends it.
var jobVerdicts = map[string]string{
	string(batchv1.JobSuccessCriteriaMet): string(batchv1.JobComplete),
	string(batchv1.JobFailureTarget):      string(batchv1.JobFailed),
}

// acceptJobVerdict holds an announcement back until the end, since it can never be unset and the
// job may yet run again. One that the built-in controller has mirrored decides the result.
func acceptJobVerdict(status, current tree) Result {
	var verdict, announcement tree
	for interim, final := range jobVerdicts {
		if status.holds(final) {
			verdict, announcement = status.condition(final), status.condition(final).retyped(interim)
		}
	}
	for interim, final := range jobVerdicts {
		if current.holds(interim) {
			announcement = current.condition(interim)
			if verdict != nil && verdict.text("type") != final {
				verdict = announcement.retyped(final)
			}
		}
	}
	for interim, final := range jobVerdicts {
		status.dropConditions(interim, final)
	}
	for _, c := range []tree{announcement, verdict} {
		if c != nil {
			status.putCondition(c)
		}
	}
	return jobResult(status)
}

func idleJob(status tree, now time.Time) {
	countNoLivePods(status)
	// The API server lets Kueue restore the template only once the Job says that it is suspended.
	if suspended := string(batchv1.JobSuspended); !status.holds(suspended) {
		status.markStopped(suspended, "True", now)
	}
}

func countNoLivePods(status tree) {
	status.drop("active")
	status.zero("ready", "terminating")
	status.drop("uncountedTerminatedPods.succeeded", "uncountedTerminatedPods.failed")
}
