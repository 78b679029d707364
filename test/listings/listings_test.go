// Package listings times the CLI, as a process, on a management cluster with 5,000 Workloads.
package listings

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
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

const (
	workloads = 5000
	runs      = 5
	limit     = time.Second
)

func TestListings(t *testing.T) {
	binary := os.Getenv("E2E_CLI")
	if binary == "" {
		t.Skip("run make bench-cli")
	}
	g, ctx := NewWithT(t), t.Context()
	g.SetDefaultEventuallyTimeout(5 * time.Minute)
	g.SetDefaultEventuallyPollingInterval(time.Second)
	fleet := startFleet(t)
	cli := func(command string) (string, error) {
		cmd := exec.CommandContext(ctx, binary, strings.Fields(command)...)
		cmd.Env = []string{"HOME=" + fleet.Dir, "KUBECONFIG=" + fleet.KubeconfigPath()}
		out, err := tools.Output(cmd)
		return string(out), err
	}
	g.Eventually(cli).WithArguments("pods job/train").Should(ContainSubstring("Running"))

	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range workloads {
		creating.Go(func() error {
			wl := held(i)
			return errors.Join(fleet.Management.Create(ctx, wl), fleet.Management.Create(ctx, eventOf(wl)))
		})
	}
	g.Expect(creating.Wait()).To(Succeed())
	t.Log("Created; waiting for Kueue to give each Workload its status")
	g.Eventually(func() (int, error) {
		out, err := cli("jobs -o wide")
		return strings.Count(out, "ClusterQueue held"), err
	}).Should(Equal(workloads))

	for _, listing := range []struct {
		command, each string
		times         int
	}{
		{"jobs", "Queued", workloads},
		{"jobs -A -o wide", "Queued", workloads},
		{"jobs -o json", `"Queued"`, workloads},
		{"jobs -o yaml", "state: Queued", workloads},
		{"clusters", fmt.Sprintf("%d queued", workloads), 1},
		{"why job/train", "Running on", 1},
		{"pods job/train", "Running", 1},
		{"events job/train", "SuccessfulCreate", 1},
	} {
		took := make([]time.Duration, runs)
		for i := range took {
			began := time.Now()
			out, err := cli(listing.command)
			took[i] = time.Since(began).Round(time.Millisecond)
			g.Expect(strings.Count(out, listing.each), err).To(Equal(listing.times), listing.command)
		}
		slices.Sort(took)
		t.Logf("%-18s median %s, slowest %s", listing.command, took[runs/2], took[runs-1])
		if took[runs/2] > limit {
			t.Errorf("%s takes longer than %s", listing.command, limit)
		}
	}
}

// startFleet has the sample queues, a queue that is held, and one running Job.
func startFleet(t *testing.T) *sandbox.Fleet {
	g, ctx := NewWithT(t), t.Context()
	log.SetLogger(logr.Discard())
	worker := sandbox.ClusterOptions{Components: sandbox.RunningPods()}
	fleet, err := sandbox.Start(ctx, sandbox.Options{Workers: []sandbox.ClusterOptions{worker, worker}})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(fleet.Stop(false)).To(Succeed()) })
	dispatcher, err := fleet.Management.InstallDispatcher(ctx, fleet.Workers, sandbox.DispatcherOptions{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(dispatcher.Start(ctx)).To(Succeed())

	create := func(cluster *sandbox.Cluster, sample string) {
		manifests, err := os.ReadFile(filepath.Join(tools.Checkout(), "config", "samples", sample))
		g.Expect(err).NotTo(HaveOccurred())
		objects, err := sandbox.Decode([]byte(strings.ReplaceAll(string(manifests), "120s", "1h")))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(cluster.ApplyObjects(ctx, objects...)).To(Succeed())
	}
	for _, worker := range fleet.Workers {
		create(worker, "worker.yaml")
	}
	create(fleet.Management, "management.yaml")
	create(fleet.Management, "long-job.yaml")
	g.Expect(errors.Join(
		fleet.Management.Create(ctx, &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "held"}, Spec: kueue.ClusterQueueSpec{StopPolicy: new(kueue.Hold)}}),
		fleet.Management.Create(ctx, &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "held"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "held"}}),
	)).To(Succeed())
	return fleet
}

func eventOf(wl *kueue.Workload) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: wl.Namespace, Name: wl.Name},
		InvolvedObject: corev1.ObjectReference{Kind: "Workload", Namespace: wl.Namespace, Name: wl.Name, UID: wl.UID},
		Reason:         "Pending",
	}
}

// held stays queued, with Kueue's reason.
func held(i int) *kueue.Workload {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprintf("sweep-%d", i)},
		Spec: kueue.WorkloadSpec{QueueName: "held", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Image: "busybox:1.37", Resources: corev1.ResourceRequirements{Requests: requests}}},
		}}}}},
	}
}
