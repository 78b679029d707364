package integration

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// backlogRun works off a backlog in rounds: it ends a few jobs, waits until the fleet has come to
// rest, and reads how much quota is used. So the result is that of the planner's choices, and not of
// how the speed of the machine compares with the length of a job.
type backlogRun struct {
	tenant          *Tenant
	quota           map[string]int
	managementQuota int
	jobs            []*backlogJob
	round           int
}

type backlogJob struct {
	*batchv1.Job
	size     int
	priority int32
	// firstRound is the round in which it first ran, from 1.
	firstRound int
	// reservedIn are the rounds at whose end it had the management cluster's quota.
	reservedIn []int
	worker     string
	// An ending job succeeds wherever it runs, until it has ended. A preemption may come between.
	reserved, ending, ended bool
}

func (b *backlogRun) submit(size int, options ...JobOption) *backlogJob {
	options = append(options, Requests(fmt.Sprint("cpu=", size)), KeepRunning)
	job := &backlogJob{Job: Submit(b.tenant.Job(fmt.Sprintf("job-%03d", len(b.jobs)), options...)), size: size}
	b.jobs = append(b.jobs, job)
	return job
}

func (b *backlogRun) workloads(g Gomega, cluster *sandbox.Cluster) []kueue.Workload {
	var list kueue.WorkloadList
	g.Expect(cluster.List(Ctx, &list, client.InNamespace(b.tenant.Namespace))).To(Succeed())
	return list.Items
}

// mostHeld is what the jobs that hold room may need together: a fifth of the largest fleet here.
const mostHeld = 8

// rest waits until no ending job runs and no waiting job fits anywhere, except on workers that keep
// their room for a larger job. It returns how much quota is used.
func (b *backlogRun) rest() (used int) {
	GinkgoHelper()
	b.round++
	Eventually(func(g Gomega) {
		byWorkload, onWorker, reserved := map[string]*backlogJob{}, map[string]int{}, 0
		workloads := b.workloads(g, Management)
		g.Expect(len(workloads)).To(Equal(len(b.jobs)))
		var unsettled []string
		for _, workload := range workloads {
			job := b.jobs[slices.IndexFunc(b.jobs, func(j *backlogJob) bool { return j.Name == workload.OwnerReferences[0].Name })]
			is := func(condition string) bool { return meta.IsStatusConditionTrue(workload.Status.Conditions, condition) }
			byWorkload[workload.Name] = job
			job.ended = is(kueue.WorkloadFinished)
			g.Expect(job.ended && !job.ending).To(BeFalse(), "whether %s has finished by itself", job.Name)
			job.priority, job.worker, job.reserved = *workload.Spec.Priority, "", !job.ended && is(kueue.WorkloadQuotaReserved)
			if job.reserved {
				reserved += job.size
			}
			if job.reserved && is(kueue.WorkloadAdmitted) && workload.Status.ClusterName != nil {
				job.worker, job.firstRound = *workload.Status.ClusterName, cmp.Or(job.firstRound, b.round)
				onWorker[job.worker] += job.size
				if job.ending {
					SteerPods(b.tenant.Workers[slices.IndexFunc(b.tenant.Workers, func(w *sandbox.Cluster) bool { return w.Name == job.worker })], job.Job, sandbox.PodSucceeded)
				}
			}
			if job.ending && job.worker != "" || job.reserved && is(kueue.WorkloadEvicted) {
				unsettled = append(unsettled, job.Name)
			}
		}
		g.Expect(unsettled).To(BeEmpty(), "the jobs that are ending or being evicted")
		for _, job := range b.waiting() {
			g.Expect(job.reserved || reserved+job.size-b.below(job, "") > b.managementQuota).To(BeTrue(), "%s should get the management cluster's quota", job.Name)
		}

		held := 0
		used = 0
		for _, worker := range b.tenant.Workers {
			free := b.quota[worker.Name]
			var parked []int
			for _, offer := range b.workloads(g, worker) {
				switch job := byWorkload[offer.Name]; {
				case meta.IsStatusConditionTrue(offer.Status.Conditions, kueue.WorkloadFinished):
				case offer.Status.Admission != nil:
					free -= job.size
				default:
					parked = append(parked, job.size)
					g.Expect(job.size).To(BeNumerically(">", b.quota[worker.Name]-onWorker[worker.Name]+b.below(job, worker.Name)), "%s should be admitted on %s", job.Name, worker)
				}
			}
			g.Expect(b.quota[worker.Name]-free).To(Equal(onWorker[worker.Name]), "the usage on %s", worker)
			g.Expect(len(parked)).To(BeNumerically("<=", 2), "offers queued on %s", worker)
			if i := slices.IndexFunc(b.waiting(), func(j *backlogJob) bool { return j.reserved && j.size <= free+b.below(j, worker.Name) }); i >= 0 {
				g.Expect(parked).NotTo(BeEmpty(), "%s fits on %s", b.waiting()[i].Name, worker)
				held += slices.Min(parked)
				g.Expect(held).To(BeNumerically("<=", mostHeld), "what the jobs that hold room need")
			}
			used += onWorker[worker.Name]
		}
	}).WithPolling(300 * time.Millisecond).Should(Succeed())
	for _, job := range b.jobs {
		if job.reserved {
			job.reservedIn = append(job.reservedIn, b.round)
		}
	}
	return used
}

