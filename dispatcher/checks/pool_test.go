package checks

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

func cluster(name, region string, active bool) kueue.MultiKueueCluster {
	return kueue.MultiKueueCluster{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"region": region}},
		Status:     kueue.MultiKueueClusterStatus{Conditions: []metav1.Condition{condition(kueue.MultiKueueClusterActive, active, "", "")}},
	}
}

var fleet = []kueue.MultiKueueCluster{cluster("d", "eu", true), cluster("c", "eu", true), cluster("b", "us", false), cluster("a", "eu", true)}

func TestResolve(t *testing.T) {
	listed := placement.Pool{Name: "check", Workers: []string{"c", "b"}, Policy: placement.Spread}
	for name, c := range map[string]struct {
		annotations map[string]string
		want        placement.Pool
		fault       string
	}{
		"no annotations":    {want: listed},
		"an empty selector": {map[string]string{api.ClusterSelectorAnnotation: " "}, listed, ""},
		"selected clusters follow the listed ones, once each": {
			map[string]string{api.ClusterSelectorAnnotation: "region in (eu)\n"},
			placement.Pool{Name: "check", Workers: []string{"c", "b", "a", "d"}, Policy: placement.Spread}, "",
		},
		"ordered, with a wait": {
			map[string]string{api.PolicyAnnotation: "ordered", api.OverflowAfterAnnotation: "90s"},
			placement.Pool{Name: "check", Workers: []string{"c", "b"}, Policy: placement.Ordered, OverflowAfter: 90 * time.Second}, "",
		},
		"a bad selector":            {map[string]string{api.ClusterSelectorAnnotation: "region in eu"}, listed, `cluster-selector="region in eu" is ignored`},
		"a bad policy":              {map[string]string{api.PolicyAnnotation: "Pack"}, listed, "write spread, pack or ordered"},
		"a bad wait":                {map[string]string{api.OverflowAfterAnnotation: "30"}, listed, "write a duration"},
		"a wait without its policy": {map[string]string{api.OverflowAfterAnnotation: "30s"}, listed, "it needs multikueue.dev/policy=ordered"},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := &kueue.MultiKueueConfig{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations}, Spec: kueue.MultiKueueConfigSpec{Clusters: []string{"c", "b"}}}
			pool, faults := resolve("check", cfg, fleet)
			if diff := cmp.Diff(c.want, pool); diff != "" {
				t.Error(diff)
			}
			if got := strings.Join(faults, ""); (got == "") != (c.fault == "") || !strings.Contains(got, c.fault) {
				t.Errorf("faults = %q, want %q", got, c.fault)
			}
		})
	}
}

func TestActiveHasKueuesReasonsAndOurWords(t *testing.T) {
	for workers, want := range map[string]string{
		"a c":   "True Active: 2 of 2 clusters are active",
		"a b x": "True SomeActiveClusters: 1 of 3 clusters are active; no MultiKueueCluster: x; inactive: b",
		"b":     "False NoUsableClusters: 0 of 1 clusters are active; inactive: b",
		"":      "False NoUsableClusters: 0 of 0 clusters are active",
	} {
		c := poolConditions(strings.Fields(workers), fleet, nil)[0]
		if got := string(c.Status) + " " + c.Reason + ": " + c.Message; got != want+signature {
			t.Errorf("%q: got %q, want %q", workers, got, want)
		}
	}
}
