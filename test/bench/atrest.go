package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// idle counts what the dispatcher asks while jobs run and nothing happens.
func idle(ctx context.Context, l *load, v *verdicts) error {
	const window = 30 * time.Second
	if _, err := l.timeStart(ctx, 2*widthWorkers); err != nil {
		return err
	}
	if err := l.settle(ctx); err != nil {
		return err
	}
	// The last write is followed by one probe.
	began := time.Now().Add(2 * time.Second)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(began.Add(window))):
	}
	most := 0
	for _, worker := range l.Workers {
		made, err := worker.Requests(sandbox.DispatcherUser, began)
		if err != nil {
			return err
		}
		most = max(most, len(made))
	}
	_, writes, err := requests(sandbox.DispatcherUser, began, l.Clusters()...)
	if err != nil {
		return err
	}
	v.atMost("idle: writes in 30 s", float64(writes), 0, "")
	v.atMost("idle: requests to a worker per 5 s", float64(most)*5/window.Seconds(), 1, "")
	return l.clear(ctx)
}

// webhookLatency reads the handler's own histogram, after Jobs that are not stored.
func webhookLatency(ctx context.Context, l *load, v *verdicts) error {
	for i := range scaled(1000) {
		if err := l.Management.Create(ctx, l.job(i), client.DryRunAll); err != nil {
			return err
		}
	}
	web, err := rest.HTTPClientFor(l.Management.Config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+l.dispatcher.Replicas[0].MetricsAddress+"/metrics", nil)
	if err != nil {
		return err
	}
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	if err != nil {
		return err
	}
	var all, quick, seconds float64
	for _, metric := range families["controller_runtime_webhook_latency_seconds"].GetMetric() {
		all, seconds = all+float64(metric.Histogram.GetSampleCount()), seconds+metric.Histogram.GetSampleSum()
		var within uint64
		for _, bucket := range metric.Histogram.Bucket {
			if bucket.GetUpperBound() < 0.0101 {
				within = bucket.GetCumulativeCount()
			}
		}
		quick += float64(within)
	}
	v.note("webhook: mean time in the handler", seconds/all*1000, "ms")
	v.atLeast("webhook: calls within 10 ms", quick/all*100, 99, "%")
	return nil
}

// coldStart starts the dispatcher among many running jobs, with a new one waiting.
func coldStart(ctx context.Context, l *load, v *verdicts) error {
	count := scaled(10000)
	if err := l.populate(ctx, count, l.Workers...); err != nil {
		return err
	}
	process := l.dispatcher.Replicas[0].Process
	began := time.Now()
	if err := l.dispatcher.Start(ctx); err != nil {
		return err
	}
	names, err := l.submit(ctx, 1)
	if err != nil {
		return err
	}
	if err := l.await(ctx, "a new Job to start", func() bool { return l.started[names[0]].worker != nil }); err != nil {
		return err
	}
	label := fmt.Sprintf("cold start with %d jobs: ", count)
	v.atMost(label+"until a new job runs", time.Since(began).Seconds(), 15, "s")
	if err := l.settle(ctx); err != nil {
		return err
	}
	needless := 0
	for _, cluster := range l.Clusters() {
		made, err := cluster.Requests(sandbox.DispatcherUser, began)
		if err != nil {
			return err
		}
		for _, request := range made {
			if request.IsWrite() && strings.Contains(request.Name, l.namespace+"-worker") {
				needless++
			}
		}
	}
	v.atMost(label+"writes to them", float64(needless), 0, "")
	peak, err := peakMiB(process)
	if err != nil {
		return err
	}
	v.atMost(label+"peak memory", peak, 500, "MiB")
	return timeCommands(ctx, l, v, count, names[0])
}

// timeCommands times the CLI's listings among that many jobs.
func timeCommands(ctx context.Context, l *load, v *verdicts, count int, job string) error {
	run := func(command string) error {
		args := append(strings.Fields(command), "--kubeconfig", l.KubeconfigPath(), "--namespace", l.namespace)
		_, err := tools.Output(exec.CommandContext(ctx, filepath.Join(tools.Checkout(), "bin", "kubectl-multikueue"), args...))
		return err
	}
	// The API server takes a while to notice that an aggregated API is back.
	if err := waitEvery(ctx, time.Second, "the dispatcher's API", func(context.Context) (bool, error) { return run("clusters") == nil, nil }); err != nil {
		return err
	}
	for _, command := range []string{"clusters", "jobs", "why job/" + job, "doctor"} {
		began := time.Now()
		// doctor exits with an error when it has findings.
		if err := run(command); err != nil && command != "doctor" {
			return err
		}
		what, took := fmt.Sprintf("kubectl multikueue %s, with %d jobs", strings.Fields(command)[0], count), time.Since(began).Seconds()
		if count <= 5000 {
			v.atMost(what, took, 1, "s")
		} else {
			v.note(what, took, "s")
		}
	}
	return nil
}