// below is the quota that jobs of lower priority hold on a worker or, given none, on the management cluster.
func (b *backlogRun) below(job *backlogJob, worker string) (sum int) {
	for _, other := range b.jobs {
		if other.priority < job.priority && other.reserved && (worker == "" || other.worker == worker) {
			sum += other.size
		}
	}
	return sum
}

func (b *backlogRun) waiting() []*backlogJob {
	return slices.DeleteFunc(slices.Clone(b.jobs), func(j *backlogJob) bool { return j.ended || j.worker != "" })
}

// end picks running jobs to succeed in the next round.
func (b *backlogRun) end(r *rand.Rand, count int) {
	running := slices.DeleteFunc(slices.Clone(b.jobs), func(j *backlogJob) bool { return j.worker == "" })
	r.Shuffle(len(running), func(i, k int) { running[i], running[k] = running[k], running[i] })
	for _, job := range running[:min(count, len(running))] {
		job.ending = true
	}
}

// deleteJobs also ends the retention of finished copies, whose removal counts among the requests.
func (b *backlogRun) deleteJobs() {
	GinkgoHelper()
	for _, job := range b.jobs {
		Delete(Management, job.Job)
	}
	for _, worker := range b.tenant.Workers {
		Eventually(func(g Gomega) int { return len(b.workloads(g, worker)) }).Should(BeZero())
	}
}

// mostPassed is the largest number of jobs that ran before one that was ahead of them and had quota.
// The order of jobs without quota is up to the management cluster's Kueue.
func (b *backlogRun) mostPassed() (most int) {
	for i, job := range b.jobs {
		passed := 0
		for _, later := range b.jobs[i+1:] {
			if later.priority <= job.priority && later.firstRound > 1 && later.firstRound < job.firstRound && slices.Contains(job.reservedIn, later.firstRound) {
				passed++
			}
		}
		most = max(most, passed)
	}
	return most
}

