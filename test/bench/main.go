// Command bench measures the dispatcher on real API servers: against Kueue's built-in
// controller under the same load, and by itself at the sizes that strain it. It exits with an
// error if a target is missed. docs/performance.md has the method and the figures.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

var (
	workerCounts = pflag.IntSlice("workers", []int{3, 8, 20}, "sizes of fleet to compare on; 0 skips the comparison")
	engineNames  = pflag.StringSlice("engines", []string{ours, unlimited, released}, "engines to compare")
	repeats      = pflag.Int("repeats", 3, "runs of each engine; the released one, which its rate limit pins, runs once")
	burstJobs    = pflag.Int("jobs", 100, "jobs in a burst")
	loneJobs     = pflag.Int("lone", 9, "lone jobs in a run")
	widthNames   = pflag.StringSlice("width", scenarioNames(), "scenarios for the dispatcher alone; empty skips them")
	scales       = pflag.Float64Slice("scales", []float64{0.1, 1}, "factors on the sizes of those scenarios, each on a fleet of its own")
)

func main() {
	pflag.Parse()
	log.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	verdicts := verdicts{smaller: map[string]sized{}}
	err := compareAll(ctx, &verdicts)
	if err == nil {
		err = measureWidth(ctx, &verdicts)
	}
	stop()
	if err = errors.Join(err, verdicts.print()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
