package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/config"
)

const (
	upgradeChart = "upgrade the chart's release, which restores it"
	turnGateOff  = "set featureGates.MultiKueue to false in Kueue's configuration, and restart Kueue"
)

// managedByDefault is the first Kubernetes in which a Job's spec.managedBy needs no feature gate.
var managedByDefault = version.MajorMinor(1, 32)

func diagnose(f *facts) []*section {
	sections := []*section{f.versions()}
	if !f.servesKueue {
		return sections
	}
	sections = append(sections, f.service(), f.gate())
	if f.installed != nil {
		sections = append(sections, f.admission())
	}
	sections = append(sections, f.jobKinds(), f.podsReady(), f.admissionChecks())
	for i := range f.workers {
		sections = append(sections, f.worker(&f.workers[i]))
	}
	return sections
}

func (f *facts) versions() *section {
	s := &section{Subject: "versions", Checked: fmt.Sprintf("Kubernetes %s, with %s", f.version, kueue.SchemeGroupVersion)}
	if !f.servesKueue {
		s.add(problem, "the management cluster does not serve "+kueue.SchemeGroupVersion.String(), "install or upgrade Kueue, or check --context")
	}
	if v, err := version.ParseGeneric(f.version); err == nil && v.LessThan(managedByDefault) {
		s.add(warning, fmt.Sprintf("Kubernetes %s drops a Job's spec.managedBy by default, and such Jobs are rejected", f.version),
			fmt.Sprintf("upgrade the management cluster to %s, or turn on its feature gate JobManagedBy", managedByDefault))
	}
	return s
}

func (f *facts) service() *section {
	s := &section{Subject: "dispatcher", Checked: "it answers, and has its permissions"}
	if f.installed == nil {
		s.add(problem, "it is not installed, so its configuration is taken to be the default one, and workers are not looked into",
			"install its chart; it dispatches nothing while Kueue's built-in controller runs")
		return s
	}
	if f.apiErr != nil {
		s.add(problem, "its API fails, so workers are not looked into: "+f.apiErr.Error(),
			fmt.Sprintf("see kubectl -n %s describe deployment/%s, and kubectl describe apiservice/%s", f.installed.Namespace, config.Name, v1alpha1.APIService))
	}
	if len(f.denied) > 0 {
		s.add(problem, "on the management cluster it may not "+api.Abridge(f.denied, namesShown), upgradeChart)
	}
	return s
}

func (f *facts) gate() *section {
	s := &section{Subject: "gate", Checked: "Kueue's built-in MultiKueue controller is off"}
	// A --feature-gates flag may overrule the file, so what the dispatcher has seen comes first.
	seen := false
	for i := range f.checks {
		c := meta.FindStatusCondition(f.checks[i].Status.Conditions, api.DispatchingCondition)
		switch {
		case c == nil || f.installed == nil:
			continue
		case c.Reason == api.BuiltInControllerRunning:
			s.add(warning, "Kueue's built-in MultiKueue controller is running, so the dispatcher stands by", "once nothing else is found here, "+turnGateOff)
		case c.Status != metav1.ConditionTrue:
			s.add(problem, "Kueue does not respond, so the dispatcher stands by", "check that Kueue is running and has a leader")
		}
		seen = true
	}
	if seen {
		return s
	}
	if f.kueueConfig == nil {
		s.add(warning, "it is unknown whether Kueue's built-in MultiKueue controller is off", "create an AdmissionCheck, on which the dispatcher reports it")
	} else if on, set := f.kueueConfig.FeatureGates["MultiKueue"]; on || !set {
		s.add(warning, "Kueue's configuration leaves its built-in MultiKueue controller on", "once the dispatcher is installed and nothing else is found here, "+turnGateOff)
	}
	return s
}

func (f *facts) admission() *section {
	s := &section{Subject: "webhooks", Checked: "they are registered"}
	for _, name := range slices.Sorted(maps.Keys(f.webhooks)) {
		subject := "MutatingWebhookConfiguration " + name
		if f.webhooks[name] == nil {
			s.add(problem, subject+" is missing, so jobs could run on the management cluster too", upgradeChart)
			continue
		}
		if slices.ContainsFunc(f.webhooks[name].Webhooks, func(hook admissionv1.MutatingWebhook) bool { return len(hook.ClientConfig.CABundle) == 0 }) {
			s.add(problem, subject+" has no CA, so it refuses every job that it matches", "see the dispatcher's log, or cert-manager's if that issues the certificate")
		}
	}
	switch t := f.trial; {
	case t == nil:
	case t.err != nil && strings.Contains(t.err.Error(), "failed calling webhook"):
		s.add(problem, fmt.Sprintf("no Job can be submitted to the LocalQueue %s: %v", t.queue, t.err), "let the API server reach that webhook's Service")
	case t.err != nil:
		s.add(warning, fmt.Sprintf("a dry run of a Job in the LocalQueue %s was refused, so they were not tried: %v", t.queue, t.err),
			"submit a Job of your own with --dry-run=server -o yaml, and look for spec.managedBy")
	case t.managedBy != kueue.MultiKueueControllerName:
		s.add(problem, fmt.Sprintf("a Job in the LocalQueue %s does not get spec.managedBy, and would be rejected", t.queue),
			"keep such queues out of kube-system and the dispatcher's namespace, or "+upgradeChart)
	default:
		s.Checked += ", and a trial Job gets spec.managedBy"
	}
	return s
}

