package chart_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/config/chart"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

type release []*unstructured.Unstructured

func render(t *testing.T, values ...string) release {
	t.Helper()
	objects, err := sandbox.RenderChart(t.Context(), values...)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func find[T any](t *testing.T, r release, kind, name string) *T {
	t.Helper()
	for _, o := range r {
		if o.GetKind() == kind && o.GetName() == name {
			var typed T
			if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.Object, &typed, true); err != nil {
				t.Fatal(err)
			}
			return &typed
		}
	}
	t.Fatalf("the release has no %s %s", kind, name)
	return nil
}

func TestTheWorkerRoleIsTheSameInGoAndInHelm(t *testing.T) {
	all, _ := json.Marshal(adapters.Frameworks())
	for _, file := range []string{
		"{}",
		"{integrations: {frameworks: [statefulset]}}",
		fmt.Sprintf("{integrations: {frameworks: %s}}", all),
		"{multiKueue: {externalFrameworks: [{name: Run.v1.a.io}, {name: Query.v1.a.io}, {name: Analysis.v1.a.io}, {name: Endpoints.v1.a.io}, {name: Batch.v1.a.io, resource: batches}]}}",
	} {
		cfg, err := config.Parse([]byte(file))
		if err != nil {
			t.Fatal(err)
		}
		want, err := chart.WorkerRules(cfg)
		if err != nil {
			t.Fatal(err)
		}
		worker := render(t, "role: worker", "config: "+file)
		if len(worker) != 4 {
			t.Errorf("%s: a worker gets %d objects, want a ServiceAccount, its token, a role and its binding", file, len(worker))
		}
		if diff := cmp.Diff(want, find[rbacv1.ClusterRole](t, worker, "ClusterRole", config.Name+"-worker").Rules); diff != "" {
			t.Errorf("%s (-Go +Helm): %s", file, diff)
		}
	}
}

func TestOnlyEnabledKindsHaveRulesAndWebhooks(t *testing.T) {
	r := render(t, "config: {integrations: {frameworks: [kubeflow.org/mpijob]}}")
	var granted, hooked []string
	for _, rule := range find[rbacv1.ClusterRole](t, r, "ClusterRole", config.Name).Rules {
		granted = append(granted, rule.Resources...)
	}
	for _, hook := range find[admissionv1.MutatingWebhookConfiguration](t, r, "MutatingWebhookConfiguration", config.Name).Webhooks {
		for _, rule := range hook.Rules {
			hooked = append(hooked, rule.Resources...)
		}
	}
	if !slices.Equal(hooked, []string{"mpijobs"}) || !slices.Contains(granted, "mpijobs/status") {
		t.Errorf("webhooks on %v, rules for %v", hooked, granted)
	}
	for _, resource := range []string{"jobs", "pods", "rayjobs", "deployments", "secrets", "*"} {
		if slices.Contains(granted, resource) {
			t.Errorf("the ClusterRole has a rule for %s", resource)
		}
	}
	for _, o := range r {
		if strings.HasSuffix(o.GetName(), "-pod-gate") || strings.HasSuffix(o.GetName(), "-adoption") || o.GetKind() == "ValidatingWebhookConfiguration" {
			t.Errorf("the release has %s %s", o.GetKind(), o.GetName())
		}
	}
}

func TestThePodFollowsTheConfiguration(t *testing.T) {
	pasted, err := os.ReadFile("../testdata/pasted.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, values := range []string{
		"{}",
		"config:\n  " + strings.ReplaceAll(string(pasted), "\n", "\n  "),
		`{certManager: {enable: true}, config: {webhook: {port: 1}, metrics: {bindAddress: "[::]:2"}, health: {healthProbeBindAddress: ":3"}}}`,
	} {
		r := render(t, values)
		cfg, err := config.Parse([]byte(find[corev1.ConfigMap](t, r, "ConfigMap", config.Name).Data["config.yaml"]))
		if err != nil {
			t.Fatal(err)
		}
		container := find[appsv1.Deployment](t, r, "Deployment", config.Name).Spec.Template.Spec.Containers[0]
		for i, address := range []string{fmt.Sprint(":", cfg.Webhook.Port), cfg.Metrics.BindAddress, cfg.Health.HealthProbeBindAddress} {
			if port := container.Ports[i]; !strings.HasSuffix(address, fmt.Sprint(":", port.ContainerPort)) {
				t.Errorf("the service listens on %s, but the Pod has %+v", address, port)
			}
		}
		if mount := container.VolumeMounts[1].MountPath; mount != cfg.Webhook.CertDir {
			t.Errorf("the certificate is mounted at %s, but read from %s", mount, cfg.Webhook.CertDir)
		}
		issued := slices.ContainsFunc(r, func(o *unstructured.Unstructured) bool { return o.GetKind() == "Certificate" })
		if issued == cfg.InternalCertManagement.Enable {
			t.Errorf("%s: cert-manager and the service must not both issue the certificate, nor neither", values)
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"config: {integrations: {frameworks: [batch/jobs]}}": `unknown framework "batch/jobs"; the known ones are batch/job,`,
		"config: {multiKueue: {orign: a}}":                   "orign",
		"config: {multiKueue: {gcInterval: 1d}}":             "gcInterval",
		"role: manager":                                      "role",
	} {
		if _, err := sandbox.RenderChart(t.Context(), values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", values, err, want)
		}
	}
}
