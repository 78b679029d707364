package chart

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/config"
)

func TestTheTableAgreesWithTheAdapters(t *testing.T) {
	table, err := readTable()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(adapters.Frameworks(), slices.Sorted(maps.Keys(table.Frameworks))); diff != "" {
		t.Fatalf("frameworks (-adapters +kinds.yaml): %s", diff)
	}
	for name, f := range table.Frameworks {
		cfg := config.Default()
		cfg.Integrations.Frameworks = []string{name}
		set, err := adapters.NewSet(cfg)
		if err != nil {
			t.Fatal(err)
		}
		if f.DispatchedAs != "" {
			f = table.Frameworks[f.DispatchedAs]
		}
		kind := set.Kinds()[0]
		if gvr := kind.GVR(); gvr.Group != f.Group || gvr.Version != f.Version || gvr.Resource != f.Resource {
			t.Errorf("%s is %v in adapters, but %+v in kinds.yaml", name, gvr, f)
		}
		if gated := kind.ManagedByPath() == nil; gated != f.Gated {
			t.Errorf("%s: gated should be %t", name, gated)
		}
		for _, child := range f.Children {
			if _, known := table.Frameworks[child]; !known {
				t.Errorf("%s has the unknown child %s", name, child)
			}
		}
	}
}
