package adoption

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, view func(*T) service, layers ...string) service {
	t.Helper()
	var object T
	for _, layer := range layers {
		if err := yaml.Unmarshal([]byte(layer), &object); err != nil {
			t.Fatal(err)
		}
	}
	return view(&object)
}

func TestKueuesOtherRulesHold(t *testing.T) {
	const (
		serving = "spec: {replicas: 2, template: {spec: {containers: [{name: a, image: one}]}}}"
		queued  = "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}"
	)
	for change, want := range map[string]string{
		"{}":                  "",
		"spec: {replicas: 0}": "",
		"spec: {template: {spec: {containers: [{name: a, image: two}]}}}":                      "",
		"spec: {template: {spec: {containers: [{name: a, resources: {requests: {cpu: 9}}}]}}}": "spec.template.spec",
		"spec: {replicas: 3}": "spec.replicas",
		"metadata: {labels: {kueue.x-k8s.io/queue-name: Not_A_Name}}":                 "queue-name",
		"metadata: {labels: {kueue.x-k8s.io/priority-class: high}}":                   "priority-class",
		`metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}`:               "elastic-job",
		"metadata: {annotations: {kueue.x-k8s.io/admission-gated-by: example.com/a}}": "admission-gated-by",
	} {
		errs := kueueRules(parse(t, ofStatefulSet, serving, queued, change), parse(t, ofStatefulSet, serving))
		if want == "" && len(errs) > 0 || want != "" && (len(errs) != 1 || !strings.Contains(errs[0].Field, want)) {
			t.Errorf("%s: got %v, want a fault in %q", change, errs, want)
		}
	}
	if errs := kueueRules(parse(t, ofDeployment, serving, queued, "spec: {replicas: 3}"), parse(t, ofDeployment, serving)); len(errs) > 0 {
		t.Errorf("a Deployment may scale, but got %v", errs)
	}
}

func TestOnlyARolloutThatStopsPodsFirstIsHeld(t *testing.T) {
	for _, c := range []struct {
		service service
		held    bool
	}{
		{parse(t, ofDeployment, "spec: {strategy: {type: Recreate}}"), true},
		{parse(t, ofDeployment, "spec: {replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 25%}}}"), false},
		{parse(t, ofDeployment, "spec: {replicas: 1, strategy: {rollingUpdate: {maxUnavailable: 1}}}"), true},
		{parse(t, ofStatefulSet, "spec: {updateStrategy: {type: RollingUpdate}}"), true},
		{parse(t, ofStatefulSet, "spec: {updateStrategy: {type: OnDelete}}"), false},
	} {
		if c.service.stopsFirst() != c.held {
			t.Errorf("%v: held should be %t", c.service.strategy, c.held)
		}
	}
}

func TestAReleaseGivesTheOwnStrategyBack(t *testing.T) {
	s := parse(t, ofDeployment, "{}")
	s.hold(`{"type":"Recreate"}`)
	if !s.holding() {
		t.Fatal("the hold is not recognised")
	}
	if err := s.restore(); err != nil {
		t.Fatal(err)
	}
	if want := (&appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}); !equality.Semantic.DeepEqual(s.strategy, want) {
		t.Errorf("got %v", s.strategy)
	}
}
