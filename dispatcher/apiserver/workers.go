package apiserver

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// glanceTimeout is how long a worker that has just fallen silent may hold up a listing.
const glanceTimeout = 3 * time.Second

func (s *server) listWorkers(r *http.Request) (*v1alpha1.WorkerList, error) {
	var clusters kueue.MultiKueueClusterList
	if err := s.cached.List(r.Context(), &clusters); err != nil {
		return nil, err
	}
	slices.SortFunc(clusters.Items, func(a, b kueue.MultiKueueCluster) int { return strings.Compare(a.Name, b.Name) })
	return s.describeWorkers(r.Context(), clusters.Items...)
}

func (s *server) getWorker(r *http.Request) (*v1alpha1.Worker, error) {
	cluster, err := s.cluster(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	list, err := s.describeWorkers(r.Context(), *cluster)
	if err != nil {
		return nil, err
	}
	return &list.Items[0], nil
}

func (s *server) describeWorkers(ctx context.Context, clusters ...kueue.MultiKueueCluster) (*v1alpha1.WorkerList, error) {
	if err := s.jobs.ready(); err != nil {
		return nil, err
	}
	list := &v1alpha1.WorkerList{TypeMeta: typeMeta("WorkerList"), Items: make([]v1alpha1.Worker, len(clusters)), Jobs: map[v1alpha1.State]int{}}
	running := map[string]int{}
	for _, j := range s.jobs.list("") {
		d := j.summary()
		list.Jobs[d.State]++
		if d.State != v1alpha1.Succeeded && d.State != v1alpha1.Failed {
			running[d.Cluster]++
		}
	}
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	var reading sync.WaitGroup
	for i := range clusters {
		c, worker := &clusters[i], &list.Items[i]
		*worker = v1alpha1.Worker{
			TypeMeta:   typeMeta("Worker"),
			ObjectMeta: metav1.ObjectMeta{Name: c.Name, Labels: c.Labels, CreationTimestamp: c.CreationTimestamp},
			Conditions: c.Status.Conditions, Cordoned: api.Cordoned(c), Draining: api.Draining(c), Running: running[c.Name],
		}
		reading.Go(func() {
			if err := s.glance(ctx, c, worker); err != nil {
				worker.Error = err.Error()
			}
		})
	}
	reading.Wait()
	return list, nil
}

// glance fills in what only the worker knows.
func (s *server) glance(ctx context.Context, cluster *kueue.MultiKueueCluster, worker *v1alpha1.Worker) error {
	w, err := s.connect(ctx, cluster)
	if err != nil {
		return err
	}
	var (
		queues  kueue.ClusterQueueList
		cohorts kueue.CohortList
		missing []*adapters.Kind
		reads   errgroup.Group
	)
	reads.Go(func() error { return w.get(ctx, &queues, kueue.SchemeGroupVersion, "clusterqueues") })
	reads.Go(func() error { return w.get(ctx, &cohorts, kueue.SchemeGroupVersion, "cohorts") })
	reads.Go(func() (err error) {
		missing, err = w.missing(ctx, s.kinds.Kinds())
		return err
	})
	reads.Go(func() error {
		// The worker's role may list namespaces, and not get them.
		system, err := w.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + metav1.NamespaceSystem})
		if err == nil && len(system.Items) > 0 {
			worker.ClusterID = string(system.Items[0].UID)
		}
		return err
	})
	if err := reads.Wait(); err != nil {
		return w.failed(ctx, err)
	}
	for _, kind := range s.kinds.Kinds() {
		if !slices.Contains(missing, kind) {
			worker.Kinds = append(worker.Kinds, kind.GVK.Kind)
		}
	}
	for i := range queues.Items {
		worker.Waiting += queues.Items[i].Status.PendingWorkloads
	}
	worker.Quota = sumQuota(queues.Items, cohorts.Items)
	return nil
}

func sumQuota(queues []kueue.ClusterQueue, cohorts []kueue.Cohort) []v1alpha1.Quota {
	sums := map[corev1.ResourceName]*v1alpha1.Quota{}
	of := func(name corev1.ResourceName) *v1alpha1.Quota {
		if sums[name] == nil {
			sums[name] = &v1alpha1.Quota{Resource: name}
		}
		return sums[name]
	}
	var groups []kueue.ResourceGroup
	for i := range cohorts {
		groups = append(groups, cohorts[i].Spec.ResourceGroups...)
	}
	for i := range queues {
		groups = append(groups, queues[i].Spec.ResourceGroups...)
		for _, flavor := range queues[i].Status.FlavorsReservation {
			for _, usage := range flavor.Resources {
				of(usage.Name).Used.Add(usage.Total)
			}
		}
	}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				of(quota.Name).Total.Add(quota.NominalQuota)
			}
		}
	}
	var quota []v1alpha1.Quota
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		quota = append(quota, *sums[name])
	}
	return quota
}
