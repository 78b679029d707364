package adapters

import (
	"strings"
	"testing"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	// written is a template as a user wrote it, and started the same once Kueue has unsuspended the job.
	written = `{metadata: {labels: {app: a}}, spec: {future: 1, nodeSelector: {disk: ssd}}}`
	started = `{
		metadata: {
			labels: {app: a, kueue.x-k8s.io/podset: p, kueue.x-k8s.io/local-queue-name: lq, kueue.x-k8s.io/cluster-queue-name: cq},
			annotations: {kueue.x-k8s.io/workload: wl}},
		spec: {future: 1, nodeSelector: {disk: ssd, flavor: f}, tolerations: [{key: flavor}], schedulingGates: [{name: gate}]}}`
)

func TestCopyIsTheJobAsWritten(t *testing.T) {
	type row struct {
		kind          *Kind
		podSets       []string
		spec, wantNew string
	}
	rows := map[string]row{
		"Job": {batchJob, []string{"main"},
			`{MANAGED, suspend: false, ttlSecondsAfterFinished: 0, selector: {matchLabels: {a: b}}, future: 9007199254740993, template: T}`,
			`{suspend: true, future: 9007199254740993, template: T}`},
		"JobSet": {jobSet, []string{"a", "b"},
			`{MANAGED, ttlSecondsAfterFinished: 5, replicatedJobs: [{name: a, template: {spec: {template: T}}}, {name: b, template: {spec: {template: T}}}]}`,
			`{suspend: true, replicatedJobs: [{name: a, template: {spec: {template: T}}}, {name: b, template: {spec: {template: T}}}]}`},
		"MPIJob that cleans up everything": {mpiJob, nil,
			`{runPolicy: {MANAGED, cleanPodPolicy: All}}`, `{runPolicy: {suspend: true, cleanPodPolicy: All}}`},
		"TrainJob": {trainJob, nil,
			`{MANAGED, runtimePatches: [{manager: user}, {manager: kueue.x-k8s.io/manager}]}`, `{suspend: true, runtimePatches: [{manager: user}]}`},
		"AppWrapper": {appWrapper, nil,
			`{MANAGED, components: [{template: {kind: Job}, podSetInfos: [{labels: {a: b}}]}]}`, `{suspend: true, components: [{template: {kind: Job}}]}`},
		"RayCluster": {rayCluster, []string{"head", "small"},
			`{MANAGED, headGroupSpec: {template: T}, workerGroupSpecs: [{groupName: Small, template: T}]}`,
			`{suspend: true, headGroupSpec: {template: T}, workerGroupSpecs: [{groupName: Small, template: T}]}`},
		"RayJob": {rayJob, []string{"head", "submitter"},
			`{MANAGED, ttlSecondsAfterFinished: 60, deletionStrategy: {onSuccess: {policy: DeleteSelf}}, submitterPodTemplate: T, rayClusterSpec: {headGroupSpec: {template: T}}}`,
			`{suspend: true, shutdownAfterJobFinishes: true, submitterPodTemplate: T, rayClusterSpec: {headGroupSpec: {template: T}}}`},
		"RayJob without a submitter's template": {rayJob, []string{"submitter"}, `{MANAGED}`, `{suspend: true, shutdownAfterJobFinishes: true}`},
		"RayService": {rayService, []string{"head"},
			`{MANAGED, serveConfigV2: c, rayClusterConfig: {headGroupSpec: {template: T}}}`,
			`{serveConfigV2: c, rayClusterConfig: {suspend: true, headGroupSpec: {template: T}}}`},
		"Pod": {Pod, nil,
			`{priority: 7, priorityClassName: high, preemptionPolicy: Never, overhead: {cpu: "1"}, ephemeralContainers: [{name: debug}], future: 1}`,
			`{priorityClassName: high, future: 1}`},
		"StatefulSet": {statefulSet, nil,
			`{persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}}`, `{persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}`},
		"LeaderWorkerSet": {leaderWorkerSet, nil, `{replicas: 2, future: 1}`, `{replicas: 2, future: 1}`},
		"custom kind":     {widget, nil, `{MANAGED, future: 1}`, `{future: 1}`},
	}
	for field, kind := range map[string]*Kind{"mpi": mpiJob, "pytorch": pyTorchJob, "tf": tfJob, "xgb": xgBoostJob, "paddle": paddleJob, "jax": jaxJob} {
		rows[kind.GVK.Kind] = row{kind, []string{"worker"},
			`{runPolicy: {MANAGED, cleanPodPolicy: None, ttlSecondsAfterFinished: 0}, ` + field + `ReplicaSpecs: {Worker: {template: T}}}`,
			`{runPolicy: {suspend: true, cleanPodPolicy: Running}, ` + field + `ReplicaSpecs: {Worker: {template: T}}}`}
	}
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			var podSets string
			for _, name := range row.podSets {
				podSets += "{name: " + name + ", template: " + written + "},"
			}
			spec := strings.NewReplacer("MANAGED", "managedBy: "+kueue.MultiKueueControllerName, ": T", ": "+started).Replace(row.spec)
			got := row.kind.Copy(object(t, "{spec: "+spec+"}"), workload(t, podSets), "origin")
			expectJSON(t, got.Spec, strings.ReplaceAll(row.wantNew, ": T", ": "+written))
			if large := "9007199254740993"; strings.Contains(spec, large) && !strings.Contains(string(got.Spec), large) {
				t.Errorf("a large number was rounded: %s", got.Spec)
			}
		})
	}
}

