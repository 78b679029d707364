package clusterapi

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func TestWhenATokenIsDue(t *testing.T) {
	issued := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	inactive := func(since time.Duration) []metav1.Condition {
		return []metav1.Condition{{Type: kueue.MultiKueueClusterActive, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(issued.Add(since))}}
	}
	for name, c := range map[string]struct {
		life       time.Duration
		conditions []metav1.Condition
		after      time.Duration
	}{
		"after a third of its life":         {time.Hour, nil, 20 * time.Minute},
		"sooner if the worker granted less": {15 * time.Minute, nil, 5 * time.Minute},
		"soon when the worker turns away":   {time.Hour, inactive(time.Second), 5 * time.Second},
		"later if the last did not help":    {time.Hour, inactive(-3 * time.Minute), 3 * time.Minute},
		"never later than usual":            {time.Hour, inactive(-24 * time.Hour), 20 * time.Minute},
	} {
		s, worker := schedule{issued: issued, life: c.life}, &kueue.MultiKueueCluster{Status: kueue.MultiKueueClusterStatus{Conditions: c.conditions}}
		if s.due(issued.Add(c.after-time.Second), defaultRenewal, worker) || !s.due(issued.Add(c.after), defaultRenewal, worker) {
			t.Errorf("%s: it should fall due after %s", name, c.after)
		}
	}
	if !new(schedule).due(issued, defaultRenewal, &kueue.MultiKueueCluster{}) {
		t.Error("a token should be due after a restart")
	}
}

func TestRenewalInterval(t *testing.T) {
	for value, want := range map[string]struct {
		interval time.Duration
		refused  bool
	}{
		"": {defaultRenewal, false}, " 5m ": {5 * time.Minute, false}, //nolint:gocritic // The spaces are the case.
		"5": {defaultRenewal, true}, "0s": {defaultRenewal, true}, "-1m": {defaultRenewal, true}, "8760h": {defaultRenewal, true},
	} {
		got, err := renewalInterval(&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{api.TokenRenewalAnnotation: value}}})
		if got != want.interval || (err != nil) != want.refused {
			t.Errorf("%q: got %s, %v", value, got, err)
		}
	}
}
