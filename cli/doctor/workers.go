package doctor

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

const (
	// namesShown is how many objects a finding names.
	namesShown = 8
	// maxLag is how many minor versions a worker may be behind without a word.
	maxLag = 2
)

func (f *facts) worker(w *worker) *section {
	s := &section{Subject: "worker " + w.Name, Checked: "Active, by its condition alone"}
	rejoin := fmt.Sprintf("kubectl multikueue join %s --worker-context CONTEXT", w.Name)
	if w.Annotations[api.ClusterAPIClusterAnnotation] != "" {
		rejoin = "kubectl describe on its Cluster API Cluster, and follow its Events"
	}
	switch active := meta.FindStatusCondition(w.Status.Conditions, kueue.MultiKueueClusterActive); {
	case active == nil:
		s.add(problem, "no controller has reported on it", "start the dispatcher, and see its log")
	case active.Status != metav1.ConditionTrue:
		s.add(problem, "it is not active: "+active.Message, "bring it back, or if its address or credentials have changed, run "+rejoin)
	case w.err != nil:
		s.add(problem, "it cannot be looked into: "+w.err.Error(), "see the dispatcher's log")
	}
	for _, other := range f.workers {
		if other.Name < w.Name && w.clusterID != "" && other.clusterID == w.clusterID {
			s.add(problem, fmt.Sprintf("it is the same cluster as %s, and each one's jobs are taken for strays on the other", other.Name), "kubectl multikueue leave "+w.Name)
		}
	}
	if api.Cordoned(w.MultiKueueCluster) && w.DeletionTimestamp == nil {
		s.add(warning, "it is cordoned, and takes no new jobs", "kubectl multikueue uncordon "+w.Name)
	}
	if !slices.Contains(slices.Concat(slices.Collect(maps.Values(f.pools))...), w.Name) {
		s.add(warning, "no AdmissionCheck uses it", "add it to the spec.clusters of a MultiKueueConfig")
	}
	found := w.inspection
	if found == nil {
		return s
	}

	s.Checked = fmt.Sprintf("Kubernetes %s, with every CRD, permission, namespace and queue", found.KubernetesVersion)
	theirs, theirErr := version.ParseGeneric(found.KubernetesVersion)
	if ours, err := version.ParseGeneric(f.version); err == nil && theirErr == nil && theirs.Minor()+maxLag < ours.Minor() {
		s.add(warning, fmt.Sprintf("it runs Kubernetes %s, and drops the fields of a job that came after that", found.KubernetesVersion), "upgrade it towards "+f.version)
	}
	if len(found.MissingResources) > 0 {
		s.add(warning, "it does not serve "+api.Abridge(found.MissingResources, namesShown)+", so it gets no such jobs", "install the CRD and its operator there, and restart its Kueue")
	}
	if len(found.MissingPermissions) > 0 {
		s.add(problem, "the dispatcher may not "+api.Abridge(found.MissingPermissions, namesShown)+" there", "run "+rejoin+", or upgrade the chart's worker role")
	}
	if found.Queues != nil {
		f.compareQueues(s, w.Name, found.Queues)
	}
	return s
}

func (f *facts) compareQueues(s *section, worker string, has *v1alpha1.Queues) {
	namespaces := sets.New(has.Namespaces...)
	local := map[string]v1alpha1.LocalQueue{}
	for _, lq := range has.Local {
		local[lq.Namespace+"/"+lq.Name] = lq
	}
	var noNamespace, noQueue []string
	for _, q := range f.queues {
		name := q.namespace + "/" + q.name
		switch lq, exists := local[name]; {
		case !slices.Contains(q.workers, worker):
		case !namespaces.Has(q.namespace):
			noNamespace = append(noNamespace, q.namespace)
		case !exists:
			noQueue = append(noQueue, name)
		case lq.Inactive != "":
			s.add(problem, fmt.Sprintf("its LocalQueue %s admits nothing (%s)", name, lq.Inactive), fmt.Sprintf("on %s, see kubectl describe clusterqueue %s", worker, lq.ClusterQueue))
		}
	}
	if len(noNamespace) > 0 {
		s.add(problem, "it has no namespace "+api.Abridge(slices.Compact(noNamespace), namesShown), fmt.Sprintf("on %s, run kubectl create namespace %s, and create its LocalQueues", worker, noNamespace[0]))
	}
	if len(noQueue) > 0 {
		s.add(problem, "it has no LocalQueue "+api.Abridge(noQueue, namesShown), fmt.Sprintf("on %s, create a LocalQueue of that namespace and name, for one of its ClusterQueues", worker))
	}
}
