// Command onsandbox starts a local fleet whose workers have not joined, and runs its arguments
// with the environment that the end-to-end suite reads.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

var frameworks = []string{"jobset.x-k8s.io/jobset", "kubeflow.org/mpijob", "ray.io/rayjob", "ray.io/raycluster", "pod", "deployment", "statefulset"}

func main() {
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "onsandbox:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, command []string) (err error) {
	if len(command) == 0 {
		return errors.New("give the command to run")
	}
	values, err := os.ReadFile(filepath.Join(tools.Checkout(), "test", "e2e", "values.yaml"))
	if err != nil {
		return err
	}
	worker := sandbox.ClusterOptions{Frameworks: frameworks, Components: sandbox.RunningPods(sandbox.JobSet, sandbox.MPIOperator, sandbox.KubeRay)}
	fleet, err := sandbox.Start(ctx, sandbox.Options{
		Management: sandbox.ClusterOptions{Frameworks: frameworks, Components: sandbox.RunningPods()},
		Workers:    []sandbox.ClusterOptions{worker, worker},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Stop(err != nil)) }()

	// The standby answers the CLI too.
	dispatcher, err := fleet.Management.InstallDispatcher(ctx, nil, sandbox.DispatcherOptions{Values: []string{string(values)}, Replicas: 2})
	if err != nil {
		return err
	}
	if err := dispatcher.Start(ctx); err != nil {
		return err
	}
	var paths []string
	for _, cluster := range fleet.Clusters() {
		path := filepath.Join(fleet.Dir, cluster.Name+".kubeconfig")
		kubeconfig, err := cluster.Kubeconfig(cluster.Config.BearerToken)
		if err := errors.Join(err, os.WriteFile(path, kubeconfig, 0o600)); err != nil {
			return err
		}
		paths = append(paths, path)
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "E2E_KUBECONFIG="+paths[0], "E2E_WORKER_KUBECONFIGS="+strings.Join(paths[1:], ","))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
