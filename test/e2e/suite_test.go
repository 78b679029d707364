// Package e2e tries an installed dispatcher as its users do, through the API and the CLI alone.
//
//	E2E_KUBECONFIG          an admin's kubeconfig for the management cluster; without it the suite is skipped
//	E2E_WORKER_KUBECONFIGS  the same for two or more workers that have not joined, separated by commas
//	E2E_WORKER_SERVERS      their URLs as the management cluster reaches them, if those differ
//	E2E_CLI                 kubectl-multikueue, if it is not in PATH
//	E2E_PATIENCE            how long to wait for each outcome; 5m by default
//
// The suite joins the workers, brings its own namespaces and queues, and removes all of it. The
// spec of each kind in values.yaml has that kind as its label.
package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	ctx = context.Background()
	// run names all that this run creates.
	run = "e2e-" + rand.String(5)

	management *cluster
	workers    []*cluster
	// alice and bob may each edit their own namespace, and nothing else.
	alice, bob = tenant{"alice", run + "-a"}, tenant{"bob", run + "-b"}
)

func TestE2E(t *testing.T) {
	if os.Getenv("E2E_KUBECONFIG") == "" {
		t.Skip("set E2E_KUBECONFIG and E2E_WORKER_KUBECONFIGS, or run make e2e")
	}
	log.SetLogger(GinkgoLogr)
	RegisterFailHandler(Fail)
	// A real cluster has images to pull.
	patience := 5 * time.Minute
	if d, err := time.ParseDuration(os.Getenv("E2E_PATIENCE")); err == nil {
		patience = d
	}
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	RunSpecs(t, "End to end")
}

var _ = BeforeSuite(func() {
	management = connect("management", os.Getenv("E2E_KUBECONFIG"))
	kubeconfigs := strings.Split(os.Getenv("E2E_WORKER_KUBECONFIGS"), ",")
	Expect(len(kubeconfigs)).To(BeNumerically(">=", 2), "E2E_WORKER_KUBECONFIGS needs two workers")
	servers := strings.Split(os.Getenv("E2E_WORKER_SERVERS"), ",")
	for i, kubeconfig := range kubeconfigs {
		worker := connect(fmt.Sprintf("%s-%d", run, i+1), kubeconfig)
		if i < len(servers) {
			worker.server = servers[i]
		}
		workers = append(workers, worker)
		worker.createQueues(workerQueue)
	}

	var names []string
	for _, worker := range workers {
		names = append(names, worker.name)
	}
	management.create(admissionCheck, strings.Join(names, ", "))
	for _, worker := range workers {
		DeferCleanup(func() { Expect(admin.runs(worker.leave()...)).To(ContainSubstring("has left")) })
		Expect(admin.runs(worker.join()...)).To(ContainSubstring(worker.name + " is Active"))
	}
	management.createQueues(managementQueue)
	for _, t := range []tenant{alice, bob} {
		management.create(roleBinding, t.namespace, t.user, "edit")
		Eventually(t.tries).WithArguments("jobs").Should(BeEmpty())
	}
})
