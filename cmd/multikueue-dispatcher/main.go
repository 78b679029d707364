// Command multikueue-dispatcher sends the jobs of Kueue's multi-cluster queues to worker clusters.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	restconfig "sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", config.Name, err)
		os.Exit(1)
	}
}

func run() error {
	// controller-runtime adds --kubeconfig.
	path := flag.String("config", "", "The configuration file. Without one, every key has its default.")
	version := flag.Bool("version", false, "Print the version and exit.")
	var logging zap.Options
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; a configuration file is given by --config", flag.Arg(0))
	}
	if *version {
		fmt.Println(config.Name, api.Version())
		return nil
	}
	logger := zap.New(zap.UseFlagOptions(&logging))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	klog.SetLogFilter(clusters.LogFilter{})
	// This also catches what net/http logs.
	slog.SetDefault(slog.New(logr.ToSlogHandler(logger)))

	// Nearly all of the heap is caches that stay, so Go's default would double it for little gain.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}

	cfg, err := config.Load(*path)
	if err != nil {
		return err
	}
	kinds, err := adapters.NewSet(cfg)
	if err != nil {
		return err
	}
	cluster, err := restconfig.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the management cluster, which outside a Pod takes --kubeconfig: %w", err)
	}
	logger.Info("Starting", "version", api.Version(), "frameworks", cfg.Integrations.Frameworks, "dispatcherName", cfg.MultiKueue.DispatcherName)
	return dispatcher.Run(signals.SetupSignalHandler(), dispatcher.Options{
		Config: cfg, Kinds: kinds, Cluster: cluster,
		Namespace: cmp.Or(os.Getenv("POD_NAMESPACE"), cfg.Namespace),
	})
}
