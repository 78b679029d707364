// Package metrics declares the service's Prometheus metrics. Labels hold worker names, kinds
// and fixed words, never the names of jobs, so their number is bounded by the fleet.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

const prefix = "multikueue_"

var factory = promauto.With(ctrlmetrics.Registry)

// The outcomes of an offer.
const (
	OfferMade      = "made"
	OfferAdmitted  = "admitted"
	OfferWithdrawn = "withdrawn"
	OfferRefused   = "refused"
)

// The metrics.
var (
	DispatchSeconds = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    prefix + "dispatch_duration_seconds",
		Help:    "Time from a job's need of a worker to the creation of its copy, waiting for room included.",
		Buckets: prometheus.ExponentialBuckets(0.01, 3, 14),
	})
	Waiting     = gauge("waiting_jobs", "Jobs that have quota and wait for a worker.", "reason")
	Offers      = counter("offers_total", "Offers to workers, by what became of them.", "worker", "outcome")
	Preemptions = counter("preemptions_total", "Jobs that a worker preempted.", "worker")
	WorkerUp    = gauge("worker_up", "Whether the worker can be reached.", "worker")
	KindServed  = gauge("kind_served", "Whether the management cluster serves an enabled kind.", "framework")
	requests    = counter("worker_requests_total", "Requests that workers answered, watches and probes included.", "worker", "method", "code")
)

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

// Flag is a gauge's value for a truth.
func Flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

// ReportDispatching has every scrape ask whether this replica dispatches.
func ReportDispatching(dispatching func() bool) error {
	return ctrlmetrics.Registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "dispatching",
		Help: "Whether this replica leads, and Kueue's built-in controller is known to be off.",
	}, func() float64 { return Flag(dispatching()) }))
}

// ReportWorker also starts the worker's counters at zero, since rate() cannot see a first sample as a rise.
func ReportWorker(worker string, up bool) {
	WorkerUp.WithLabelValues(worker).Set(Flag(up))
	Preemptions.WithLabelValues(worker)
	for _, outcome := range []string{OfferMade, OfferAdmitted, OfferWithdrawn, OfferRefused} {
		Offers.WithLabelValues(worker, outcome)
	}
}

// CountRequests wraps the transport to a worker.
func CountRequests(worker string) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return promhttp.InstrumentRoundTripperCounter(requests.MustCurryWith(prometheus.Labels{"worker": worker}), next)
	}
}

// Forget drops the series of a worker that has left the fleet.
func Forget(worker string) {
	for _, vec := range []*prometheus.MetricVec{Offers.MetricVec, Preemptions.MetricVec, WorkerUp.MetricVec, requests.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"worker": worker})
	}
}
