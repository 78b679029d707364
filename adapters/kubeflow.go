package adapters

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var (
	mpiJob     = replicaJob("v2beta1", "MPIJob", "mpiReplicaSpecs", "mpi-operator")
	pyTorchJob = replicaJob("v1", "PyTorchJob", "pytorchReplicaSpecs", "training-operator")
	tfJob      = replicaJob("v1", "TFJob", "tfReplicaSpecs", "training-operator")
	xgBoostJob = replicaJob("v1", "XGBoostJob", "xgbReplicaSpecs", "training-operator")
	paddleJob  = replicaJob("v1", "PaddleJob", "paddleReplicaSpecs", "training-operator")
	jaxJob     = replicaJob("v1", "JAXJob", "jaxReplicaSpecs", "training-operator")
)

// replicaJob declares one of Kubeflow's kinds that have a run policy and a map of replica specs.
func replicaJob(version, kind, replicaSpecs, operator string) *Kind {
	return &Kind{
		Framework: "kubeflow.org/" + strings.ToLower(kind),
		GVK:       schema.GroupVersionKind{Group: "kubeflow.org", Version: version, Kind: kind},
		Resource:  strings.ToLower(kind) + "s",
		managedBy: "runPolicy.managedBy",
		operator:  "kubeflow.org/" + operator,
		suspend:   "runPolicy.suspend",
		podSets: func(spec tree) []podSet {
			var sets []podSet
			for role := range spec.at(replicaSpecs) {
				replicas := spec.at(replicaSpecs).at(role)
				sets = append(sets, podSet{kueue.NewPodSetReference(role), replicas.at("template"), replicas.number("replicas", 1)})
			}
			return sets
		},
		prepare: func(spec tree, _ *kueue.Workload) {
			spec.drop("runPolicy.ttlSecondsAfterFinished")
			// By default the other replicas run on after the end, outside any quota.
			if spec.text("runPolicy.cleanPodPolicy") != "All" {
				spec.set("runPolicy.cleanPodPolicy", "Running")
			}
		},
		afterEnd: []string{"runPolicy.ttlSecondsAfterFinished", "runPolicy.cleanPodPolicy"},
		result:   byConditions("Succeeded"),
		idle: func(status tree, now time.Time) {
			for _, replicas := range status.each("replicaStatuses") {
				replicas.drop("active")
			}
			status.withdrawConditions(now, "Running")
		},
	}
}

var trainJob = &Kind{
	Framework: "trainer.kubeflow.org/trainjob",
	GVK:       schema.GroupVersionKind{Group: "trainer.kubeflow.org", Version: "v1alpha1", Kind: "TrainJob"},
	Resource:  "trainjobs",
	managedBy: "managedBy",
	operator:  "trainer.kubeflow.org/trainjob-controller",
	suspend:   "suspend",
	prepare: func(spec tree, _ *kueue.Workload) {
		spec.filter("runtimePatches", func(patch tree) bool { return patch.text("manager") != "kueue.x-k8s.io/manager" })
	},
	result: byConditions("Complete"),
	idle:   idleChildJobs("jobsStatus"),
}
