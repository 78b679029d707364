package clibench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// size is what the fleet holds, all in one namespace.
type size struct {
	name string
	// queued counts Workloads without quota, each with an Event.
	queued int
	// queues counts the LocalQueues that each cluster has beside the sample's.
	queues int
	// running counts the Jobs on worker-1, which is drained and leaves.
	running int
	// pods and logLines are those of the Job on worker-2 that has the size's name.
	pods, logLines int
	// slowRuns is how often the commands are run that take seconds.
	slowRuns int
}

var sizes = []size{
	{name: "small", queued: 10, queues: 1, running: 1, pods: 1, logLines: 10, slowRuns: 3},
	{name: "large", queued: 5000, queues: 200, running: 50, pods: 500, logLines: 100_000, slowRuns: 1},
}

const logLine = "step 1200 of 50000: loss 0.4172, learning rate 0.0003, 1840 samples a second"

type fleet struct {
	*sandbox.Fleet
	*WithT
	t      *testing.T
	binary string
}

// startFleet has two workers, the sample queues, and a queue that is held.
func startFleet(t *testing.T, binary string) *fleet {
	f, ctx := &fleet{WithT: NewWithT(t), t: t, binary: binary}, t.Context()
	log.SetLogger(logr.Discard())
	worker := sandbox.ClusterOptions{Components: sandbox.RunningPods()}
	var err error
	f.Fleet, err = sandbox.Start(ctx, sandbox.Options{Workers: []sandbox.ClusterOptions{worker, worker}})
	f.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { f.Expect(f.Stop(t.Failed())).To(Succeed()) })
	dispatcher, err := f.Management.InstallDispatcher(ctx, nil, sandbox.DispatcherOptions{})
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(dispatcher.Start(ctx)).To(Succeed())

	f.apply(f.Management, "management.yaml")
	for _, worker := range f.Workers {
		f.apply(worker, "worker.yaml")
		f.await(fmt.Sprintf("join %s --worker-context %[1]s", worker.Name), HaveSuffix(" is Active\n"))
	}
	f.Expect(errors.Join(
		f.Management.Create(ctx, &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "held"}, Spec: kueue.ClusterQueueSpec{StopPolicy: new(kueue.Hold)}}),
		f.Management.Create(ctx, localQueue("held", "held")),
	)).To(Succeed())
	return f
}

func (f *fleet) apply(cluster *sandbox.Cluster, sample string) {
	manifests, err := os.ReadFile(filepath.Join(tools.Checkout(), "config", "samples", sample))
	f.Expect(err).NotTo(HaveOccurred())
	objects, err := sandbox.Decode(manifests)
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(cluster.ApplyObjects(f.t.Context(), objects...)).To(Succeed())
}

func (f *fleet) cli(command string) (string, error) {
	cmd := exec.CommandContext(f.t.Context(), f.binary, strings.Fields(command)...)
	cmd.Env = []string{"HOME=" + f.Dir, "KUBECONFIG=" + f.KubeconfigPath()}
	out, err := tools.Output(cmd)
	return string(out), err
}

func (f *fleet) await(command string, says types.GomegaMatcher) {
	f.Eventually(f.cli, 3*time.Minute, time.Second).WithArguments(command).Should(says, command)
}

func (f *fleet) awaitRunning(s size) {
	f.await("jobs --worker worker-1", times(s.running, "Running"))
}

// grow adds what the fleet lacks of that size, and waits until Kueue has dealt with all of it.
func (f *fleet) grow(s size) {
	began := time.Now()
	f.create(f.Management, 1, func(int) client.Object { return job(s.name, "worker-2", s.pods) })
	f.create(f.Management, s.running, func(i int) client.Object { return job(fmt.Sprint("running-", i), "worker-1", 1) })
	for _, cluster := range f.Clusters() {
		f.create(cluster, s.queues, func(i int) client.Object { return localQueue(fmt.Sprint("team-", i), "research") })
	}
	f.create(f.Management, s.queued, func(i int) client.Object { return held(fmt.Sprint("queued-", i)) })
	f.create(f.Management, s.queued, func(i int) client.Object { return eventOf(fmt.Sprint("queued-", i)) })
	f.await("jobs -o wide", times(s.queued, "ClusterQueue held"))
	f.awaitRunning(s)

	listPods := "pods --no-headers job/" + s.name
	f.await(listPods, times(s.pods, "Running"))
	pods, err := f.cli(listPods)
	f.Expect(err).NotTo(HaveOccurred())
	// Of equal Pods, logs picks the first.
	first, _, _ := strings.Cut(pods, " ")
	f.Expect(f.Workers[1].PrintInPod(f.t.Context(), metav1.NamespaceDefault, first, slices.Repeat([]string{logLine}, s.logLines)...)).To(Succeed())
	f.t.Logf("The %s set-up took %s", s.name, time.Since(began).Round(time.Second))
}

func (f *fleet) create(cluster *sandbox.Cluster, count int, object func(i int) client.Object) {
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range count {
		creating.Go(func() error { return client.IgnoreAlreadyExists(cluster.Create(f.t.Context(), object(i))) })
	}
	f.Expect(creating.Wait()).To(Succeed())
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}
}

func localQueue(name string, clusterQueue kueue.ClusterQueueReference) *kueue.LocalQueue {
	return &kueue.LocalQueue{ObjectMeta: named(name), Spec: kueue.LocalQueueSpec{ClusterQueue: clusterQueue}}
}

func template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{sandbox.PodAnnotation: sandbox.PodRunning}},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "main", Image: "busybox:1.37",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}},
		}}},
	}
}

// job is bound to its worker, so that it comes back there after a drain.
func job(name, worker string, pods int) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: named(name), Spec: batchv1.JobSpec{Parallelism: new(int32(pods)), Template: template()}}
	j.Labels = map[string]string{constants.QueueLabel: "research"}
	j.Annotations = map[string]string{api.RequiredClustersAnnotation: worker}
	return j
}

// held stays queued, with Kueue's reason.
func held(name string) *kueue.Workload {
	return &kueue.Workload{
		ObjectMeta: named(name),
		Spec:       kueue.WorkloadSpec{QueueName: "held", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: template()}}},
	}
}

func eventOf(workload string) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     named(workload),
		InvolvedObject: corev1.ObjectReference{Kind: "Workload", Namespace: metav1.NamespaceDefault, Name: workload},
		Reason:         "Pending",
	}
}
