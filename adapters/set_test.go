package adapters

import (
	"fmt"
	"strings"
	"testing"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/config"
)

func TestNewSet(t *testing.T) {
	for _, row := range []struct{ frameworks, external, want string }{
		{"batch/job deployment", "", "[batch/v1 Job v1 Pod]"},
		{"statefulset", "", "[apps/v1 StatefulSet v1 Pod]"},
		{"", "Widget.v1.example.com", "[example.com/v1 Widget]"},
		{"batch/jobs", "", `unknown framework "batch/jobs"; the known ones are batch/job, deployment,`},
		{"", "RayJob.v1.ray.io", `already served as the framework "ray.io/rayjob"`},
	} {
		cfg := config.Default()
		cfg.Integrations.Frameworks = strings.Fields(row.frameworks)
		if row.external != "" {
			cfg.MultiKueue.ExternalFrameworks = []config.ExternalFramework{{Name: row.external}}
		}
		set, err := NewSet(cfg)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(set.Watched())
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%q and %q: got %s, want %s", row.frameworks, row.external, got, row.want)
		}
	}
}

func TestAJobAndItsWorkloadHaveOneKey(t *testing.T) {
	const group = `kueue.x-k8s.io/is-group-workload: "true"`
	for want, row := range map[string]struct {
		kind          *Kind
		job, workload string
		shadow        bool
	}{
		"Job.batch//j": {batchJob, `name: j`, `ownerReferences: [{kind: Other}, {apiVersion: batch/v1, kind: Job, name: j, controller: true}]`, false},
		"Pod//p":       {Pod, `name: p`, `ownerReferences: [{apiVersion: v1, kind: Pod, name: p}]`, false},
		"PodGroup//g":  {Pod, `name: p, labels: {kueue.x-k8s.io/pod-group-name: g}`, `name: g, annotations: {` + group + `}`, false},
		"StatefulSet.apps//s": {Pod,
			`annotations: {kueue.x-k8s.io/pod-suspending-parent: statefulset}, ownerReferences: [{name: s, controller: true}]`,
			`annotations: {` + group + `, kueue.x-k8s.io/job-owner-gvk: "apps/v1, Kind=StatefulSet", kueue.x-k8s.io/job-owner-name: s}`, true},
		"LeaderWorkerSet.leaderworkerset.x-k8s.io//l": {Pod,
			`annotations: {kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset}, labels: {leaderworkerset.sigs.k8s.io/name: l}`,
			`annotations: {` + group + `, kueue.x-k8s.io/job-owner-gvk: "leaderworkerset.x-k8s.io/v1, Kind=LeaderWorkerSet", kueue.x-k8s.io/job-owner-name: l}`, true},
	} {
		ofJob, shadow := row.kind.KeyOf(object(t, "metadata: {"+row.job+"}"))
		ofWorkload := KeyOfWorkload(decode[kueue.Workload](t, "metadata: {"+row.workload+"}"))
		if ofJob.String() != want || ofWorkload != ofJob || shadow != row.shadow {
			t.Errorf("want %s, got %s (shadow: %t) and %s", want, ofJob, shadow, ofWorkload)
		}
	}
}

func TestNeedsManagedBy(t *testing.T) {
	for _, row := range []struct {
		kind *Kind
		spec string
		want bool
	}{
		{batchJob, `{}`, true},
		{batchJob, `{managedBy: example.com/other}`, false},
		{mpiJob, `{runPolicy: {managedBy: kubeflow.org/mpi-operator}}`, true},
		{trainJob, `{managedBy: trainer.kubeflow.org/trainjob-controller}`, true},
		{rayJob, `{clusterSelector: {ray.io/cluster: c}}`, false},
		{statefulSet, `{}`, false},
	} {
		if got := row.kind.NeedsManagedBy(object(t, "spec: "+row.spec)); got != row.want {
			t.Errorf("%s %s: got %t", row.kind, row.spec, got)
		}
	}
}

func TestAJobWithVolumesOnItsWorkerStaysThere(t *testing.T) {
	for _, row := range []struct {
		kind *Kind
		job  string
		want bool
	}{
		{batchJob, `{}`, true},
		{batchJob, `metadata: {annotations: {multikueue.dev/move: never}}`, false},
		{statefulSet, `{}`, false},
		{statefulSet, `metadata: {annotations: {multikueue.dev/move: allowed}}`, true},
		{leaderWorkerSet, `{}`, true},
		{leaderWorkerSet, `spec: {leaderWorkerTemplate: {volumeClaimTemplates: [{}]}}`, false},
	} {
		if got := row.kind.Movable(object(t, row.job)); got != row.want {
			t.Errorf("%s %s: got %t", row.kind, row.job, got)
		}
	}
}
