package preemption_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/preemption"
)

func evictedFor(reason, message string) *kueue.Workload {
	return &kueue.Workload{Status: kueue.WorkloadStatus{Conditions: []metav1.Condition{
		{Type: kueue.WorkloadEvicted, Status: metav1.ConditionTrue, Reason: reason, Message: message},
	}}}
}

func TestDescribe(t *testing.T) {
	victim := evictedFor(kueue.WorkloadEvictedByPreemption,
		"Preempted to accommodate a workload (UID: w-1, JobUID: UNKNOWN) due to reclamation within the cohort; preemptor path: /a; preemptee path: /b")
	ours := map[string]string{kueue.MultiKueueOriginLabel: "us", api.MainWorkloadUIDLabel: "m-1"}
	withJob := map[string]string{api.MainJobUIDAnnotation: "j-1"}

	for name, tc := range map[string]struct {
		labels, annotations map[string]string
		unseen, gone        bool
		want                string
	}{
		"ours":               {labels: ours, annotations: withJob, want: "a workload (UID: m-1, Worker UID: w-1, JobUID: j-1)"},
		"ours, already gone": {labels: ours, annotations: withJob, gone: true, want: "a workload (UID: m-1, Worker UID: w-1, JobUID: j-1)"},
		"a Pod group":        {labels: ours, want: "a workload (UID: m-1, Worker UID: w-1)"},
		"inherited":          {labels: map[string]string{kueue.MultiKueueOriginLabel: "us"}, want: "a workload (UID: m-2, Worker UID: w-1, JobUID: j-2)"},
		"the worker's own":   {want: "a workload that was submitted on the worker itself (Worker UID: w-1)"},
		"another origin's": {
			labels: map[string]string{kueue.MultiKueueOriginLabel: "them", api.MainWorkloadUIDLabel: "theirs"},
			want:   "a workload of another management cluster (Worker UID: w-1)",
		},
		"never seen": {unseen: true, want: "an unknown workload (Worker UID: w-1)"},
	} {
		t.Run(name, func(t *testing.T) {
			directory := preemption.NewDirectory("us", func(types.NamespacedName) preemption.Identity {
				return preemption.Identity{Workload: "m-2", Job: "j-2"}
			})
			preemptor := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{
				UID: "w-1", Namespace: "secret", Name: "secret", Labels: tc.labels, Annotations: tc.annotations,
			}}
			if !tc.unseen {
				directory.Observe(nil, preemptor)
			}
			if tc.gone {
				directory.Observe(preemptor, nil)
			}
			want := "Preempted to accommodate " + tc.want + ` due to reclamation within the cohort, on worker "worker-1"`
			if got, uid := directory.Describe("worker-1", victim); got != want || uid != "w-1" {
				t.Errorf("got %q and UID %q, want %q", got, uid, want)
			}
		})
	}
}

func TestDescribeOtherEvictions(t *testing.T) {
	directory := preemption.NewDirectory("us", nil)
	if got, _ := directory.Describe("worker-1", evictedFor(kueue.WorkloadEvictedByPodsReadyTimeout, "too slow")); got != "" {
		t.Errorf("a timeout is told as a preemption: %q", got)
	}
	got, _ := directory.Describe("worker-1", evictedFor(kueue.WorkloadEvictedByPreemption, "Made room for secret/secret"))
	if want := `Preempted to accommodate an unknown workload, on worker "worker-1"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
