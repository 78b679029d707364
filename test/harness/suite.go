package harness

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/invariants"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The suite's fleet. These are set once the suite runs, so tables refer to them inside functions.
var (
	Fleet      *sandbox.Fleet
	Management *sandbox.Cluster
	Worker1    *sandbox.Cluster
	Worker2    *sandbox.Cluster
	Worker3    *sandbox.Cluster
	Worker4    *sandbox.Cluster
	Dispatcher *sandbox.Dispatcher
	Checker    *invariants.Checker
)

// Ctx is for calls to the fleet. It does not end, since Ginkgo ends a spec that runs too long.
var Ctx = context.Background()

// Patience is how long a spec waits for what must happen.
const Patience = 45 * time.Second

// spec is what the running spec has asked for, and the harness has to undo or allow.
var spec struct {
	tenants   []*Tenant
	tolerated []invariants.Invariant
	// configured says that the dispatcher runs as this spec wants it.
	configured bool
	// settings are the most lenient that the dispatcher has had in this spec.
	settings invariants.Settings
}

// UseFleet gives the suite its fleet, with a dispatcher from the given chart values. Call it at
// the top level of a test file.
func UseFleet(options sandbox.Options, values ...string) bool {
	failed := false
	BeforeSuite(func() {
		SetDefaultEventuallyTimeout(Patience)
		SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
		SetDefaultConsistentlyDuration(2 * time.Second)
		SetDefaultConsistentlyPollingInterval(100 * time.Millisecond)
		klog.SetLogger(logr.Discard())
		log.SetLogger(logr.Discard())

		var err error
		Fleet, err = sandbox.Start(Ctx, options)
		Expect(err).NotTo(HaveOccurred())
		failed = true
		DeferCleanup(func() error { return Fleet.Stop(failed) })
		furnishFleet(values)
		failed = false
	})
	BeforeEach(func() {
		spec.tenants, spec.tolerated, spec.configured, spec.settings = nil, nil, false, dispatcherSettings()
		Checker.Forget()
		// Registered first, this runs after the spec's own clean-up.
		DeferCleanup(endSpec)
	})
	// Restoring the dispatcher this late spares the restarts between specs that want it alike.
	JustBeforeEach(func() {
		if !spec.configured {
			Reconfigure()
		}
	})
	JustAfterEach(func() {
		if CurrentSpecReport().Failed() {
			describeFleet(GinkgoWriter)
		}
	})
	ReportAfterEach(func(report SpecReport) { failed = failed || report.Failed() })
	return true
}

func furnishFleet(values []string) {
	Management = Fleet.Management
	workers := slices.Concat(Fleet.Workers, make([]*sandbox.Cluster, 4))
	Worker1, Worker2, Worker3, Worker4 = workers[0], workers[1], workers[2], workers[3]
	for _, cluster := range Fleet.Clusters() {
		for name, value := range map[string]int32{Low: -100, High: 100, Urgent: 1000} {
			Create(cluster, &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value})
		}
	}
	By("starting the dispatcher")
	installDispatcher(values)

	By("watching every cluster")
	watching, stop := context.WithCancel(Ctx)
	DeferCleanup(stop)
	var err error
	Checker, err = invariants.Watch(watching, Management, Fleet.Workers...)
	Expect(err).NotTo(HaveOccurred())
}

// Tolerate excuses the running spec from invariants that it breaks by its own hand, or by a
// fault that the checker cannot see, such as a worker lost through a broken kubeconfig.
func Tolerate(excused ...invariants.Invariant) { spec.tolerated = append(spec.tolerated, excused...) }

func endSpec() {
	failedBefore := CurrentSpecReport().Failed()
	defer removeTenants()
	crashed := mendFleet()
	if failedBefore {
		return
	}
	failure := InterceptGomegaFailure(func() {
		Expect(crashed).To(BeEmpty(), "processes exited by themselves")
		ExpectInvariants()
		for _, tenant := range spec.tenants {
			tenant.deleteJobs()
		}
		ExpectInvariants()
	})
	if failure != nil {
		describeFleet(GinkgoWriter)
		Fail(failure.Error())
	}
}

// ExpectInvariants waits for the fleet to settle, and asserts that no invariant was broken.
func ExpectInvariants() {
	GinkgoHelper()
	list := func(check func(context.Context, invariants.Settings) ([]invariants.Violation, error)) ([]invariants.Violation, error) {
		found, err := check(Ctx, spec.settings)
		return slices.DeleteFunc(found, func(v invariants.Violation) bool { return slices.Contains(spec.tolerated, v.Invariant) }), err
	}
	Eventually(list).WithArguments(Checker.Unsettled).Should(BeEmpty())
	Expect(list(Checker.Broken)).To(BeEmpty())
}

// mendFleet heals every link and starts what is down. It returns the logs of what had crashed.
func mendFleet() (crashed []string) {
	var processes []*sandbox.Process
	for _, cluster := range Fleet.Clusters() {
		cluster.Link.Heal()
		processes = append(processes, cluster.APIServer, cluster.Kueue)
	}
	Dispatcher.Webhooks.Heal()
	for _, replica := range Dispatcher.Replicas {
		// A replica that has lost its Lease exits by design.
		if replica.Crashed() && len(Dispatcher.Replicas) == 1 {
			crashed = append(crashed, replica.Tail(30))
		}
	}
	for _, process := range processes {
		if !process.Running() {
			Expect(process.Start(Ctx)).To(Succeed())
		}
	}
	restoreDispatcher()
	return crashed
}
