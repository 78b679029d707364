package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const sample = `# Ours.
namespace: fleet
integrations:
  frameworks: [batch/job, pod]
multiKueue:
  origin: east
  finishedCopyRetention: 0s
  workerLostTimeout: 1m30s
leaderElection:
  leaderElect: false
`

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := Default()
	want.Namespace = "fleet"
	want.Integrations.Frameworks = []string{"batch/job", "pod"}
	want.MultiKueue.Origin = "east"
	want.MultiKueue.FinishedCopyRetention.Duration = 0
	want.MultiKueue.WorkerLostTimeout.Duration = 90 * time.Second
	want.LeaderElection.LeaderElect = false

	for name, content := range map[string]string{
		"plain":            sample,
		"CRLF and BOM":     "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"document markers": "---\n" + sample + "---\n",
		"JSON": "\ufeff{\r\n\t" + `"namespace": "fleet", "integrations": {"frameworks": ["batch/job", "pod"]}, "leaderElection": {"leaderElect": false},` +
			"\r\n\t" + `"multiKueue": {"origin": "east", "finishedCopyRetention": "0s", "workerLostTimeout": "90s"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config.yaml")
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			got, err := Load(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhatIsEmptyHasItsDefault(t *testing.T) {
	for _, content := range []string{"", "# nothing\n", "{}", "multiKueue:\nintegrations:\n  frameworks: []\n", `{namespace: "", multiKueue: {origin: ""}}`} {
		got, err := Parse([]byte(content))
		if err != nil {
			t.Fatalf("%q: %v", content, err)
		}
		if diff := cmp.Diff(Default(), got); diff != "" {
			t.Errorf("%q: %s", content, diff)
		}
	}
}

func TestKueuesSectionsCanBePasted(t *testing.T) {
	cfg, err := Load("testdata/pasted.yaml")
	if err != nil {
		t.Fatal(err)
	}
	m := cfg.MultiKueue
	if m.IncrementalDispatcherConfig.StepSize != 2 || m.ClusterProfile.AccessProviders[0].ExecConfig.Command != "/plugins/reader" {
		t.Errorf("multiKueue = %+v", m)
	}
	if got := m.ExternalFrameworks[0].GroupVersionResource().String(); got != "tekton.dev/v1, Resource=pipelineruns" {
		t.Errorf("the external framework's resource is %s", got)
	}
}

func TestAnErrorNamesTheKey(t *testing.T) {
	for content, want := range map[string]string{
		"multiKueue: {orign: a}":                                   `unknown field "multiKueue.orign"`,
		"multikueue: {origin: a}":                                  `unknown field "multikueue"`,
		"namespace: a\nnamespace: b":                               `key "namespace" already set`,
		"namespace: a\n---\nnamespace: b":                          "more than one YAML document",
		"namespace: Not_One":                                       "namespace: Invalid value",
		"kind: ConfigMap":                                          "kind: Unsupported value",
		"- batch/job":                                              "must be a map of keys",
		"integrations: {frameworks: batch/job}":                    "integrations.frameworks",
		"multiKueue: {gcInterval: 60}":                             "multiKueue.gcInterval: 60 is not a duration",
		"multiKueue: {workerLostTimeout: 1d}":                      `multiKueue.workerLostTimeout: "1d" is not a duration`,
		"multiKueue: {workerLostTimeout: }":                        "multiKueue.workerLostTimeout: null is not a duration",
		"multiKueue: {finishedCopyRetention: -1s}":                 "multiKueue.finishedCopyRetention: Invalid value",
		"multiKueue: {origin: a b}":                                "multiKueue.origin: Invalid value",
		"multiKueue: {drainJobsPerSecond: 0}":                      "multiKueue.drainJobsPerSecond: Invalid value",
		"multiKueue: {incrementalDispatcherConfig: {stepSize: 0}}": "stepSize: Invalid value",
		"multiKueue: {externalFrameworks: [{name: Run.v1}]}":       "multiKueue.externalFrameworks[0].name: Invalid value",
		"clusterAPI: {enable: true}":                               "clusterAPI.namespaces: Required value",
		"clusterAPI: {selector: {matchLabels: {a b: c}}}":          "clusterAPI.selector.matchLabels",
		"leaderElection: {leaseDuration: 5s}":                      "leaderElection.leaseDuration: Invalid value",
		"webhook: {port: 70000}":                                   "webhook.port: Invalid value",
		`metrics: {bindAddress: "8443"}`:                           "metrics.bindAddress: Invalid value",
		"#" + strings.Repeat(" ", maxFileSize):                     "limit of 1 MiB",
	} {
		if _, err := Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want an error with %q", content, err, want)
		}
	}
}