var _ = Describe("Placement of a backlog", func() {
	const fleetQuota = 40

	DescribeTable("keeps four unequal workers used through ten times their quota", func(managementQuota int) {
		b := &backlogRun{quota: map[string]int{}, managementQuota: managementQuota}
		options := []TenantOption{On(Management, fmt.Sprint("cpu=", managementQuota))}
		for i, worker := range []*sandbox.Cluster{Worker1, Worker2, Worker3, Worker4} {
			b.quota[worker.Name] = 4 * (i + 1)
			options = append(options, On(worker, fmt.Sprint("cpu=", b.quota[worker.Name])))
		}
		b.tenant = NewTenant(options...)
		r, start := rand.New(rand.NewPCG(1, 1)), time.Now()
		for total := 0; total < 10*fleetQuota; {
			priority := [][]JobOption{{Priority(Low)}, {Priority(Low)}, nil, {Priority(High)}}[r.IntN(4)]
			total += b.submit([]int{1, 2, 2, 2, 4}[r.IntN(5)], priority...).size
		}

		var samples []int
		for used := b.rest(); len(b.waiting()) > 0; used = b.rest() {
			if slices.ContainsFunc(b.waiting(), func(j *backlogJob) bool { return j.size == 1 }) {
				samples = append(samples, used)
			}
			b.end(r, 7)
		}
		b.end(r, len(b.jobs))
		Expect(b.rest()).To(BeZero())
		Expect(b.waiting()).To(BeEmpty())

		evictions, err := evictionsIn(b.tenant)()
		Expect(err).NotTo(HaveOccurred())
		b.deleteJobs()

		total := 0
		for _, used := range samples {
			total += used
		}
		share := float64(total) / float64(len(samples)*fleetQuota)
		requests := float64(len(RequestsSince(start, b.tenant.Workers...))) / float64(len(b.jobs))
		AddReportEntry("backlog", fmt.Sprintf("%d jobs in %s: %.1f%% used %v, %.2f requests per job, %d evictions, passed by at most %d",
			len(b.jobs), time.Since(start).Round(time.Second), 100*share, samples, requests, evictions, b.mostPassed()))
		Expect(share).To(BeNumerically(">=", 0.95))
		Expect(requests).To(BeNumerically("<=", 8))
		Expect(b.mostPassed()).To(BeNumerically("<", len(b.jobs)/3))
	},
		Entry("when the dispatcher holds the backlog", 10000),
		Entry("when the management cluster's Kueue holds it", fleetQuota),
	)

	It("fills a freed slot from the backlog", Timed, func() {
		tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=1"))
		running := fillWorkers(tenant, "cpu=1", tenant.Workers...)
		var waiting []client.Object
		for i := range 3 {
			waiting = append(waiting, Submit(tenant.Job(fmt.Sprint("waits-", i), Priority(Low), KeepRunning)))
			ExpectWaiting(waiting[i], "0 of 1 free")
		}
		Eventually(holdersOfOffer(tenant, waiting[0])).Should(ConsistOf(BeIdenticalTo(Worker1)))

		for i, worker := range []*sandbox.Cluster{Worker2, Worker1} {
			ending, next := WorkloadOf(running[slices.Index(tenant.Workers, worker)]), WorkloadOf(waiting[i])
			EndPods(worker, running[slices.Index(tenant.Workers, worker)], sandbox.PodSucceeded)
			Eventually(Live(worker, ending)).Should(HaveField("Status.Conditions", ContainElement(HaveField("Type", kueue.WorkloadFinished))))
			freed := time.Now()
			Eventually(Live(worker, next)).Should(HaveField("Status.Admission", Not(BeNil())))
			Took("filling a freed slot on "+worker.Name, time.Since(freed), 2*time.Second)
		}
	})

	It("lets a large job through a stream of small ones", func() {
		b := &backlogRun{tenant: NewTenant(On(Worker1, "cpu=4")), quota: map[string]int{Worker1.Name: 4}, managementQuota: 10000}
		for range 4 {
			b.submit(1)
		}
		b.rest()
		large := b.submit(4)
		ExpectWaiting(large.Job, "needs 4 cpu, 0 of 4 free")

		r := rand.New(rand.NewPCG(1, 1))
		for large.worker == "" {
			Expect(b.round).To(BeNumerically("<=", 10), "four small jobs may pass, and four more must end")
			b.submit(1)
			b.end(r, 1)
			b.rest()
		}
	})
})
