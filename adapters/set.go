package adapters

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

var builtIn = []*Kind{
	batchJob, jobSet,
	mpiJob, pyTorchJob, tfJob, xgBoostJob, paddleJob, jaxJob, trainJob,
	rayJob, rayCluster, rayService, appWrapper,
	Pod, statefulSet, leaderWorkerSet,
}

// Frameworks lists the names that integrations.frameworks takes.
func Frameworks() []string {
	names := []string{deploymentFramework}
	for _, k := range builtIn {
		names = append(names, k.Framework)
	}
	slices.Sort(names)
	return names
}

// Set is the kinds that the configuration enables.
type Set struct {
	kinds      []*Kind
	frameworks []string
}

// NewSet builds the set from integrations.frameworks and multiKueue.externalFrameworks.
func NewSet(cfg *config.Configuration) (*Set, error) {
	s := &Set{frameworks: cfg.Integrations.Frameworks}
	for _, name := range s.frameworks {
		if !slices.Contains(Frameworks(), name) {
			return nil, fmt.Errorf("integrations.frameworks: unknown framework %q; the known ones are %s", name, strings.Join(Frameworks(), ", "))
		}
	}
	for _, k := range builtIn {
		if s.Enabled(k.Framework) || k == Pod && s.Enabled(deploymentFramework) {
			s.kinds = append(s.kinds, k)
		}
	}
	for _, external := range cfg.MultiKueue.ExternalFrameworks {
		if k := find(slices.Concat(builtIn, s.kinds), external.GroupVersionKind().GroupKind()); k != nil {
			return nil, fmt.Errorf("multiKueue.externalFrameworks: %q is already served as the framework %q", external.Name, k.Framework)
		}
		s.kinds = append(s.kinds, custom(external))
	}
	return s, nil
}

// custom declares a kind of which nothing is known but that it has spec.managedBy.
func custom(external config.ExternalFramework) *Kind {
	return &Kind{
		Framework: external.Name,
		GVK:       external.GroupVersionKind(),
		Resource:  external.GroupVersionResource().Resource,
		managedBy: "managedBy",
		// An empty status is that of a job that has not run, whatever the kind.
		idle: func(status tree, _ time.Time) { clear(status) },
	}
}

// Enabled reports whether integrations.frameworks has that name.
func (s *Set) Enabled(framework string) bool { return slices.Contains(s.frameworks, framework) }

// Kinds lists the kinds that are dispatched. A Deployment is dispatched as its Pods.
func (s *Set) Kinds() []*Kind { return s.kinds }

// Watched is Kinds, and Pod if some kind has shadows.
func (s *Set) Watched() []*Kind {
	if !slices.Contains(s.kinds, Pod) && slices.ContainsFunc(s.kinds, (*Kind).HasShadows) {
		return append(slices.Clone(s.kinds), Pod)
	}
	return s.kinds
}

// For returns the enabled kind of that group and name, or nil.
func (s *Set) For(gk schema.GroupKind) *Kind { return find(s.kinds, gk) }

func find(kinds []*Kind, gk schema.GroupKind) *Kind {
	for _, k := range kinds {
		if k.GVK.GroupKind() == gk {
			return k
		}
	}
	return nil
}

// Disabled says which setting a unit's kind is missing from. It is empty when the kind is
// served. The job may be nil.
func (s *Set) Disabled(key Key, job *api.Object) string {
	k := find(builtIn, key.Kind)
	switch {
	case key == OwnerlessKey(key.Namespace, key.Name):
		return "The Workload has no owner, so there is no job to send to a worker"
	case k == nil && s.For(key.Kind) == nil:
		return fmt.Sprintf("The kind %s is not enabled in the dispatcher; add it to multiKueue.externalFrameworks", key.Kind)
	case k == nil, k == Pod && job == nil && s.For(key.Kind) != nil:
		return ""
	}
	framework, kind := k.Framework, k.String()
	if k == Pod && job != nil && Siblings(job) != "" {
		framework, kind = deploymentFramework, "apps/v1 Deployment"
	}
	if s.Enabled(framework) {
		return ""
	}
	return fmt.Sprintf("The kind %s is not enabled in the dispatcher; add %q to integrations.frameworks", kind, framework)
}
