// Package chaos submits jobs to a fleet in which everything else keeps failing, and then holds
// the dispatcher to its guarantees. Ginkgo's seed fixes the jobs and the faults.
package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var jobCount = flag.Int("jobs", 80, "how many jobs to submit")

const (
	jobInterval = 400 * time.Millisecond
	// jobsPerFault takes the short run once through the deck of faults.
	jobsPerFault      = 4
	workerLostTimeout = 8 * time.Second
	workerQuota       = "cpu=12"
	// recovery is generous: after a restart of their API server, stock controllers back off for up to a minute.
	recovery = 5 * time.Minute
)

func TestChaos(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Chaos")
}

var worker = sandbox.ClusterOptions{Components: sandbox.RunningPods()}

var _ = UseFleet(
	sandbox.Options{
		Management: sandbox.ClusterOptions{Components: []sandbox.Component{sandbox.ControllerManager}},
		Workers:    []sandbox.ClusterOptions{worker, worker, worker},
	},
	fmt.Sprintf("config: {multiKueue: {workerLostTimeout: %s, finishedCopyRetention: 2s}}", workerLostTimeout),
)

var _ = It("delivers every result and leaves nothing behind, whatever fails", func() {
	AddReportEntry("To repeat", fmt.Sprintf("make chaos SEED=%d JOBS=%d", GinkgoRandomSeed(), *jobCount))
	random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
	tenant := NewTenant(On(Worker1, workerQuota), On(Worker2, workerQuota), On(Worker3, workerQuota))
	jobs, faults := drawJobs(random, tenant, *jobCount), drawFaults(random, tenant, *jobCount/jobsPerFault)

	began := time.Now()
	var actors sync.WaitGroup
	after := func(delay time.Duration, act func()) {
		actors.Go(func() {
			defer GinkgoRecover()
			time.Sleep(delay)
			act()
		})
	}
	for i, job := range jobs {
		after(time.Duration(i)*jobInterval, job.submit)
	}
	for i, fault := range faults {
		after(time.Duration((i+1)*jobsPerFault)*jobInterval, fault.strike)
	}
	actors.Wait()
	AddReportEntry("Faults", fmt.Sprintf("%d in %s, after which %d of %d jobs had no result yet", len(faults), time.Since(began).Round(time.Second), len(unfinished(tenant)), len(jobs)))

	Eventually(unfinished, recovery, time.Second).WithArguments(tenant).Should(BeEmpty())
	AddReportEntry("All results in", time.Since(began).Round(time.Second))
	for _, job := range jobs {
		job.expectResult()
	}
	Eventually(copies, recovery, time.Second).Should(BeEmpty())
	expectFixedJobsStayed(jobs, began)
})

// unfinished names the management Jobs that show no result.
func unfinished(tenant *Tenant) (names []string) {
	var list batchv1.JobList
	Expect(Management.List(Ctx, &list, client.InNamespace(tenant.Namespace))).To(Succeed())
	for i := range list.Items {
		if resultOf(&list.Items[i]) == "" {
			names = append(names, list.Items[i].Name)
		}
	}
	return names
}

// copies names all that the workers have of ours.
func copies() (names []string) {
	for _, worker := range Fleet.Workers {
		var jobs batchv1.JobList
		var workloads kueue.WorkloadList
		for _, list := range []client.ObjectList{&jobs, &workloads} {
			Expect(worker.List(Ctx, list, client.HasLabels{kueue.MultiKueueOriginLabel})).To(Succeed())
		}
		for i := range jobs.Items {
			names = append(names, worker.Name+"/"+jobs.Items[i].Name)
		}
		for i := range workloads.Items {
			names = append(names, worker.Name+"/"+workloads.Items[i].Name)
		}
	}
	return names
}

// expectFixedJobsStayed reads the workers' audit logs, which also show that the faults did hit jobs.
func expectFixedJobsStayed(jobs []job, since time.Time) {
	starts, workers := map[string]int{}, map[string]sets.Set[string]{}
	for _, job := range jobs {
		workers[job.Name] = sets.New[string]()
	}
	for _, worker := range Fleet.Workers {
		for _, r := range RequestsSince(since, worker) {
			if r.Verb == "create" && r.Resource == "jobs" && r.Code == http.StatusCreated {
				starts[r.Name]++
				workers[r.Name].Insert(worker.Name)
			}
		}
	}
	restarted, moved := 0, 0
	for _, job := range jobs {
		if starts[job.Name] > 1 {
			restarted++
		}
		if len(workers[job.Name]) > 1 {
			moved++
			Expect(job.fixed).To(BeFalse(), "%s may not move, and was sent to %v", job.Name, sets.List(workers[job.Name]))
		}
	}
	AddReportEntry("Jobs hit", fmt.Sprintf("%d started more than once, %d of them on another worker", restarted, moved))
}
