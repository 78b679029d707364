package adapters

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var jobSet = &Kind{
	Framework: "jobset.x-k8s.io/jobset",
	GVK:       schema.GroupVersionKind{Group: "jobset.x-k8s.io", Version: "v1alpha2", Kind: "JobSet"},
	Resource:  "jobsets",
	managedBy: "managedBy",
	operator:  "jobset.sigs.k8s.io/jobset-controller",
	suspend:   "suspend",
	podSets: func(spec tree) []podSet {
		var sets []podSet
		for _, job := range spec.each("replicatedJobs") {
			count := job.number("replicas", 1) * job.number("template.spec.parallelism", 1)
			sets = append(sets, podSet{kueue.NewPodSetReference(job.text("name")), job.at("template.spec.template"), count})
		}
		return sets
	},
	prepare:  func(spec tree, _ *kueue.Workload) { spec.drop("ttlSecondsAfterFinished") },
	afterEnd: []string{"ttlSecondsAfterFinished"},
	result:   byConditions("Completed"),
	idle:     idleChildJobs("replicatedJobsStatus"),
}

func idleChildJobs(list string) func(tree, time.Time) {
	return func(status tree, _ time.Time) {
		for _, jobs := range status.each(list) {
			jobs.zero("active", "ready")
		}
	}
}
