package webhooks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

type handleFunc = func(context.Context, admission.Request) (admission.Response, error)

var (
	jobKind        = metav1.GroupVersionKind{Group: "batch", Kind: "Job"}
	mpiKind        = metav1.GroupVersionKind{Group: "kubeflow.org", Kind: "MPIJob"}
	podKind        = metav1.GroupVersionKind{Kind: "Pod"}
	deploymentKind = metav1.GroupVersionKind{Group: "apps", Kind: "Deployment"}
)

// fixtures has the queues "here" and "fleet", and "new", a multi-cluster queue that the cache has not seen.
func fixtures(t testing.TB) (*adapters.Set, checks.Router) {
	cfg := config.Default()
	cfg.Integrations.Frameworks = adapters.Frameworks()
	kinds, err := adapters.NewSet(cfg)
	if err != nil {
		t.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := kueue.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	queue := func(name string, clusterQueue kueue.ClusterQueueReference) client.Object {
		return &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: clusterQueue}}
	}
	reader := func(more ...client.Object) client.Reader {
		return fake.NewClientBuilder().WithScheme(scheme).WithObjects(more...).WithObjects(
			queue("here", "here"), queue("fleet", "fleet"),
			&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "here"}},
			&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: kueue.ClusterQueueSpec{
				AdmissionChecksStrategy: &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: "fleet"}}},
			}},
			&kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: kueue.AdmissionCheckSpec{ControllerName: kueue.MultiKueueControllerName}},
		).Build()
	}
	return kinds, checks.Router{Cache: reader(), Live: reader(queue("new", "fleet"))}
}

// object is JSON for an object called "x" in a queue, from YAML for its annotations and its spec.
func object(queue, annotations, spec string) []byte {
	raw, err := yaml.YAMLToJSON(fmt.Appendf(nil,
		"{metadata: {namespace: team, name: x, labels: {kueue.x-k8s.io/queue-name: %s}, annotations: {a: b, %s}}, spec: {future: 9007199254740993, %s}}", queue, annotations, spec))
	if err != nil {
		panic(err)
	}
	return raw
}

func request(kind metav1.GroupVersionKind, old, current []byte) admission.Request {
	var req admission.Request
	req.Kind, req.Namespace, req.OldObject.Raw, req.Object.Raw = kind, "team", old, current
	return req
}

