package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// idle counts what the dispatcher asks while jobs run and nothing happens.
func idle(ctx context.Context, l *load, _ int, v *verdicts) error {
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
func webhookLatency(ctx context.Context, l *load, _ int, v *verdicts) error {
	for i := range 1000 {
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

// coldStart starts a replica among many running jobs, and then has a second one take over from it.
func coldStart(ctx context.Context, l *load, count int, v *verdicts) error {
	if err := l.populate(ctx, count, l.Workers...); err != nil {
		return err
	}
	if err := l.dispatcher.Configure(ctx, sandbox.DispatcherOptions{Values: l.dispatcher.Options.Values, Replicas: 2}); err != nil {
		return err
	}
	first, second := l.dispatcher.Replicas[0], l.dispatcher.Replicas[1]
	if err := timeLead(ctx, l, "cold start with %d jobs: ", count, first, first.Start, v); err != nil {
		return err
	}
	if err := second.Start(ctx); err != nil {
		return err
	}
	return timeLead(ctx, l, "handover with %d jobs: ", count, second, func(context.Context) error { return first.Stop() }, v)
}

// timeLead measures a replica from the step that makes it the leader.
func timeLead(ctx context.Context, l *load, label string, count int, leader *sandbox.Replica, step func(context.Context) error, v *verdicts) error {
	began := time.Now()
	if err := step(ctx); err != nil {
		return err
	}
	if _, err := l.timeStart(ctx, 1); err != nil {
		return err
	}
	v.grows(label+"until a new job runs", count, time.Since(began).Seconds(), "s", 15)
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
	v.atMost(fmt.Sprintf(label+"writes to them", count), float64(needless), 0, "")
	peak, err := peakMiB(leader.Process)
	if err != nil {
		return err
	}
	v.grows(label+"peak memory", count, peak, "MiB", 500)
	return nil
}
