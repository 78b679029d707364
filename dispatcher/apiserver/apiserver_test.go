package apiserver

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

func decode[T any](t *testing.T, format string, args ...any) *T {
	t.Helper()
	value := new(T)
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	if err == nil {
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func workloadOfTrain(t *testing.T, name, rest string) *mirror.Workload {
	return decode[mirror.Workload](t, "{metadata: {namespace: ns, name: %s, uid: %[1]s, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: job}]}, %s}", name, rest)
}

func jobOfTrain(t *testing.T, rest string) job {
	return job{workloadOf(&workloadOfTrain(t, "a", rest).Workload)}
}

const (
	reserved  = `{type: QuotaReserved, status: "True"}`
	admitted  = reserved + `, {type: Admitted, status: "True"}`
	evicted   = `{type: Evicted, status: "True", message: evicted}`
	assigned  = `{type: multikueue.dev/Placed, status: "True", reason: Assigned, message: 'Assigned to worker "w"'}`
	succeeded = `{type: Finished, status: "True", reason: Succeeded}`
)

func TestStates(t *testing.T) {
	for rest, want := range map[string]string{
		`status: {}`: "Queued||",
		`status: {conditions: [{type: QuotaReserved, status: "False", message: no room}]}`:                                                 "Queued||no room",
		`status: {conditions: [` + reserved + `, ` + assigned + `], admissionChecks: [{name: c, state: Pending}]}`:                         "Waiting||Waiting for the admission check c",
		`status: {clusterName: w, conditions: [` + admitted + `, {type: PodsReady, status: "False", reason: WaitForStart}]}`:               "Starting|w|",
		`status: {clusterName: w, conditions: [` + admitted + `]}`:                                                                         "Running|w|",
		`status: {conditions: [` + admitted + `]}`:                                                                                         "Running||",
		`status: {conditions: [` + evicted + `, ` + assigned + `]}`:                                                                        "Stopping|w|evicted",
		`spec: {active: false}, status: {conditions: [` + evicted + `]}`:                                                                   "Deactivated||evicted",
		`status: {conditions: [{type: multikueue.dev/Placed, status: Unknown, reason: WorkerUnreachable, message: 'Worker "w" is away'}]}`: `Unreachable|w|Worker "w" is away`,
		`status: {clusterName: w, conditions: [` + admitted + `, ` + succeeded + `]}`:                                                      "Succeeded|w|",
		`status: {conditions: [{type: Finished, status: "True", reason: OutOfSync, message: changed}]}`:                                    "Failed||changed",
	} {
		d := jobOfTrain(t, rest).summary()
		if got := fmt.Sprintf("%s|%s|%s", d.State, d.Cluster, d.Message); got != want {
			t.Errorf("%s: got %s, want %s", rest, got, want)
		}
	}
}

func TestAJobOfSeveralWorkloadsIsListedOnce(t *testing.T) {
	g, x := NewWithT(t), newJobIndex(nil)
	replaced := workloadOfTrain(t, "a", `status: {conditions: [{type: Finished, status: "True", reason: WorkloadSliceReplaced}]}`)
	running, ended := workloadOfTrain(t, "b", `status: {conditions: [`+admitted+`]}`), workloadOfTrain(t, "b", `status: {conditions: [`+succeeded+`]}`)
	x.file(nil, replaced)
	x.file(nil, running)
	before := x.list("ns")
	x.file(running, ended)

	g.Expect(before).To(HaveLen(1))
	g.Expect(before[0].summary()).To(And(HaveField("Name", "Job.batch:train"), HaveField("State", v1alpha1.Running)))
	g.Expect(x.list("")[0].summary().State).To(Equal(v1alpha1.Succeeded))
	g.Expect(x.list("other")).To(BeEmpty())
	x.file(ended, nil)
	x.file(replaced, nil)
	g.Expect(x.jobs).To(BeEmpty())
	g.Expect(x.byUID).To(BeEmpty())
}

func TestReasons(t *testing.T) {
	for message, want := range map[string]string{
		"Waiting for a worker": "[]",
		"Waiting for a worker: a: cordoned; b, c, d and 2 more: does not serve X; install it. Earlier: Preempted": "[{a cordoned} {b, c, d and 2 more does not serve X; install it}]",
		`Waiting for a worker: AdmissionCheck "c" has no workers; list some`:                                      "[]",
		"another check: waits": "[]",
	} {
		if got := fmt.Sprint(jobOfTrain(t, fmt.Sprintf("status: {admissionChecks: [{message: %q}]}", message))[0].reasons()); got != want {
			t.Errorf("%s: got %s, want %s", message, got, want)
		}
	}
}

func TestOnlyOurCopyOfThisVeryJobCounts(t *testing.T) {
	const ours = "labels: {kueue.x-k8s.io/multikueue-origin: us}"
	for meta, want := range map[string]bool{
		"name: train, " + ours + ", annotations: {multikueue.dev/main-job-uid: job}":                                             true,
		"name: train, " + ours + ", annotations: {kueue.x-k8s.io/prebuilt-workload-name: a}":                                     true,
		"name: train, " + ours + ", annotations: {kueue.x-k8s.io/prebuilt-workload-name: b}":                                     false,
		"name: train, " + ours + ", annotations: {multikueue.dev/main-job-uid: old, kueue.x-k8s.io/prebuilt-workload-name: a}":   false,
		"name: other, " + ours + ", annotations: {multikueue.dev/main-job-uid: job}":                                             false,
		"name: train, labels: {kueue.x-k8s.io/multikueue-origin: them}, annotations: {kueue.x-k8s.io/prebuilt-workload-name: a}": false,
		"name: train, annotations: {multikueue.dev/main-job-uid: job}":                                                           false,
	} {
		candidate := decode[metav1.ObjectMeta](t, "{uid: copy, %s}", meta)
		copies := jobOfTrain(t, "status: {}").copies([]*metav1.ObjectMeta{candidate}, map[string]types.UID{"train": "job"}, "us")
		if copies.Has("copy") != want {
			t.Errorf("%s: want %t", meta, want)
		}
	}
}

func TestDescendantsGoByUID(t *testing.T) {
	objects := decode[[]*metav1.ObjectMeta](t, `
- {uid: worker, ownerReferences: [{uid: workers}]}
- {uid: workers, ownerReferences: [{uid: leader}, {uid: worker}]}
- {uid: leader, ownerReferences: [{uid: copy}]}
- {uid: stranger, ownerReferences: [{name: copy, uid: namesake}]}`)
	members := sets.New[types.UID]("copy")
	addDescendants(members, *objects)
	NewWithT(t).Expect(sets.List(members)).To(Equal([]types.UID{"copy", "leader", "worker", "workers"}))
}

func TestPodStatus(t *testing.T) {
	for status, want := range map[string]string{
		`{phase: Running}`:                 "Running",
		`{phase: Failed, reason: Evicted}`: "Evicted",
		`{phase: Pending, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}`:       "Unschedulable",
		`{phase: Pending, containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}`:              "ImagePullBackOff",
		`{phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 137, reason: OOMKilled}}}]}`:    "OOMKilled",
		`{phase: Succeeded, initContainerStatuses: [{state: {terminated: {exitCode: 143, reason: Error}}}]}`: "Succeeded",
	} {
		pod := describePod(decode[corev1.Pod](t, "{metadata: {annotations: {%s: main}}, spec: {containers: [{name: proxy}, {name: main}]}, status: %s}", defaultContainerAnnotation, status))
		NewWithT(t).Expect(pod).To(And(HaveField("Status", want), HaveField("Containers", []string{"main", "proxy"})))
	}
}

func TestQuotaIsSummedOverFlavorsQueuesAndCohorts(t *testing.T) {
	const spec = "spec: {resourceGroups: [{flavors: [{resources: [{name: gpu, nominalQuota: 4}]}, {resources: [{name: gpu, nominalQuota: 2}]}]}]}"
	queue := decode[kueue.ClusterQueue](t, "{%s, status: {flavorsReservation: [{resources: [{name: gpu, total: 7}]}]}}", spec)
	quota := sumQuota([]kueue.ClusterQueue{*queue, *queue}, []kueue.Cohort{*decode[kueue.Cohort](t, "{%s}", spec)})
	NewWithT(t).Expect(json.Marshal(quota)).To(MatchJSON(`[{"resource": "gpu", "used": "14", "total": "18"}]`))
}
