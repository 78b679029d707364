package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// job is a Job and what its user does and expects.
type job struct {
	*batchv1.Job
	want batchv1.JobConditionType
	// fixed jobs may not move.
	fixed bool
	// cancelAfter, if not zero, is when the user deletes the job.
	cancelAfter time.Duration
}

func drawJobs(random *rand.Rand, tenant *Tenant, count int) []job {
	jobs := make([]job, count)
	for i := range jobs {
		j := job{want: batchv1.JobComplete, fixed: random.IntN(5) == 0}
		options := []JobOption{
			PodsAnnotated(sandbox.RunForAnnotation, between(random, 0, 4*time.Second).String()),
			Priority([]string{Low, High}[random.IntN(2)]),
		}
		if j.fixed {
			options = append(options, Annotated(api.MoveAnnotation, api.MoveNever))
		}
		if random.IntN(6) == 0 {
			j.want, options = batchv1.JobFailed, append(options, Failing)
		}
		j.Job = tenant.Job(fmt.Sprint("job", i), options...)
		switch random.IntN(12) {
		case 0:
			j.cancelAfter = between(random, time.Millisecond, 4*time.Second)
		case 1, 2:
			// The finalizer keeps the result readable after the TTL has deleted the Job.
			j.Spec.TTLSecondsAfterFinished, j.Finalizers = new(int32(0)), []string{"sandbox.multikueue.dev/witness"}
		}
		jobs[i] = j
	}
	return jobs
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least))).Truncate(time.Millisecond)
}

// insist repeats a request that may meet a server or a webhook that is down.
func insist(request func() error) {
	Eventually(request, recovery, 500*time.Millisecond).Should(Succeed())
}

func (j job) submit() {
	insist(func() error { return client.IgnoreAlreadyExists(Management.Create(Ctx, j.DeepCopy())) })
	if j.cancelAfter > 0 {
		time.Sleep(j.cancelAfter)
		insist(func() error {
			return client.IgnoreNotFound(Management.Delete(Ctx, j.Job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		})
	}
}

func (j job) expectResult() {
	if j.cancelAfter > 0 {
		return
	}
	Expect(resultOf(Get(Management, j.Job))).To(Equal(j.want), "the result of %s", j.Name)
	if len(j.Finalizers) > 0 {
		Edit(Management, j.Job, func(stored *batchv1.Job) { stored.Finalizers = nil })
	}
}

func resultOf(job *batchv1.Job) batchv1.JobConditionType {
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return c.Type
		}
	}
	return ""
}
