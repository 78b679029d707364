package sandbox

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// Annotations that steer a Pod on KWOK's nodes, set in its template or on the live Pod. Without
// them a Pod is Ready at once, and succeeds after a moment if a batch Job owns it.
const (
	// PodAnnotation holds one of PodPending, PodRunning, PodSucceeded and PodFailed.
	PodAnnotation = "sandbox.multikueue.dev/pod"
	// RunForAnnotation is how long the Pod runs before it succeeds or fails, such as 30s.
	RunForAnnotation = "sandbox.multikueue.dev/run-for"
	// LingerAnnotation, while "true", keeps a deleted Pod running.
	LingerAnnotation = "sandbox.multikueue.dev/linger"
)

// Values of PodAnnotation: the phase that the Pod goes to and stays in.
const (
	PodPending   = string(corev1.PodPending)
	PodRunning   = string(corev1.PodRunning)
	PodSucceeded = string(corev1.PodSucceeded)
	PodFailed    = string(corev1.PodFailed)
)

// GPU is the accelerator that nodes have.
const GPU corev1.ResourceName = "nvidia.com/gpu"

const nodesPerCluster = 2

//go:embed stages.yaml
var podStages []byte

func (c *Cluster) prepareNodes(ctx context.Context) (command, error) {
	dir, err := tools.ModuleDir(ctx, kwokModule)
	if err != nil {
		return command{}, err
	}
	crds, err := crdFiles{kwokModule, "kustomize/crd/bases/*logs.yaml"}.load(ctx)
	if err != nil {
		return command{}, err
	}
	if err := errors.Join(c.CreateCRDs(ctx, crds...), writeFile(c.path("stages.yaml"), podStages), c.createNodes(ctx)); err != nil {
		return command{}, err
	}
	if err := c.appendLog(ctx, "kind: ClusterLogs\nmetadata: {name: default}", "default", "This Pod is simulated on "+c.Name+"."); err != nil {
		return command{}, err
	}
	kubelet := freePort()
	return command{readyURL: "https://" + kubelet.address() + "/healthz", args: []string{
		"--config=" + c.path("stages.yaml"), "--config=" + filepath.Join(dir, "kustomize/stage/node/fast/node-initialize.yaml"),
		"--manage-all-nodes", "--node-lease-duration-seconds=0", "--cidr=10.244.0.0/16", "--enable-crds=Logs,ClusterLogs",
		"--node-ip=" + loopback, "--node-port=" + kubelet.String(), "--server-address=" + kubelet.address(),
		"--tls-cert-file=" + c.fleet.pkiPath("tls.crt"), "--tls-private-key-file=" + c.fleet.pkiPath("tls.key"),
	}}, nil
}

func (c *Cluster) createNodes(ctx context.Context) error {
	plenty := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("100k"), corev1.ResourceMemory: resource.MustParse("1Pi"),
		corev1.ResourcePods: resource.MustParse("100k"), GPU: resource.MustParse("100k"),
	}
	for i := range nodesPerCluster {
		name := fmt.Sprintf("%s-node-%d", c.Name, i+1)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
			Status:     corev1.NodeStatus{Capacity: plenty, Allocatable: plenty},
		}
		if err := c.Create(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

// PrintInPod appends lines to the log of a Pod's containers, which the API server's pods/log serves.
// Until then a Pod's log is one line that names its cluster.
func (c *Cluster) PrintInPod(ctx context.Context, namespace, pod string, lines ...string) error {
	return c.appendLog(ctx, fmt.Sprintf("kind: Logs\nmetadata: {namespace: %q, name: %q}", namespace, pod), namespace+"_"+pod, lines...)
}

// appendLog writes lines as a container runtime does, and points one of KWOK's resources at the file.
func (c *Cluster) appendLog(ctx context.Context, resourceHeader, name string, lines ...string) error {
	path := c.path("pod-" + name + ".txt")
	var entries []byte
	for _, line := range lines {
		entries = fmt.Appendf(entries, "%s stdout F %s\n", time.Now().UTC().Format(time.RFC3339Nano), line)
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(entries)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	objects, err := Decode(fmt.Appendf(nil, "apiVersion: kwok.x-k8s.io/v1alpha1\n%s\nspec: {logs: [{logsFile: %q, follow: true}]}", resourceHeader, path))
	if err != nil {
		return err
	}
	return c.ApplyObjects(ctx, objects...)
}
