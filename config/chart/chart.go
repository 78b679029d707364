// Package chart gives Go code the part of the Helm chart that it needs too: the role that a
// worker grants. Both are derived from kinds.yaml.
package chart

import (
	_ "embed"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/config"
)

//go:embed kinds.yaml
var kindsFile []byte

type framework struct {
	Group        string   `json:"group"`
	Version      string   `json:"version"`
	Resource     string   `json:"resource"`
	Gated        bool     `json:"gated"`
	DispatchedAs string   `json:"dispatchedAs"`
	Children     []string `json:"children"`
}

type table struct {
	Frameworks map[string]framework `json:"frameworks"`
	Worker     struct {
		JobVerbs   []string            `json:"jobVerbs"`
		Rules      []rbacv1.PolicyRule `json:"rules"`
		GatedRules []rbacv1.PolicyRule `json:"gatedRules"`
	} `json:"worker"`
}

func readTable() (table, error) {
	var t table
	err := yaml.UnmarshalStrict(kindsFile, &t)
	return t, err
}

// WorkerRules returns the rules of the ClusterRole that the chart renders with role=worker.
func WorkerRules(cfg *config.Configuration) ([]rbacv1.PolicyRule, error) {
	t, err := readTable()
	if err != nil {
		return nil, err
	}
	rules := t.Worker.Rules
	granted := map[string]bool{}
	grant := func(group, resource string, verbs ...string) {
		if key := fmt.Sprint(group, resource, verbs); !granted[key] {
			granted[key] = true
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs})
		}
	}
	gated := false
	for _, name := range cfg.Integrations.Frameworks {
		f, known := t.Frameworks[name]
		if !known {
			return nil, fmt.Errorf("integrations.frameworks: unknown framework %q", name)
		}
		if f.DispatchedAs != "" {
			f = t.Frameworks[f.DispatchedAs]
		}
		gated = gated || f.Gated
		grant(f.Group, f.Resource, t.Worker.JobVerbs...)
		for _, child := range f.Children {
			grant(t.Frameworks[child].Group, t.Frameworks[child].Resource, "list")
		}
	}
	for _, external := range cfg.MultiKueue.ExternalFrameworks {
		gvr := external.GroupVersionResource()
		grant(gvr.Group, gvr.Resource, t.Worker.JobVerbs...)
	}
	if gated {
		rules = append(rules, t.Worker.GatedRules...)
	}
	return rules, nil
}
