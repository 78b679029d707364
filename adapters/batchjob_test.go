package adapters

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/multikueue-dev/dispatcher/api"
)

func has(s batchv1.JobStatus, name batchv1.JobConditionType) bool {
	return slices.ContainsFunc(s.Conditions, func(c batchv1.JobCondition) bool { return c.Type == name && c.Status == corev1.ConditionTrue })
}

// brokenRules restates what kube-apiserver 1.36 asks of an update to an unsuspended Job's status.
func brokenRules(before, after batchv1.JobStatus) (broken []string) {
	complete, failed := has(after, batchv1.JobComplete), has(after, batchv1.JobFailed)
	met, doomed := has(after, batchv1.JobSuccessCriteriaMet), has(after, batchv1.JobFailureTarget)
	uncounted := ptr.Deref(after.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	busy := after.Active > 0 || ptr.Deref(after.Terminating, 0) > 0 || len(uncounted.Succeeded)+len(uncounted.Failed) > 0
	for rule, isBroken := range map[string]bool{
		"counters never fall":                  after.Succeeded < before.Succeeded || after.Failed < before.Failed,
		"no more are ready than active":        ptr.Deref(after.Ready, 0) > after.Active,
		"the start time is fixed":              before.StartTime != nil && !before.StartTime.Equal(after.StartTime),
		"Complete needs SuccessCriteriaMet":    complete && !met,
		"Failed needs FailureTarget":           failed && !doomed,
		"success and failure exclude":          met && doomed,
		"SuccessCriteriaMet stays":             has(before, batchv1.JobSuccessCriteriaMet) && !met,
		"FailureTarget stays":                  has(before, batchv1.JobFailureTarget) && !doomed,
		"Complete goes with a completion time": complete != (after.CompletionTime != nil),
		"completion follows the start":         after.CompletionTime.Before(after.StartTime),
		"a finished Job has started":           (complete || failed) && after.StartTime == nil,
		"a finished Job has no Pods left":      (complete || failed) && busy,
	} {
		if isBroken {
			broken = append(broken, rule)
		}
	}
	return broken
}

// workerStatus is anything that a worker may show: of any run, by any clock, and from a
// Kubernetes that ends a Job unannounced and before its Pods are gone.
func workerStatus(r *rand.Rand) batchv1.JobStatus {
	sometime := func() *metav1.Time { return new(metav1.NewTime(noon.Add(time.Duration(r.IntN(100)) * time.Second))) }
	s := batchv1.JobStatus{Active: r.Int32N(3), Succeeded: r.Int32N(3), Failed: r.Int32N(3), Ready: new(r.Int32N(3)), Terminating: new(r.Int32N(2))}
	if r.IntN(5) > 0 {
		s.StartTime = sometime()
	}
	if r.IntN(3) == 0 {
		s.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{Succeeded: []types.UID{"a"}, Failed: []types.UID{"b"}}
	}
	shapes := [][]batchv1.JobConditionType{
		nil, nil, nil, nil, {batchv1.JobSuspended}, {batchv1.JobSuccessCriteriaMet}, {batchv1.JobFailureTarget}, {batchv1.JobComplete}, {batchv1.JobFailed},
		{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}, {batchv1.JobFailureTarget, batchv1.JobFailed},
	}
	for _, name := range shapes[r.IntN(len(shapes))] {
		s.Conditions = append(s.Conditions, batchv1.JobCondition{Type: name, Status: corev1.ConditionTrue, LastTransitionTime: *sometime()})
	}
	if has(s, batchv1.JobComplete) {
		s.CompletionTime = sometime()
	}
	return s
}

func TestEveryMirroredJobStatusIsAccepted(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		var stored batchv1.JobStatus
		// The built-in controller may have mirrored an announcement.
		inherited := []batchv1.JobConditionType{"", "", "", batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget}[r.IntN(5)]
		if inherited != "" {
			stored.Conditions = []batchv1.JobCondition{{Type: inherited, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon)}}
		}
		job := &api.Object{Spec: []byte(`{"managedBy":"kueue.x-k8s.io/multikueue"}`), Status: encode(stored)}
		for !batchJob.Result(job).Finished {
			running := &api.Object{Status: encode(workerStatus(r))}
			evicted := r.IntN(4) == 0
			next := batchJob.Mirror(job, running)
			if evicted {
				next = batchJob.Idle(job, noon)
			}
			if next != nil {
				var status batchv1.JobStatus
				if err := json.Unmarshal(next, &status); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				if broken := brokenRules(stored, status); broken != nil {
					t.Fatalf("seed %d breaks %q\nstored %s\nworker %s\nnext   %s", seed, broken, job.Status, running.Status, next)
				}
				stored, job.Status = status, encode(status)
			}
			got, want := batchJob.Result(job), batchJob.Result(running)
			switch {
			case evicted && (stored.Active > 0 || got.Finished):
				t.Fatalf("seed %d: an evicted Job shows %s", seed, job.Status)
			case !evicted && (got.Finished != want.Finished || inherited == "" && got.Succeeded != want.Succeeded):
				t.Fatalf("seed %d: the worker's %s came back as %s", seed, running.Status, job.Status)
			case !evicted && !got.Finished && batchJob.Mirror(job, running) != nil:
				t.Fatalf("seed %d: %s would be written again and again", seed, running.Status)
			}
		}
	}
}
