// Command sandbox starts a local fleet with the dispatcher, shows it at work on the jobs in
// config/samples, and stays up until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

const chartValues = "config: {integrations: {frameworks: [batch/job, kubeflow.org/mpijob, ray.io/rayjob, ray.io/raycluster]}}"

func main() {
	bin := flag.String("bin", "bin", "the folder that gets links to kubectl and the fleet's kubeconfig")
	flag.Parse()
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *bin)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, bin string) (err error) {
	began := time.Now()
	cluster := sandbox.ClusterOptions{
		Frameworks: []string{"kubeflow.org/mpijob", "ray.io/rayjob", "ray.io/raycluster"},
		Components: sandbox.RunningPods(sandbox.MPIOperator, sandbox.KubeRay),
	}
	fleet, err := sandbox.Start(ctx, sandbox.Options{Management: cluster, Workers: []sandbox.ClusterOptions{cluster, cluster}, Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Stop(err != nil && ctx.Err() == nil)) }()

	fmt.Println("Starting the dispatcher, under the chart's RBAC")
	dispatcher, err := fleet.Management.InstallDispatcher(ctx, fleet.Workers, sandbox.DispatcherOptions{Values: []string{chartValues}})
	if err != nil {
		return err
	}
	if err := dispatcher.Start(ctx); err != nil {
		return err
	}
	if err := tour(ctx, fleet); err != nil {
		return err
	}

	if bin, err = filepath.Abs(bin); err != nil {
		return err
	}
	kubectl, err := tools.Kubectl.Path(ctx, os.Stdout)
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(bin, "kubeconfig")
	if err := errors.Join(link(kubectl, filepath.Join(bin, "kubectl")), link(fleet.KubeconfigPath(), kubeconfig)); err != nil {
		return err
	}
	fmt.Printf(`
The sandbox is up, after %s. In another terminal:

  export KUBECONFIG=%q PATH=%q:"$PATH"
  kubectl multikueue jobs
  kubectl multikueue clusters
  kubectl get jobs,mpijobs,rayjobs,rayclusters,workloads
  kubectl --context worker-1 get pods

Press Ctrl-C to stop it.
`, time.Since(began).Round(time.Second), kubeconfig, bin)
	<-ctx.Done()
	return os.Remove(kubeconfig)
}

// link makes a symbolic link, in place of one that an earlier run has left.
func link(target, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
		return err
	}
	return os.Symlink(target, path)
}