func TestHandlers(t *testing.T) {
	kinds, router := fixtures(t)
	job, annotated := jobs{kinds, router}.handle, annotations{router}.handle
	pod := func(away bool) handleFunc {
		return podGate{kinds, router, func(_ context.Context, key string) (bool, error) { return away && key == "Pod/team/x", nil }}.handle
	}
	const (
		ours     = "managedBy: kueue.x-k8s.io/multikueue"
		gated    = "schedulingGates: [{name: kueue.x-k8s.io/admission}, {name: kueue.x-k8s.io/topology}], tolerations: [{key: a, future: 1}]"
		started  = "nodeSelector: {pool: gpu}, tolerations: [{key: a, future: 1}, {key: gpu}]"
		together = "multikueue.dev/pod-placement: together"
		bare     = "template: {metadata: {labels: {a: b}}}"
		stamped  = "template: {metadata: {labels: {a: b}, annotations: {" + together + "}}}"
	)
	for name, c := range map[string]struct {
		handle          handleFunc
		kind            metav1.GroupVersionKind
		old, sent, want []byte // want is nil when the object stays as it was sent
		denied, warned  string
	}{
		"a job is handed to us":             {handle: job, kind: jobKind, sent: object("fleet", "", ""), want: object("fleet", "", ours)},
		"in a queue that was just made":     {handle: job, kind: jobKind, sent: object("new", "", ""), want: object("new", "", ours)},
		"in place of its own operator":      {handle: job, kind: jobKind, sent: object("fleet", "", "managedBy: kubernetes.io/job-controller"), want: object("fleet", "", ours)},
		"but not of another":                {handle: job, kind: jobKind, sent: object("fleet", "", "managedBy: example.com/mine")},
		"nor in a local queue":              {handle: job, kind: jobKind, sent: object("here", "", "")},
		"a missing queue is warned of":      {handle: job, kind: jobKind, sent: object("typo", "", ""), warned: `LocalQueue "typo"`},
		"managedBy's parent is made":        {handle: job, kind: mpiKind, sent: object("fleet", "", ""), want: object("fleet", "", "runPolicy: {"+ours+"}")},
		"or kept":                           {handle: job, kind: mpiKind, sent: object("fleet", "", "runPolicy: {future: 1}"), want: object("fleet", "", "runPolicy: {future: 1, "+ours+"}")},
		"a bad selector is refused":         {handle: job, kind: jobKind, sent: object("fleet", "multikueue.dev/required-cluster-selector: a in b", ""), denied: "required-cluster-selector"},
		"and a bad move":                    {handle: job, kind: jobKind, sent: object("fleet", "multikueue.dev/move: nope", ""), denied: "multikueue.dev/move"},
		"a misspelt key is warned of":       {handle: job, kind: jobKind, sent: object("fleet", "multikueue.dev/required-cluster: a", ours), warned: "required-cluster"},
		"a local job cannot join the fleet": {handle: job, kind: jobKind, old: object("here", "", ""), sent: object("fleet", "", ""), denied: "spec.managedBy is fixed"},
		"nor ours leave it":                 {handle: job, kind: jobKind, old: object("fleet", "", ours), sent: object("here", "", ours), denied: "spec.managedBy is fixed"},
		"but it can move within it":         {handle: job, kind: jobKind, old: object("fleet", "", ours), sent: object("new", "", ours)},

		"a Pod's whole start is taken back":  {handle: pod(false), kind: podKind, old: object("fleet", "", gated), sent: object("fleet", "workload: w", started), want: object("fleet", "", gated), warned: "keeps its"},
		"but not in a local queue":           {handle: pod(false), kind: podKind, old: object("here", "", gated), sent: object("here", "", started)},
		"unless it already runs on a worker": {handle: pod(true), kind: podKind, old: object("here", "", gated), sent: object("here", "", started), want: object("here", "", gated), warned: "keeps its"},
		"which fixes its queue":              {handle: pod(true), kind: podKind, old: object("fleet", "", gated), sent: object("here", "", gated), denied: "runs on a worker"},
		"as waiting does not":                {handle: pod(false), kind: podKind, old: object("fleet", "", gated), sent: object("here", "", gated)},

		"a Deployment's annotation reaches its Pods": {handle: annotated, kind: deploymentKind, sent: object("fleet", together, bare), want: object("fleet", together, stamped)},
		"and leaves them":                   {handle: annotated, kind: deploymentKind, old: object("fleet", together, stamped), sent: object("fleet", "", stamped), want: object("fleet", "", bare)},
		"the template's own stays":          {handle: annotated, kind: deploymentKind, old: object("fleet", "", stamped), sent: object("fleet", "", stamped)},
		"a Pod's bad annotation is refused": {handle: annotated, kind: podKind, sent: object("fleet", "multikueue.dev/pod-placement: apart", ""), denied: "pod-placement"},

		"a group keeps its size": {handle: groupSize{}.handle, old: object("here", "", ""), sent: object("here", "", "leaderWorkerTemplate: {size: 2}"), denied: "groups of 1"},
		"unless that is lifted":  {handle: groupSize{AllowSizeChange: true}.handle, old: object("here", "", ""), sent: object("here", "", "leaderWorkerTemplate: {size: 2}")},
	} {
		t.Run(name, func(t *testing.T) {
			response, err := c.handle(t.Context(), request(c.kind, c.old, c.sent))
			if err != nil {
				t.Fatal(err)
			}
			if response.Allowed != (c.denied == "") || !response.Allowed && !strings.Contains(response.Result.Message, c.denied) {
				t.Fatalf("got %+v, want a refusal with %q", response.Result, c.denied)
			}
			if got := strings.Join(response.Warnings, ""); (got == "") != (c.warned == "") || !strings.Contains(got, c.warned) {
				t.Errorf("warnings = %q, want %q", got, c.warned)
			}
			if c.want == nil {
				c.want = c.sent
			}
			if got := patched(t, c.sent, response); !jsonpatch.Equal(got, c.want) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func patched(t *testing.T, raw []byte, response admission.Response) []byte {
	encoded, err := json.Marshal(response.Patches)
	if err != nil {
		t.Fatal(err)
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		t.Fatal(err)
	}
	if raw, err = patch.Apply(raw); err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestExemptionsFitInOneExpression(t *testing.T) {
	var queues []string
	for i := range 10_000 {
		queues = append(queues, fmt.Sprintf("team-%d/main", i))
	}
	expression, left := exempt(queues)
	if listed := strings.Count(expression, "/main"); len(expression) > 100_000 || left == 0 || listed+left != len(queues) {
		t.Errorf("%d characters, %d queues listed and %d left", len(expression), listed, left)
	}
}

// BenchmarkJobs has a job of 20 kB.
func BenchmarkJobs(b *testing.B) {
	kinds, router := fixtures(b)
	req := request(jobKind, nil, object("fleet", "", "env: ["+strings.Repeat("{name: SOME_SETTING, value: some-value},", 450)+"]"))
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		if response, err := (jobs{kinds, router}).handle(b.Context(), req); err != nil || len(response.Patches) != 1 {
			b.Fatal(response, err)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}
