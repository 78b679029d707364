package harness

import (
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The LocalQueues of a tenant.
const (
	// Queue is dispatched from the management cluster, and is local on each worker.
	Queue = "main"
	// LocalQueue runs jobs on the management cluster. See WithLocalQueue.
	LocalQueue = "local"
)

// WorkloadPriorityClasses on every cluster. A job without one lies between Low and High.
const (
	Low    = "low"
	High   = "high"
	Urgent = "urgent"
)

// Plenty is the quota of a resource that a spec does not name.
const Plenty = "cpu=10000,memory=100Ti,nvidia.com/gpu=10000"

// Tenant is a namespace with a multi-cluster queue, in which higher priority preempts lower.
type Tenant struct {
	// Namespace exists on every cluster of the tenant.
	Namespace string
	// Name is that of its ClusterQueues, ResourceFlavors, AdmissionCheck and MultiKueueConfig.
	Name string
	// Workers are in the order of the MultiKueueConfig.
	Workers []*sandbox.Cluster

	quota      map[*sandbox.Cluster]string
	localQuota *string
	tune       []func(*sandbox.Cluster, *kueue.ClusterQueue)
}

// TenantOption shapes a tenant.
type TenantOption func(*Tenant)

// On gives the tenant a queue on a worker, with a quota such as "cpu=4,nvidia.com/gpu=8" or
// Plenty. On the management cluster it sets the quota there, which is Plenty by default.
func On(cluster *sandbox.Cluster, quota string) TenantOption {
	return func(t *Tenant) {
		if t.quota[cluster] = quota; cluster != Management {
			t.Workers = append(t.Workers, cluster)
		}
	}
}

// WithLocalQueue adds LocalQueue, with the given quota.
func WithLocalQueue(quota string) TenantOption { return func(t *Tenant) { t.localQuota = &quota } }

// WithClusterQueues changes each of the tenant's ClusterQueues before it is created.
func WithClusterQueues(change func(*sandbox.Cluster, *kueue.ClusterQueue)) TenantOption {
	return func(t *Tenant) { t.tune = append(t.tune, change) }
}

// NewTenant makes a tenant for the running spec, and waits until its queues and workers are
// active. Without On, it has Plenty on Worker1 and Worker2.
func NewTenant(options ...TenantOption) *Tenant {
	GinkgoHelper()
	t := CreateTenant(options...)
	ExpectActive(t.Workers...)
	for _, cluster := range t.Clusters() {
		Eventually(func() (*metav1.Condition, error) {
			queue, err := Live(cluster, t.ClusterQueue())()
			return meta.FindStatusCondition(queue.Status.Conditions, kueue.ClusterQueueActive), err
		}).Should(HaveValue(HaveField("Status", metav1.ConditionTrue)), "the ClusterQueue on %s should be active", cluster)
	}
	return t
}

// CreateTenant is NewTenant without the wait, for a spec in which nothing may become active.
func CreateTenant(options ...TenantOption) *Tenant {
	GinkgoHelper()
	// Kueue's messages name queues, so a queue named after its namespace would look like a leak.
	id := rand.String(5)
	t := &Tenant{Namespace: "tenant-" + id, Name: "queue-" + id, quota: map[*sandbox.Cluster]string{}}
	for _, option := range options {
		option(t)
	}
	if len(t.Workers) == 0 {
		t.Workers = []*sandbox.Cluster{Worker1, Worker2}
	}
	spec.tenants = append(spec.tenants, t)

	Expect(Management.CreateCheck(Ctx, t.Name, t.Workers...)).To(Succeed())
	for _, cluster := range t.Clusters() {
		Expect(cluster.CreateNamespace(Ctx, t.Namespace)).To(Succeed())
		Create(cluster, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: t.Name}})
		queue := t.clusterQueue(t.Name, t.quota[cluster])
		if cluster == Management {
			queue.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{
				AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: kueue.AdmissionCheckReference(t.Name)}},
			}
		}
		t.createQueue(cluster, Queue, queue)
	}
	if t.localQuota != nil {
		t.createQueue(Management, LocalQueue, t.clusterQueue(t.Name+"-"+LocalQueue, *t.localQuota))
	}
	return t
}

// Clusters lists the management cluster and the tenant's workers.
func (t *Tenant) Clusters() []*sandbox.Cluster {
	return append([]*sandbox.Cluster{Management}, t.Workers...)
}

// ClusterQueue names the tenant's ClusterQueue on any cluster, for Get, Live and Edit.
func (t *Tenant) ClusterQueue() *kueue.ClusterQueue {
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: t.Name}}
}

// Flavor names the tenant's ResourceFlavor on any cluster.
func (t *Tenant) Flavor() *kueue.ResourceFlavor {
	return &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: t.Name}}
}

// Check names the tenant's AdmissionCheck.
func (t *Tenant) Check() *kueue.AdmissionCheck {
	return &kueue.AdmissionCheck{ObjectMeta: metav1.ObjectMeta{Name: t.Name}}
}

// Config names the tenant's MultiKueueConfig.
func (t *Tenant) Config() *kueue.MultiKueueConfig {
	return &kueue.MultiKueueConfig{ObjectMeta: metav1.ObjectMeta{Name: t.Name}}
}

// SetQuota changes the tenant's quota on a cluster.
func (t *Tenant) SetQuota(cluster *sandbox.Cluster, quota string) {
	GinkgoHelper()
	Edit(cluster, t.ClusterQueue(), func(queue *kueue.ClusterQueue) {
		queue.Spec.ResourceGroups = t.clusterQueue(t.Name, quota).Spec.ResourceGroups
	})
}

func (t *Tenant) clusterQueue(name, quota string) *kueue.ClusterQueue {
	amounts := resources(Plenty + "," + quota)
	group := kueue.ResourceGroup{CoveredResources: slices.Sorted(maps.Keys(amounts)), Flavors: []kueue.FlavorQuotas{{Name: kueue.ResourceFlavorReference(t.Name)}}}
	for _, name := range group.CoveredResources {
		group.Flavors[0].Resources = append(group.Flavors[0].Resources, kueue.ResourceQuota{Name: name, NominalQuota: amounts[name]})
	}
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{},
		ResourceGroups:    []kueue.ResourceGroup{group},
		Preemption:        &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority},
	}}
}

func (t *Tenant) createQueue(cluster *sandbox.Cluster, localName string, queue *kueue.ClusterQueue) {
	GinkgoHelper()
	for _, change := range t.tune {
		change(cluster, queue)
	}
	Create(cluster, queue)
	Create(cluster, &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: localName},
		Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(queue.Name)},
	})
}

// resources reads a list such as "cpu=1,memory=2Gi". The last amount of a resource counts.
func resources(list string) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for entry := range strings.SplitSeq(strings.Trim(list, ","), ",") {
		name, amount, _ := strings.Cut(entry, "=")
		amounts[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return amounts
}