func (f *facts) jobKinds() *section {
	ours := f.config.Integrations.Frameworks
	s := &section{Subject: "kinds", Checked: "Kueue and the dispatcher both have " + strings.Join(ours, ", ")}
	for _, kind := range f.missingKinds {
		s.add(problem, fmt.Sprintf("the management cluster does not serve %s", kind), fmt.Sprintf("install the CRD %s there, or disable %s in the dispatcher", kind.GVR().GroupResource(), kind.Framework))
	}
	if f.kueueConfig == nil {
		s.add(warning, fmt.Sprintf("Kueue's configuration cannot be read, so its kinds are not compared: %v", f.kueueConfigErr), "name its ConfigMap with --kueue-config")
		return s
	}
	theirs := ptr.Deref(f.kueueConfig.Integrations, kueueconfig.Integrations{}).Frameworks
	if only := without(theirs, ours); len(only) > 0 {
		s.add(warning, fmt.Sprintf("Kueue has %s and the dispatcher has not, so such jobs are rejected in multi-cluster queues", strings.Join(only, ", ")),
			"add those that you use to config.integrations.frameworks in the chart's values, and join each worker again")
	}
	// Kueue enables Pods by itself for the kinds that are made of them.
	if slices.ContainsFunc(f.kinds.Kinds(), (*adapters.Kind).HasShadows) || f.kinds.Enabled("deployment") {
		theirs = append(theirs, adapters.Pod.Framework)
	}
	if only := without(ours, theirs); len(only) > 0 {
		s.add(problem, fmt.Sprintf("the dispatcher has %s and Kueue has not, so such jobs are never admitted", strings.Join(only, ", ")),
			"add them to integrations.frameworks in Kueue's configuration, and restart Kueue")
	}
	var custom []string
	for _, external := range ptr.Deref(f.kueueConfig.MultiKueue, kueueconfig.MultiKueue{}).ExternalFrameworks {
		if !slices.ContainsFunc(f.config.MultiKueue.ExternalFrameworks, func(e config.ExternalFramework) bool { return e.Name == external.Name }) {
			custom = append(custom, external.Name)
		}
	}
	if len(custom) > 0 {
		s.add(warning, fmt.Sprintf("Kueue has the custom kinds %s and the dispatcher has not", strings.Join(custom, ", ")), "add them to config.multiKueue.externalFrameworks in the chart's values")
	}
	return s
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

func (f *facts) podsReady() *section {
	s := &section{Subject: "waitForPodsReady", Checked: "it is off on the management cluster"}
	const fix = "set featureGates.DisableWaitForPodsReady to true in the management cluster's Kueue; the workers' own setting looks after their Pods"
	if f.kueueConfig == nil {
		s.add(warning, "Kueue's configuration cannot be read", "name its ConfigMap with --kueue-config")
		return s
	}
	if f.kueueConfig.FeatureGates["DisableWaitForPodsReady"] {
		return s
	}
	setting := ptr.Deref(f.kueueConfig.WaitForPodsReady, kueueconfig.WaitForPodsReady{})
	if ptr.Deref(setting.BlockAdmission, false) {
		s.add(problem, "blockAdmission lets the whole fleet start one job at a time", "set waitForPodsReady.blockAdmission to false in the management cluster's Kueue")
	}
	s.add(warning, fmt.Sprintf("the management cluster evicts a healthy job whose status does not come back within %s", cmp.Or(setting.Timeout.Duration, kueueconfig.DefaultWaitForPodsReadyTimeout)), fix)
	return s
}

func (f *facts) admissionChecks() *section {
	s := &section{Subject: "queues", Checked: fmt.Sprintf("%s, with %s", display.Count(len(f.checks), "active AdmissionCheck"), display.Count(len(f.queues), "LocalQueue"))}
	if len(f.checks) == 0 {
		s.add(warning, "no AdmissionCheck has the controllerName "+kueue.MultiKueueControllerName, "create one with a MultiKueueConfig, and add it to a ClusterQueue")
	} else if len(f.queues) == 0 {
		s.add(warning, "no LocalQueue leads to a worker", "add the AdmissionCheck to a ClusterQueue's admissionChecksStrategy, and point a LocalQueue at that")
	}
	for i := range f.checks {
		check := &f.checks[i]
		subject := "AdmissionCheck " + check.Name
		valid := meta.FindStatusCondition(check.Status.Conditions, api.ConfigValidCondition)
		switch active := meta.FindStatusCondition(check.Status.Conditions, kueue.AdmissionCheckActive); {
		case valid != nil && valid.Status != metav1.ConditionTrue:
			s.add(problem, subject+": "+valid.Message, "correct its parameters or its MultiKueueConfig")
		case active == nil:
			s.add(problem, subject+" has no status, so its queues admit nothing", "start the dispatcher, and see its log")
		case active.Status != metav1.ConditionTrue:
			s.add(problem, subject+" is not active, so its queues admit nothing: "+active.Message, "mend one of its workers")
		}
		for _, name := range f.pools[check.Name] {
			if !slices.ContainsFunc(f.workers, func(w worker) bool { return w.Name == name }) {
				s.add(warning, fmt.Sprintf("%s lists the worker %s, which does not exist", subject, name), "run kubectl multikueue join for it, or take it out of the MultiKueueConfig")
			}
		}
	}
	return s
}
