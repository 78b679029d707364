package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// DispatcherBinaryEnv may name a built dispatcher, which saves building the checkout's.
const DispatcherBinaryEnv = "SANDBOX_DISPATCHER"

// DispatcherOptions describe a release of the chart.
type DispatcherOptions struct {
	// Values are the YAML of values files, and later ones win.
	Values []string
	// Replicas is 1 by default. More than one elect a leader, unless Values say otherwise.
	Replicas int
}

// Dispatcher is the chart's release on a management cluster, with processes in place of its Deployment.
type Dispatcher struct {
	// Options are those of the last Configure.
	Options DispatcherOptions
	// Replicas share the address of Webhooks.
	Replicas []*Replica
	// Webhooks is the way by which the API server reaches the replicas.
	Webhooks *Relay

	management    *Cluster
	release, role []*unstructured.Unstructured

	mu      sync.Mutex
	workers []*Cluster
}

// Replica is one process of the dispatcher.
type Replica struct {
	*Process
	// MetricsAddress and HealthAddress are hosts with ports.
	MetricsAddress, HealthAddress string
	// ConfigPath is the file that the replica reads.
	ConfigPath string

	webhook, health port
}

// InstallDispatcher installs the chart on this management cluster and its worker role on each
// worker, and registers the workers. Start runs it.
func (c *Cluster) InstallDispatcher(ctx context.Context, workers []*Cluster, options DispatcherOptions) (*Dispatcher, error) {
	relay, err := newRelay()
	if err != nil {
		return nil, err
	}
	c.fleet.onStop(relay.close)
	d := &Dispatcher{Webhooks: relay, management: c}
	if err := d.Configure(ctx, options); err != nil {
		return nil, err
	}
	return d, each(workers, func(worker *Cluster) error { return d.Join(ctx, worker) })
}

// Join grants the chart's worker role on a worker, and registers that identity, through the
// worker's Link. Called again, it restores both.
func (d *Dispatcher) Join(ctx context.Context, worker *Cluster) error {
	d.mu.Lock()
	if !slices.Contains(d.workers, worker) {
		d.workers = append(d.workers, worker)
	}
	d.mu.Unlock()
	if err := worker.ApplyObjects(ctx, d.role...); err != nil {
		return err
	}
	token, err := worker.Token(ctx, Namespace, Release)
	if err != nil {
		return err
	}
	kubeconfig, err := worker.LinkKubeconfig(token)
	if err != nil {
		return err
	}
	return d.management.Register(ctx, worker.Name, kubeconfig)
}

// Start runs each replica that is not running, and waits until all are ready.
func (d *Dispatcher) Start(ctx context.Context) error {
	wasUp := slices.ContainsFunc(d.Replicas, (*Replica).Running)
	if err := each(d.Replicas, func(r *Replica) error { return r.Start(ctx) }); err != nil || wasUp {
		return err
	}
	return d.announce(ctx)
}

// announce has the API server look at the dispatcher's API again, as a change of the Service's
// endpoints does on a real cluster. Left alone, it goes on refusing requests for up to 30 s.
func (d *Dispatcher) announce(ctx context.Context) error {
	service := &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService"},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.APIService},
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"started": %q}}}`, time.Now().Format(time.RFC3339Nano))
	return d.management.Patch(ctx, service, client.RawPatch(types.MergePatchType, patch))
}

// Stop ends every replica with SIGTERM.
func (d *Dispatcher) Stop() error { return each(d.Replicas, (*Replica).Stop) }

// Kill ends every replica with SIGKILL.
func (d *Dispatcher) Kill() {
	for _, r := range d.Replicas {
		r.Kill()
	}
}

// Restart is Configure, then Start.
func (d *Dispatcher) Restart(ctx context.Context, options DispatcherOptions) error {
	if err := d.Configure(ctx, options); err != nil {
		return err
	}
	return d.Start(ctx)
}

// Uninstall stops the dispatcher and deletes the release from the management cluster. Configure
// installs it again.
func (d *Dispatcher) Uninstall(ctx context.Context) error {
	if err := d.Stop(); err != nil {
		return err
	}
	release := d.release
	d.release = nil
	return d.management.upgrade(ctx, release, nil)
}

// Installed reports whether the release is on the management cluster.
func (d *Dispatcher) Installed() bool { return d.release != nil }

// Configure stops the dispatcher and upgrades the release, also on the workers that are up.
func (d *Dispatcher) Configure(ctx context.Context, options DispatcherOptions) error {
	if err := d.Stop(); err != nil {
		return err
	}
	replicas := max(1, options.Replicas)
	local := fmt.Sprintf("config: {internalCertManagement: {enable: false}, leaderElection: {leaderElect: %t}}", replicas > 1)
	values := append([]string{local}, options.Values...)
	rendered, err := RenderChart(ctx, values...)
	if err != nil {
		return err
	}
	release, config := d.management.fleet.localRelease(rendered, d.Webhooks.port)
	if err := d.management.upgrade(ctx, d.release, release); err != nil {
		return err
	}
	d.release, d.Options = release, options

	role, err := RenderChart(ctx, append(values, "role: worker")...)
	if err != nil {
		return err
	}
	up := slices.DeleteFunc(slices.Clone(d.workers), func(worker *Cluster) bool { return !worker.APIServer.Running() })
	if err := each(up, func(worker *Cluster) error { return worker.upgrade(ctx, d.role, role) }); err != nil {
		return err
	}
	d.role = role
	return d.configureReplicas(ctx, replicas, config)
}

func (d *Dispatcher) configureReplicas(ctx context.Context, count int, config string) error {
	c := d.management
	binary, err := c.fleet.DispatcherBinary(ctx)
	if err != nil {
		return err
	}
	token, err := c.Token(ctx, Namespace, Release)
	if err != nil {
		return err
	}
	kubeconfig, err := c.writeKubeconfig("dispatcher", token)
	if err != nil {
		return err
	}
	d.Replicas = d.Replicas[:min(count, len(d.Replicas))]
	var targets []string
	for i := range count {
		name := fmt.Sprintf("dispatcher-%d", i+1)
		if i == len(d.Replicas) {
			health := freePort()
			d.Replicas = append(d.Replicas, &Replica{
				Process: c.newProcess(name), ConfigPath: c.path(name + ".yaml"),
				MetricsAddress: freePort().address(), HealthAddress: health.address(), webhook: freePort(), health: health,
			})
		}
		r := d.Replicas[i]
		file, err := mergeYAML(config, c.fleet.localServing(r.webhook, r.health), fmt.Sprintf("metrics: {bindAddress: %q}", r.MetricsAddress))
		if err != nil {
			return err
		}
		if err := writeFile(r.ConfigPath, file); err != nil {
			return err
		}
		r.set(command{binary: binary, args: []string{"--config=" + r.ConfigPath, "--kubeconfig=" + kubeconfig}, readyURL: "http://" + r.HealthAddress + "/readyz"})
		targets = append(targets, r.webhook.address())
	}
	d.Webhooks.retarget(targets)
	return nil
}

// DispatcherBinary builds the checkout's dispatcher, once for the fleet.
func (f *Fleet) DispatcherBinary(ctx context.Context) (string, error) {
	if binary := os.Getenv(DispatcherBinaryEnv); binary != "" {
		return filepath.Abs(binary)
	}
	binary := filepath.Join(f.Dir, "bin", Release)
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	_, _ = fmt.Fprintln(f.progress, "Building the dispatcher")
	_, err := tools.Go(ctx, tools.Checkout(), "build", "-ldflags=-s -w", "-o", binary, "./cmd/"+Release)
	return binary, err
}
