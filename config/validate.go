package config

import (
	"net"
	"strconv"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *Configuration) validate() field.ErrorList {
	var errs field.ErrorList
	if c.Kind != "" && c.Kind != "Configuration" {
		errs = append(errs, field.NotSupported(field.NewPath("kind"), c.Kind, []string{"Configuration"}))
	}
	errs = append(errs, invalid(field.NewPath("namespace"), c.Namespace, validation.IsDNS1123Label)...)
	for _, d := range c.durations() {
		if d.value.Duration < 0 {
			errs = append(errs, field.Invalid(field.NewPath(d.section, d.key), d.value.Duration.String(), "must not be negative"))
		}
	}
	errs = append(errs, c.MultiKueue.validate(field.NewPath("multiKueue"))...)
	errs = append(errs, c.ClusterAPI.validate(field.NewPath("clusterAPI"))...)
	errs = append(errs, c.LeaderElection.validate(field.NewPath("leaderElection"))...)
	errs = append(errs, invalid(field.NewPath("webhook", "port"), c.Webhook.Port, validation.IsValidPortNum)...)
	errs = append(errs, invalid(field.NewPath("metrics", "bindAddress"), c.Metrics.BindAddress, isBindAddress)...)
	return append(errs, invalid(field.NewPath("health", "healthProbeBindAddress"), c.Health.HealthProbeBindAddress, isBindAddress)...)
}

func (m *MultiKueue) validate(path *field.Path) field.ErrorList {
	errs := invalid(path.Child("origin"), m.Origin, validation.IsValidLabelValue)
	if step := m.IncrementalDispatcherConfig.StepSize; step < 1 {
		errs = append(errs, field.Invalid(path.Child("incrementalDispatcherConfig", "stepSize"), step, "must be at least 1"))
	}
	if m.DrainJobsPerSecond <= 0 {
		errs = append(errs, field.Invalid(path.Child("drainJobsPerSecond"), m.DrainJobsPerSecond, "must be above 0"))
	}
	seen := sets.New[string]()
	for i, f := range m.ExternalFrameworks {
		path := path.Child("externalFrameworks").Index(i)
		gvk := f.GroupVersionKind()
		switch {
		case len(validation.IsDNS1035Label(strings.ToLower(gvk.Kind)))+len(validation.IsDNS1035Label(gvk.Version))+len(validation.IsDNS1123Subdomain(gvk.Group)) > 0:
			errs = append(errs, field.Invalid(path.Child("name"), f.Name, "must be Kind.version.group, as in PipelineRun.v1.tekton.dev"))
		case seen.Has(gvk.GroupKind().String()):
			errs = append(errs, field.Duplicate(path.Child("name"), f.Name))
		}
		seen.Insert(gvk.GroupKind().String())
		if f.Resource != "" {
			errs = append(errs, invalid(path.Child("resource"), f.Resource, validation.IsDNS1035Label)...)
		}
	}
	return errs
}

func (c *ClusterAPI) validate(path *field.Path) field.ErrorList {
	errs := metavalidation.ValidateLabelSelector(c.Selector, metavalidation.LabelSelectorValidationOptions{}, path.Child("selector"))
	if c.Enable && len(c.Namespaces) == 0 {
		errs = append(errs, field.Required(path.Child("namespaces"), "list the namespaces whose Clusters, and admin kubeconfigs, may be read"))
	}
	for i, namespace := range c.Namespaces {
		errs = append(errs, invalid(path.Child("namespaces").Index(i), namespace, validation.IsDNS1123Label)...)
	}
	return errs
}

func (l *LeaderElection) validate(path *field.Path) field.ErrorList {
	if l.LeaseDuration.Duration <= l.RenewDeadline.Duration {
		return field.ErrorList{field.Invalid(path.Child("leaseDuration"), l.LeaseDuration.Duration.String(),
			"must be longer than renewDeadline, which is "+l.RenewDeadline.Duration.String())}
	}
	return nil
}

func isBindAddress(address string) []string {
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && address != "0" {
		return []string{`must be host:port, :port, or "0" to turn the listener off`}
	}
	return nil
}

func invalid[T any](path *field.Path, value T, check func(T) []string) field.ErrorList {
	if faults := check(value); len(faults) > 0 {
		return field.ErrorList{field.Invalid(path, value, strings.Join(faults, "; "))}
	}
	return nil
}
