package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// CRD is a CustomResourceDefinition.
type CRD = apiextensionsv1.CustomResourceDefinition

// crdFiles is a file pattern inside a pinned module.
type crdFiles struct{ module, pattern string }

const (
	kueueModule    = "sigs.k8s.io/kueue"
	kwokModule     = "sigs.k8s.io/kwok"
	jobSetModule   = "sigs.k8s.io/jobset"
	lwsModule      = "sigs.k8s.io/lws"
	rayModule      = "github.com/ray-project/kuberay/ray-operator"
	trainingModule = "github.com/kubeflow/training-operator"
)

var jobSetCRDs = crdFiles{jobSetModule, "config/components/crd/bases/*.yaml"}

// frameworkCRDs has, for each of Kueue's integrations, the CRDs that Kueue needs to run it.
var frameworkCRDs = map[string][]crdFiles{
	"batch/job": nil, "pod": nil, "deployment": nil, "statefulset": nil,

	"kubeflow.org/mpijob":     {{"github.com/kubeflow/mpi-operator", "manifests/base/kubeflow.org_mpijobs.yaml"}},
	"ray.io/rayjob":           {{rayModule, "config/crd/bases/ray.io_rayjobs.yaml"}},
	"ray.io/raycluster":       {{rayModule, "config/crd/bases/ray.io_rayclusters.yaml"}},
	"ray.io/rayservice":       {{rayModule, "config/crd/bases/ray.io_rayservices.yaml"}},
	"kubeflow.org/jaxjob":     {{trainingModule, "manifests/base/crds/kubeflow.org_jaxjobs.yaml"}},
	"kubeflow.org/paddlejob":  {{trainingModule, "manifests/base/crds/kubeflow.org_paddlejobs.yaml"}},
	"kubeflow.org/pytorchjob": {{trainingModule, "manifests/base/crds/kubeflow.org_pytorchjobs.yaml"}},
	"kubeflow.org/tfjob":      {{trainingModule, "manifests/base/crds/kubeflow.org_tfjobs.yaml"}},
	"kubeflow.org/xgboostjob": {{trainingModule, "manifests/base/crds/kubeflow.org_xgboostjobs.yaml"}},
	"jobset.x-k8s.io/jobset":  {jobSetCRDs},

	"trainer.kubeflow.org/trainjob":            {{"github.com/kubeflow/trainer/v2", "manifests/base/crds/trainer.*.yaml"}, jobSetCRDs},
	"workload.codeflare.dev/appwrapper":        {{"github.com/project-codeflare/appwrapper", "config/crd/bases/*.yaml"}},
	"leaderworkerset.x-k8s.io/leaderworkerset": {{lwsModule, "config/crd/bases/*.yaml"}},
}

// CRDs returns the real CRDs of Kueue's frameworks, such as ray.io/rayjob, for the caller to keep.
func CRDs(ctx context.Context, frameworks ...string) ([]*CRD, error) {
	var all []*CRD
	for _, framework := range frameworks {
		sources, ok := frameworkCRDs[framework]
		if !ok {
			return nil, fmt.Errorf("the sandbox has no CRDs for the framework %q", framework)
		}
		for _, source := range sources {
			crds, err := source.load(ctx)
			if err != nil {
				return nil, err
			}
			all = append(all, crds...)
		}
	}
	return all, nil
}

// parsedCRDs holds, by crdFiles, the function that reads them once.
var parsedCRDs sync.Map

func (s crdFiles) load(ctx context.Context) ([]*CRD, error) {
	parse, _ := parsedCRDs.LoadOrStore(s, sync.OnceValues(func() ([]*CRD, error) { return s.parse(ctx) }))
	shared, err := parse.(func() ([]*CRD, error))()
	var crds []*CRD
	for _, crd := range shared {
		crds = append(crds, crd.DeepCopy())
	}
	return crds, err
}

func (s crdFiles) parse(ctx context.Context) ([]*CRD, error) {
	dir, err := tools.ModuleDir(ctx, s.module)
	if err != nil {
		return nil, err
	}
	paths, err := filepath.Glob(filepath.Join(dir, s.pattern))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s has no file %s", s.module, s.pattern)
	}
	var crds []*CRD
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		crd := &CRD{}
		if err := yaml.Unmarshal(content, crd); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		// Old versions and descriptions are most of what a CRD costs an API server.
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		dropDescriptions(crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
		crds = append(crds, crd)
	}
	return crds, nil
}

func dropDescriptions(schema *apiextensionsv1.JSONSchemaProps) {
	schema.Description = ""
	for name, property := range schema.Properties {
		dropDescriptions(&property)
		schema.Properties[name] = property
	}
	if schema.Items != nil && schema.Items.Schema != nil {
		dropDescriptions(schema.Items.Schema)
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil {
		dropDescriptions(schema.AdditionalProperties.Schema)
	}
}

// InstallCRDs installs those CRDs of the frameworks that the cluster lacks. It tells neither Kueue
// nor the garbage collector, which take minutes to notice; Serve does.
func (c *Cluster) InstallCRDs(ctx context.Context, frameworks ...string) error {
	crds, err := CRDs(ctx, frameworks...)
	if err != nil {
		return err
	}
	return c.CreateCRDs(ctx, crds...)
}

// CreateCRDs creates those of the CRDs that the cluster lacks, and waits until all are served.
func (c *Cluster) CreateCRDs(ctx context.Context, crds ...*CRD) error {
	discoverer, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return each(crds, func(crd *CRD) error {
		served := func(context.Context) (bool, error) {
			list, err := discoverer.ServerResourcesForGroupVersion(crd.Spec.Group + "/" + crd.Spec.Versions[0].Name)
			return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }), nil
		}
		if ok, _ := served(ctx); ok {
			return nil
		}
		if err := client.IgnoreAlreadyExists(c.Create(ctx, crd.DeepCopy())); err != nil {
			return fmt.Errorf("creating the CRD %s on %s: %w", crd.Name, c.Name, err)
		}
		return poll(ctx, "the CRD "+crd.Name, served)
	})
}
