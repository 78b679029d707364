package adapters

import (
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/multikueue-dev/dispatcher/api"
)

const elastic = `{uid: job-uid, annotations: {kueue.x-k8s.io/elastic-job: "true"}}`

func patched(t *testing.T, o *api.Object, patch []byte) *api.Object {
	t.Helper()
	if patch == nil {
		return o
	}
	raw, err := jsonpatch.MergePatch(encode(o), patch)
	if err != nil {
		t.Fatal(err)
	}
	return object(t, string(raw))
}

func TestUpdate(t *testing.T) {
	for name, row := range map[string]struct {
		kind                       *Kind
		meta, running, edited, out string
	}{
		"leaves a Job alone": {batchJob, `{uid: job-uid}`, `{parallelism: 1}`, `{parallelism: 2}`, `{parallelism: 1}`},
		"scales an elastic Job": {batchJob, elastic,
			`{parallelism: 1, suspend: false}`, `{parallelism: 2, backoffLimit: 9}`, `{parallelism: 2, suspend: false}`},
		"scales an elastic RayCluster, and keeps what the worker injected": {rayCluster, elastic,
			`{workerGroupSpecs: [{groupName: a, replicas: 1, future: 1}, {groupName: b, replicas: 1}]}`,
			`{workerGroupSpecs: [{groupName: b, replicas: 3}, {groupName: a, replicas: 2}]}`,
			`{workerGroupSpecs: [{groupName: a, replicas: 2, future: 1}, {groupName: b, replicas: 3}]}`},
		"gives a RayService its serve config": {rayService, `{uid: job-uid}`,
			`{serveConfigV2: a, rayClusterConfig: {suspend: false}}`, `{serveConfigV2: b}`, `{serveConfigV2: b, rayClusterConfig: {suspend: false}}`},
		"gives a StatefulSet its template": {statefulSet, `{uid: job-uid}`,
			`{replicas: 2, template: {old: 1}}`, `{replicas: 2, template: {new: 1}}`, `{replicas: 2, template: {new: 1}}`},
		"gives a LeaderWorkerSet its groups": {leaderWorkerSet, `{uid: job-uid}`,
			`{replicas: 1, leaderWorkerTemplate: {old: 1}}`, `{replicas: 2, leaderWorkerTemplate: {new: 1}}`, `{replicas: 2, leaderWorkerTemplate: {new: 1}}`},
	} {
		t.Run(name, func(t *testing.T) {
			wl := workload(t, "{name: main}")
			job := object(t, "{metadata: "+row.meta+", spec: "+row.running+"}")
			running := row.kind.Copy(job, wl, "origin")
			running.Spec = job.Spec
			expectJSON(t, row.kind.Update(job, running, wl), "")

			edited := object(t, "{metadata: "+row.meta+", spec: "+row.edited+"}")
			running = patched(t, running, row.kind.Update(edited, running, wl))
			expectJSON(t, running.Spec, row.out)
			expectJSON(t, row.kind.Update(edited, running, wl), "")
		})
	}
}

func TestAnElasticCopyShrinksAfterItsWorkload(t *testing.T) {
	large, small := workload(t, "{name: main, count: 3}"), workload(t, "{name: main, count: 2}")
	running := batchJob.Copy(object(t, "{metadata: "+elastic+", spec: {parallelism: 3}}"), large, "origin")
	shrunk := object(t, "{metadata: "+elastic+", spec: {parallelism: 2}}")
	expectJSON(t, batchJob.Update(shrunk, running, large), "")
	expectJSON(t, patched(t, running, batchJob.Update(shrunk, running, small)).Spec, "{parallelism: 2, suspend: true}")
}

func TestUpdateTakesOverAnInheritedCopy(t *testing.T) {
	job := object(t, `{metadata: {uid: job-uid}, spec: {ttlSecondsAfterFinished: 0}}`)
	running := object(t, `{metadata: {resourceVersion: "7"}, spec: {suspend: false, ttlSecondsAfterFinished: 0}}`)
	expectJSON(t, batchJob.Update(job, running, workload(t, "{name: main}")), `{
		metadata: {resourceVersion: "7", labels: {kueue.x-k8s.io/multikueue-main-workload-uid: wl-uid},
			annotations: {multikueue.dev/main-job-uid: job-uid, kueue.x-k8s.io/prebuilt-workload-name: wl}},
		spec: {ttlSecondsAfterFinished: null}}`)
}

func TestExcess(t *testing.T) {
	asking := func(resources string) string { return `{spec: {containers: [{resources: ` + resources + `}]}}` }
	one := asking(`{requests: {cpu: "1"}}`)
	for _, row := range []struct {
		kind       *Kind
		spec, want string
	}{
		{statefulSet, `{replicas: 2, template: ` + asking(`{requests: {cpu: 1000m}, limits: {cpu: "8"}}`) + `}`, ""},
		{statefulSet, `{replicas: 3, template: ` + one + `}`, `it has 3 Pods "main", and 2 were admitted`},
		{statefulSet, `{template: ` + asking(`{requests: {cpu: "2"}}`) + `}`, "asks for 2 cpu, and 1 was admitted"},
		{statefulSet, `{template: ` + asking(`{limits: {nvidia.com/gpu: "1"}}`) + `}`, "asks for 1 nvidia.com/gpu, and 0 was admitted"},
		{statefulSet, `{template: {spec: {initContainers: [{resources: {requests: {cpu: "4"}}}]}}}`, "asks for 4 cpu"},
		{statefulSet, `{template: {spec: {containers: text}}}`, "cannot be read"},
		{leaderWorkerSet, `{replicas: 9, leaderWorkerTemplate: {size: 2, workerTemplate: ` + one + `}}`, ""},
		{leaderWorkerSet, `{leaderWorkerTemplate: {size: 3, workerTemplate: ` + one + `}}`, "it has 3 Pods"},
		{leaderWorkerSet, `{leaderWorkerTemplate: {size: 2, leaderTemplate: ` + one + `}}`, `"leader" were not admitted`},
		{batchJob, `{parallelism: 9, completions: 2, template: ` + one + `}`, ""},
		{batchJob, `{parallelism: 3, template: ` + one + `}`, "it has 3 Pods"},
		{rayCluster, `{workerGroupSpecs: [{groupName: main, replicas: 2, numOfHosts: 2}]}`, "it has 4 Pods"},
	} {
		wl := workload(t, "{name: head, count: 1}, {name: main, count: 2, template: "+one+"}")
		got := row.kind.Excess(object(t, "{metadata: "+elastic+", spec: "+row.spec+"}"), wl)
		if !strings.Contains(got, row.want) || (got == "") != (row.want == "") {
			t.Errorf("%s %s: got %q, want %q", row.kind, row.spec, got, row.want)
		}
	}
}

func TestANewShadowIsNotReadyOnAnOldPodsWord(t *testing.T) {
	pod := func(revision, second string) *api.Object {
		return object(t, `{metadata: {creationTimestamp: "2030-01-01T12:00:0`+second+`Z", labels: {controller-revision-hash: `+revision+`}}}`)
	}
	older, newer := pod("a", "0"), pod("b", "5")
	for _, row := range []struct {
		remote, shadow *api.Object
		want           bool
	}{{older, older, true}, {newer, newer, true}, {newer, older, true}, {older, newer, false}} {
		if got := statefulSet.Vouches(row.remote, row.shadow, []*api.Object{older, newer}); got != row.want {
			t.Errorf("%v for %v: got %t", row.remote.Labels, row.shadow.Labels, got)
		}
	}
}
