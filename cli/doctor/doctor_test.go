package doctor

import (
	"bytes"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/config"
)

func holding(names ...string) (conditions []metav1.Condition) {
	for _, name := range names {
		conditions = append(conditions, metav1.Condition{Type: name, Status: metav1.ConditionTrue})
	}
	return conditions
}

func fail(c *metav1.Condition, reason string) {
	c.Status, c.Reason, c.Message = metav1.ConditionFalse, reason, reason
}

func healthy() *facts {
	return &facts{
		version: "v1.36.3-eks-1", servesKueue: true, installed: &management.Installation{Namespace: "ns"}, config: config.Default(),
		kueueConfig: &kueueconfig.Configuration{
			Integrations: &kueueconfig.Integrations{Frameworks: []string{"batch/job"}},
			FeatureGates: map[string]bool{"MultiKueue": false, "DisableWaitForPodsReady": true},
		},
		webhooks: map[string]*admissionv1.MutatingWebhookConfiguration{
			"hooks": {Webhooks: []admissionv1.MutatingWebhook{{ClientConfig: admissionv1.WebhookClientConfig{CABundle: []byte("ca")}}}},
		},
		trial: &trial{queue: "team/q", managedBy: kueue.MultiKueueControllerName},
		checks: []kueue.AdmissionCheck{{
			ObjectMeta: metav1.ObjectMeta{Name: "fleet"},
			Status:     kueue.AdmissionCheckStatus{Conditions: holding("Active", api.DispatchingCondition, api.ConfigValidCondition)},
		}},
		pools:  map[string][]string{"fleet": {"w"}},
		queues: []queue{{"team", "q", []string{"w"}}, {"elsewhere", "q", []string{"other"}}},
		workers: []worker{{
			MultiKueueCluster: &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: "w"}, Status: kueue.MultiKueueClusterStatus{Conditions: holding("Active")}},
			inspection: &v1alpha1.WorkerInspection{KubernetesVersion: "v1.34.0", Queues: &v1alpha1.Queues{
				Namespaces: []string{"team"}, Local: []v1alpha1.LocalQueue{{Namespace: "team", Name: "q", ClusterQueue: "cq"}},
			}},
		}},
	}
}

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		plant func(*facts)
		want  []string
	}{
		{func(*facts) {}, nil},
		{func(f *facts) { f.servesKueue = false }, []string{"FAIL  versions: the management cluster does not serve kueue"}},
		{func(f *facts) { f.version = "v1.31.2" }, []string{"warn  versions: Kubernetes v1.31.2 drops a Job's spec.managedBy"}},
		{func(f *facts) { f.apiErr = errors.New("503") }, []string{"FAIL  dispatcher: its API fails"}},
		{func(f *facts) { f.denied = []string{"list jobs.batch"} }, []string{"FAIL  dispatcher: on the management cluster it may not list jobs.batch"}},
		{
			func(f *facts) { f.installed, f.kueueConfig.FeatureGates["MultiKueue"] = nil, true },
			[]string{"FAIL  dispatcher: it is not installed", "warn  gate: Kueue's configuration leaves"},
		},
		// Whichever way the file says, a flag may have overruled it.
		{func(f *facts) { f.kueueConfig.FeatureGates["MultiKueue"] = true }, nil},
		{func(f *facts) { fail(&f.checks[0].Status.Conditions[1], api.BuiltInControllerRunning) }, []string{"warn  gate: Kueue's built-in MultiKueue controller is running"}},
		{func(f *facts) { fail(&f.checks[0].Status.Conditions[1], api.KueueNotResponding) }, []string{"FAIL  gate: Kueue does not respond"}},
		{func(f *facts) { f.webhooks["hooks"] = nil }, []string{"FAIL  webhooks: MutatingWebhookConfiguration hooks is missing"}},
		{func(f *facts) { f.webhooks["hooks"].Webhooks[0].ClientConfig.CABundle = nil }, []string{"FAIL  webhooks: MutatingWebhookConfiguration hooks has no CA"}},
		{func(f *facts) { f.trial.managedBy = "" }, []string{"FAIL  webhooks: a Job in the LocalQueue team/q does not get spec.managedBy"}},
		{func(f *facts) { f.trial.err = errors.New("failed calling webhook") }, []string{"FAIL  webhooks: no Job can be submitted"}},
		{func(f *facts) { f.trial.err = errors.New("policy") }, []string{"warn  webhooks: a dry run of a Job"}},
		{func(f *facts) { f.missingKinds = []*adapters.Kind{adapters.Pod} }, []string{"FAIL  kinds: the management cluster does not serve v1 Pod"}},
		{func(f *facts) { f.kueueConfig.Integrations.Frameworks = []string{"ray.io/rayjob"} }, []string{"warn  kinds: Kueue has ray.io/rayjob", "FAIL  kinds: the dispatcher has batch/job"}},
		{func(f *facts) {
			f.config.Integrations.Frameworks, f.kueueConfig.Integrations.Frameworks = []string{"pod", "statefulset"}, []string{"statefulset"}
		}, nil},
		{func(f *facts) {
			f.kueueConfig.MultiKueue = &kueueconfig.MultiKueue{ExternalFrameworks: []kueueconfig.MultiKueueExternalFramework{{Name: "A.v1.example"}}}
		}, []string{"warn  kinds: Kueue has the custom kinds A.v1.example"}},
		{func(f *facts) { f.kueueConfig = nil }, []string{"warn  kinds: Kueue's configuration cannot be read", "warn  waitForPodsReady: Kueue's configuration cannot be read"}},
		{func(f *facts) { f.kueueConfig.FeatureGates = nil }, []string{"warn  waitForPodsReady: the management cluster evicts a healthy job whose status does not come back within 30m"}},
		{func(f *facts) {
			f.kueueConfig.FeatureGates, f.kueueConfig.WaitForPodsReady = nil, &kueueconfig.WaitForPodsReady{BlockAdmission: new(true)}
		}, []string{"FAIL  waitForPodsReady: blockAdmission", "warn  waitForPodsReady"}},
		{func(f *facts) { f.checks, f.pools = nil, nil }, []string{"warn  queues: no AdmissionCheck has", "warn  worker w: no AdmissionCheck uses it"}},
		{func(f *facts) { f.queues = nil }, []string{"warn  queues: no LocalQueue leads to a worker"}},
		{func(f *facts) { fail(&f.checks[0].Status.Conditions[0], "none") }, []string{"FAIL  queues: AdmissionCheck fleet is not active"}},
		{func(f *facts) { fail(&f.checks[0].Status.Conditions[2], "typo") }, []string{"FAIL  queues: AdmissionCheck fleet: typo"}},
		{func(f *facts) { f.pools["fleet"] = []string{"w", "x"} }, []string{"warn  queues: AdmissionCheck fleet lists the worker x"}},
		{func(f *facts) { fail(&f.workers[0].Status.Conditions[0], "\x1b[2J") }, []string{`FAIL  worker w: it is not active: \x1b[2J`}},
		{func(f *facts) { f.workers[0].inspection, f.workers[0].err = nil, errors.New("slow") }, []string{"FAIL  worker w: it cannot be looked into: slow"}},
		{func(f *facts) {
			f.workers[0].clusterID, f.pools["fleet"] = "id", []string{"w", "x"}
			twin := f.workers[0].DeepCopy()
			twin.Name = "x"
			f.workers = append(f.workers, worker{MultiKueueCluster: twin, clusterID: "id"})
		}, []string{"FAIL  worker x: it is the same cluster as w"}},
		{func(f *facts) { f.workers[0].Annotations = map[string]string{api.DrainAnnotation: "true"} }, []string{"warn  worker w: it is cordoned"}},
		{func(f *facts) { f.workers[0].inspection.KubernetesVersion = "v1.33.9" }, []string{"warn  worker w: it runs Kubernetes v1.33.9"}},
		{func(f *facts) { f.workers[0].inspection.MissingResources = []string{"rayjobs.ray.io/v1"} }, []string{"warn  worker w: it does not serve rayjobs.ray.io/v1"}},
		{func(f *facts) {
			f.workers[0].inspection.MissingPermissions, f.workers[0].inspection.Queues = []string{"list namespaces"}, nil
		}, []string{"FAIL  worker w: the dispatcher may not list namespaces"}},
		{func(f *facts) { f.workers[0].inspection.Queues.Namespaces = nil }, []string{"FAIL  worker w: it has no namespace team"}},
		{func(f *facts) { f.workers[0].inspection.Queues.Local = nil }, []string{"FAIL  worker w: it has no LocalQueue team/q"}},
		{func(f *facts) { f.workers[0].inspection.Queues.Local[0].Inactive = "Stopped" }, []string{"FAIL  worker w: its LocalQueue team/q admits nothing (Stopped)"}},
	} {
		g, f := NewWithT(t), healthy()
		c.plant(f)
		var err error
		f.kinds, err = adapters.NewSet(f.config)
		g.Expect(err).NotTo(HaveOccurred())
		var out bytes.Buffer
		sections := diagnose(f)
		show(display.New(&out), sections)

		for _, want := range c.want {
			g.Expect(out.String()).To(MatchRegexp(`(?m)^\Q%s\E.*\n      fix: \w`, want))
		}
		g.Expect(bytes.Count(out.Bytes(), []byte("fix: "))).To(Equal(len(c.want)), out.String())
		g.Expect(problems(sections)).To(Equal(bytes.Count(out.Bytes(), []byte("FAIL"))))
	}
}
