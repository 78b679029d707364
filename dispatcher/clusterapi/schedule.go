package clusterapi

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

const (
	defaultRenewal = 20 * time.Minute
	// A token lives for this many renewal intervals, but Kubernetes grants none shorter than shortestLife.
	intervalsPerLife = 3
	shortestLife     = 10 * time.Minute

	shortestRepair = 5 * time.Second
	longestRetry   = 15 * time.Second
)

// schedule says when the admin kubeconfig is next used. One reconcile at a time holds it.
type schedule struct {
	issued time.Time
	life   time.Duration

	// failure is the last attempt's, and stands until retryAt.
	failure error
	backoff time.Duration
	retryAt time.Time
}

// due reports whether the worker needs a new token.
func (s *schedule) due(now time.Time, interval time.Duration, worker *kueue.MultiKueueCluster) bool {
	wait := min(interval, s.life/intervalsPerLife)
	// The identity may have been deleted, or the address or CA changed. The longer that new
	// tokens have not helped, the rarer they get.
	if active := meta.FindStatusCondition(worker.Status.Conditions, kueue.MultiKueueClusterActive); active != nil && active.Status == metav1.ConditionFalse {
		wait = min(wait, max(shortestRepair, s.issued.Sub(active.LastTransitionTime.Time)))
	}
	return !now.Before(s.issued.Add(wait))
}

func (s *schedule) record(now time.Time, err error) {
	s.failure = err
	if err == nil {
		s.backoff = 0
	} else {
		s.backoff = min(max(2*s.backoff, time.Second), longestRetry)
	}
	s.retryAt = now.Add(s.backoff)
}

// renewalInterval returns the default with an error, so that a typo lets no token run out.
func renewalInterval(cluster *clusterv1.Cluster) (time.Duration, error) {
	value := strings.TrimSpace(cluster.Annotations[api.TokenRenewalAnnotation])
	if value == "" {
		return defaultRenewal, nil
	}
	interval, err := time.ParseDuration(value)
	if err != nil || interval < time.Second || interval > defaultRenewal {
		return defaultRenewal, fault(reasonBadAnnotation, "the annotation %s=%.100q is ignored; write a duration from 1s to 20m", api.TokenRenewalAnnotation, value)
	}
	return interval, nil
}
