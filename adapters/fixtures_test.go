package adapters

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	widget = custom(config.ExternalFramework{Name: "Widget.v1.example.com"})
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	out := new(T)
	if err := json.Unmarshal(raw, out); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return out
}

func object(t *testing.T, text string) *api.Object {
	t.Helper()
	return decode[api.Object](t, text)
}

// workload returns the Workload "wl" with those Pod sets.
func workload(t *testing.T, podSets string) *kueue.Workload {
	t.Helper()
	return decode[kueue.Workload](t, "{metadata: {name: wl, uid: wl-uid}, spec: {podSets: ["+podSets+"]}}")
}

// expectJSON compares with YAML. The empty text stands for nil.
func expectJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	if diff := cmp.Diff(*decode[any](t, want), *decode[any](t, string(got))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
