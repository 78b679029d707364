package harness

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/test/invariants"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// suiteValues lie under the values of every spec.
var suiteValues []string

func installDispatcher(values []string) {
	suiteValues = values
	var err error
	Dispatcher, err = Management.InstallDispatcher(Ctx, Fleet.Workers, sandbox.DispatcherOptions{Values: values})
	Expect(err).NotTo(HaveOccurred())
	Expect(Dispatcher.Start(Ctx)).To(Succeed())
}

// Reconfigure runs the dispatcher with more chart values, in YAML, for the rest of the spec. In a
// BeforeEach it costs one restart for the whole container.
func Reconfigure(values ...string) {
	GinkgoHelper()
	ReconfigureReplicas(1, values...)
}

// ReconfigureReplicas is Reconfigure with several replicas, which elect a leader.
func ReconfigureReplicas(replicas int, values ...string) {
	GinkgoHelper()
	values = slices.Concat(suiteValues, values)
	if len(Dispatcher.Replicas) != replicas || !slices.Equal(Dispatcher.Options.Values, values) {
		Expect(Dispatcher.Configure(Ctx, sandbox.DispatcherOptions{Values: values, Replicas: replicas})).To(Succeed())
	}
	Expect(Dispatcher.Start(Ctx)).To(Succeed())
	// Of several replicas, the first may not be the one that leads and connects.
	if replicas == 1 {
		expectConnected()
	}

	settings := dispatcherSettings()
	if spec.configured {
		settings.WorkerLostTimeout = min(settings.WorkerLostTimeout, spec.settings.WorkerLostTimeout)
	}
	spec.settings, spec.configured = settings, true
}

// expectConnected waits until the dispatcher has read every worker that it can reach. The Active
// conditions cannot tell: they stand from before a restart, and dispatching waits only briefly for a slow worker.
func expectConnected() {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		samples, err := MetricSamples(Management.Config.BearerToken)
		g.Expect(err).NotTo(HaveOccurred())
		for _, worker := range Fleet.Workers {
			if worker.Reachable() {
				g.Expect(samples[fmt.Sprintf("multikueue_worker_up{worker=%q}", worker.Name)]).To(Equal(1.0), "the dispatcher should connect to %s", worker)
			}
		}
	}).Should(Succeed())
}

// restoreDispatcher starts the dispatcher as the spec left it, so that it collects the spec's
// copies, or as the suite has it if that cannot start.
func restoreDispatcher() {
	if !Dispatcher.Installed() || Dispatcher.Start(Ctx) != nil {
		Expect(Dispatcher.Restart(Ctx, sandbox.DispatcherOptions{Values: suiteValues})).To(Succeed())
	}
}

func dispatcherSettings() invariants.Settings {
	c, err := config.Load(Dispatcher.Replicas[0].ConfigPath)
	Expect(err).NotTo(HaveOccurred())
	return invariants.Settings{
		Origin: c.MultiKueue.Origin, WorkerLostTimeout: c.MultiKueue.WorkerLostTimeout.Duration, FinishedCopyRetention: c.MultiKueue.FinishedCopyRetention.Duration,
	}
}

// ClusterCondition returns a function, for Eventually, that reads a condition of a worker's
// MultiKueueCluster. An absent condition reads as the zero value.
func ClusterCondition(worker *sandbox.Cluster, conditionType string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		cluster, err := Live(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}})()
		return ptr.Deref(meta.FindStatusCondition(cluster.Status.Conditions, conditionType), metav1.Condition{}), err
	}
}

// ExpectActive waits until the dispatcher reports the workers as Active.
func ExpectActive(workers ...*sandbox.Cluster) {
	GinkgoHelper()
	for _, worker := range workers {
		Eventually(ClusterCondition(worker, kueue.MultiKueueClusterActive)).Should(HaveField("Status", metav1.ConditionTrue), "%s should be Active", worker)
	}
}

// ExpectInactive waits until the dispatcher reports the workers as not Active.
func ExpectInactive(workers ...*sandbox.Cluster) {
	GinkgoHelper()
	for _, worker := range workers {
		Eventually(ClusterCondition(worker, kueue.MultiKueueClusterActive)).Should(HaveField("Status", metav1.ConditionFalse), "%s should be inactive", worker)
	}
}
