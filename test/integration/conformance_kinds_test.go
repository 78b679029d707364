package integration

import (
	"fmt"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueconstants "sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
)

// kindRow is one kind in the conformance suite.
type kindRow struct {
	name string
	// build returns the objects to submit. The first has the row's name.
	build func(t *Tenant, name string) []client.Object
	// workloads is how many Kueue makes, and pods how many run on the workers.
	workloads, pods int
	// playedRunning and playedEnd are statuses that the suite writes where no operator runs.
	playedRunning, playedEnd string
	// gated kinds have Pods on the management cluster, and those that are services count them.
	gated, countsReplicas bool
	endless               bool
	// custom is set for the kind whose Kueue integration the suite plays too.
	custom bool
	// fixedSchema is set for Kubernetes' own kinds, whose API server knows no field that this build does not.
	fixedSchema bool
	// rewrittenByKueue is set where Kueue itself drops the spec's unknown fields.
	rewrittenByKueue bool
}

func builtBy[T client.Object](build func(*Tenant, string, ...JobOption) T, options ...JobOption) func(*Tenant, string) []client.Object {
	return func(t *Tenant, name string) []client.Object { return []client.Object{build(t, name, options...)} }
}

// builtFrom takes a spec whose only value is the Pod template.
func builtFrom(apiVersion, kind, container, spec string) func(*Tenant, string) []client.Object {
	return func(t *Tenant, name string) []client.Object {
		s := t.Shape(name, KeepRunning)
		s.Template.Spec.Containers[0].Name = container
		return []client.Object{s.Object(apiVersion, kind, spec, s.Template)}
	}
}

func trueCondition(name string) string {
	return fmt.Sprintf(`{type: %s, status: "True", reason: Played, message: "", lastTransitionTime: "2030-01-01T00:00:00Z"}`, name)
}

func kubeflowRow(name, kind, replicaSpecs, container string) kindRow {
	return kindRow{
		name: name, workloads: 1,
		build:         builtFrom("kubeflow.org/v1", kind, container, `{`+replicaSpecs+`: {Worker: {replicas: 2, template: %s}}}`),
		playedRunning: `{replicaStatuses: {Worker: {active: 2}}, conditions: [` + trueCondition("Running") + `]}`,
		playedEnd:     `{replicaStatuses: {Worker: {active: null, succeeded: 2}}, conditions: [` + trueCondition("Succeeded") + `]}`,
	}
}

var jaxJobRow = kubeflowRow("jaxjob", "JAXJob", "jaxReplicaSpecs", "jax")

var kindRows = []kindRow{
	{name: "job", build: builtBy((*Tenant).Job, KeepRunning, Pods(2)), workloads: 1, pods: 2, fixedSchema: true},
	{name: "jobset", workloads: 1, pods: 2, build: builtFrom("jobset.x-k8s.io/v1alpha2", "JobSet", "main",
		`{ttlSecondsAfterFinished: 3600, replicatedJobs: [{name: part, replicas: 2, template: {spec: {template: %s}}}]}`)},
	{name: "mpijob", build: builtBy((*Tenant).MPIJob, KeepRunning), workloads: 1, pods: 2},
	kubeflowRow("pytorchjob", "PyTorchJob", "pytorchReplicaSpecs", "pytorch"),
	kubeflowRow("tfjob", "TFJob", "tfReplicaSpecs", "tensorflow"),
	kubeflowRow("xgboostjob", "XGBoostJob", "xgbReplicaSpecs", "xgboost"),
	kubeflowRow("paddlejob", "PaddleJob", "paddleReplicaSpecs", "paddle"),
	jaxJobRow,
	{name: "trainjob", build: buildTrainJob, workloads: 1, rewrittenByKueue: true,
		playedRunning: `{jobsStatus: [{name: node, active: 1, ready: 1, succeeded: 0, failed: 0, suspended: 0}]}`,
		playedEnd:     `{jobsStatus: [{name: node, active: 0, ready: 0, succeeded: 1, failed: 0, suspended: 0}], conditions: [` + trueCondition("Complete") + `]}`},
	{name: "appwrapper", workloads: 1,
		build: builtFrom("workload.codeflare.dev/v1beta2", "AppWrapper", "main",
			`{components: [{template: {apiVersion: batch/v1, kind: Job, metadata: {name: wrapped}, spec: {template: %s}}}]}`),
		playedRunning: `{phase: Running, conditions: [` + trueCondition("QuotaReserved") + `, ` + trueCondition("PodsReady") + `]}`,
		playedEnd:     `{phase: Succeeded, conditions: [` + trueCondition("ResourcesDeployed") + `]}`},
	{name: "rayjob", build: builtBy((*Tenant).RayJob, KeepRunning), workloads: 1, pods: 3},
	{name: "raycluster", build: builtBy((*Tenant).RayCluster), workloads: 1, pods: 2, endless: true},
	{name: "rayservice", build: builtBy((*Tenant).RayService), workloads: 1, pods: 2, endless: true},
	{name: "widget", build: builtFrom("example.com/v1", "Widget", "main", `{template: %s}`), workloads: 1, custom: true,
		playedRunning: `{phase: Running}`, playedEnd: `{phase: Succeeded}`},
	{name: "pod", build: builtBy((*Tenant).Pod, KeepRunning), workloads: 1, pods: 1, gated: true, fixedSchema: true},
	{name: "podgroup", build: buildPodGroup, workloads: 1, pods: 3, gated: true, fixedSchema: true},
	{name: "deployment", build: builtBy((*Tenant).Deployment, Pods(2)), workloads: 2, pods: 2,
		gated: true, countsReplicas: true, endless: true, fixedSchema: true},
	{name: "statefulset", build: builtBy((*Tenant).StatefulSet, Pods(2), Annotated(api.MoveAnnotation, api.MoveAllowed)), workloads: 1, pods: 2,
		gated: true, countsReplicas: true, endless: true, fixedSchema: true},
	{name: "leaderworkerset", build: builtBy((*Tenant).LeaderWorkerSet, Pods(2)), workloads: 2, pods: 4,
		gated: true, countsReplicas: true, endless: true},
}

func buildPodGroup(t *Tenant, name string) (pods []client.Object) {
	for _, pod := range t.PodGroup(name, KeepRunning, Pods(3)) {
		pods = append(pods, pod)
	}
	return pods
}

// buildTrainJob also installs the runtime, from which each cluster's Kueue reads the Pods.
func buildTrainJob(t *Tenant, name string) []client.Object {
	s := t.Shape(name)
	s.Template.Spec.Containers[0].Name = "node"
	runtime := s.Object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", `{mlPolicy: {numNodes: 1}, template: {spec: {replicatedJobs: [{name: node, template: {`+
		`metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: %s}}}]}}}`, s.Template)
	unstructured.RemoveNestedField(runtime.Object, "metadata", "labels", kueueconstants.QueueLabel)
	job := s.Object("trainer.kubeflow.org/v1alpha1", "TrainJob", `{runtimeRef: {kind: TrainingRuntime, name: %s}}`, name)
	for _, cluster := range t.Clusters() {
		Create(cluster, runtime.DeepCopy())
		Eventually(func() error { return cluster.Create(Ctx, job.DeepCopy(), client.DryRunAll) }).Should(Succeed())
	}
	return []client.Object{job}
}