func TestCopyOfJob(t *testing.T) {
	for name, row := range map[string]struct{ spec, workload, want string }{
		"drops the generated labels": {
			`{template: {metadata: {labels: {controller-uid: u, batch.kubernetes.io/controller-uid: u, job-name: j}}}}`,
			`{spec: {podSets: [{name: main}]}}`,
			`{suspend: true, template: {metadata: {labels: {job-name: j}}}}`},
		"keeps a manual selector": {
			`{manualSelector: true, selector: {matchLabels: {controller-uid: u}}, template: {metadata: {labels: {controller-uid: u}}}}`,
			`{spec: {podSets: [{name: main}]}}`,
			`{suspend: true, manualSelector: true, selector: {matchLabels: {controller-uid: u}}, template: {metadata: {labels: {controller-uid: u}}}}`},
		"drops injected labels that a later slice has too": {
			`{template: {metadata: {labels: {app: a, kueue.x-k8s.io/cluster-queue-name: cq}}}}`,
			`{spec: {podSets: [{name: main, template: {metadata: {labels: {app: a, kueue.x-k8s.io/cluster-queue-name: cq}}}}]}}`,
			`{suspend: true, template: {metadata: {labels: {app: a}}}}`},
		"drops what another check added": {
			`{template: {metadata: {labels: {app: a, check: c}, annotations: {check: c}}}}`,
			`{spec: {podSets: [{name: main, template: {metadata: {labels: {app: a}}}}]},
			  status: {admissionChecks: [{podSetUpdates: [{name: main, labels: {app: a, check: c}, annotations: {check: c}}]}]}}`,
			`{suspend: true, template: {metadata: {labels: {app: a}}}}`},
		"undoes a partial admission": {
			`{parallelism: 2, completions: 20}`, `{spec: {podSets: [{name: main, count: 5, minCount: 1}]}}`, `{suspend: true, parallelism: 5, completions: 20}`},
		"undoes a partial admission of completions too": {
			`{parallelism: 2, completions: 2}`, `{spec: {podSets: [{name: main, count: 5, minCount: 1}]}}`, `{suspend: true, parallelism: 5, completions: 5}`},
	} {
		t.Run(name, func(t *testing.T) {
			expectJSON(t, batchJob.Copy(object(t, "{spec: "+row.spec+"}"), decode[kueue.Workload](t, row.workload), "origin").Spec, row.want)
		})
	}
}

func TestCopyHasOnlyPortableMetadata(t *testing.T) {
	job := object(t, `{
		metadata: {name: j, namespace: ns, uid: job-uid, resourceVersion: "7", finalizers: [f], ownerReferences: [{name: cron}],
			labels: {a: b}, annotations: {c: d, kubectl.kubernetes.io/last-applied-configuration: "{}"}},
		spec: {}, status: {phase: Running}}`)
	expectJSON(t, encode(widget.Copy(job, workload(t, ""), "origin")), `{
		apiVersion: example.com/v1, kind: Widget, spec: {},
		metadata: {name: j, namespace: ns,
			labels: {a: b, kueue.x-k8s.io/multikueue-origin: origin, kueue.x-k8s.io/multikueue-main-workload-uid: wl-uid},
			annotations: {c: d, kueue.x-k8s.io/prebuilt-workload-name: wl, multikueue.dev/main-job-uid: job-uid}}}`)
	if len(job.Labels) != 1 || len(job.Annotations) != 2 {
		t.Errorf("the cached job was changed: %v", job.ObjectMeta)
	}
	for _, service := range []*Kind{statefulSet, leaderWorkerSet} {
		if got := service.Copy(job, workload(t, ""), "origin").Annotations[kueue.MultiKueueOriginUIDAnnotation]; got != "job-uid" {
			t.Errorf("the worker would derive a %s's Workload names from %q", service.GVK.Kind, got)
		}
	}
}

func TestOfferIsNoOrphan(t *testing.T) {
	wl := decode[kueue.Workload](t, `{metadata: {name: wl, uid: wl-uid, labels: {kueue.x-k8s.io/job-uid: job-uid}, ownerReferences: [{name: j}]}}`)
	expectJSON(t, encode(CopyWorkload(wl, []byte(`{"future":1}`), "origin")), `{
		apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, spec: {future: 1},
		metadata: {name: wl,
			labels: {kueue.x-k8s.io/multikueue-origin: origin, kueue.x-k8s.io/multikueue-main-workload-uid: wl-uid},
			annotations: {multikueue.dev/main-job-uid: job-uid, multikueue.dev/spec-hash: "`+ShapeOf(wl)+`"}}}`)
}

func TestOnlyAnElasticWorkloadKeepsItsShapeWhenItShrinks(t *testing.T) {
	for _, elastic := range []bool{false, true} {
		large, small := workload(t, "{name: main, count: 3}"), workload(t, "{name: main, count: 1}")
		if elastic {
			large.Annotations = map[string]string{"kueue.x-k8s.io/elastic-job": "true"}
			small.Annotations = large.Annotations
		}
		if same := ShapeOf(large) == ShapeOf(small); same != elastic {
			t.Errorf("elastic: %t, same shape: %t", elastic, same)
		}
	}
}
