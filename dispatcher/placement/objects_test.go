package placement

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

const (
	gpu    = corev1.ResourceName("nvidia.com/gpu")
	origin = "test"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func units(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func gpuQuota(flavor string, n int) kueue.FlavorQuotas {
	return kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor), Resources: []kueue.ResourceQuota{{Name: gpu, NominalQuota: units(n)}}}
}

func gpuGroup(flavors ...kueue.FlavorQuotas) []kueue.ResourceGroup {
	return []kueue.ResourceGroup{{CoveredResources: []corev1.ResourceName{gpu}, Flavors: flavors}}
}

type queueOption func(*kueue.ClusterQueueSpec)

func clusterQueue(name string, gpus int, options ...queueOption) *kueue.ClusterQueue {
	cq := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{
		NamespaceSelector: &metav1.LabelSelector{}, ResourceGroups: gpuGroup(gpuQuota("default", gpus)), Preemption: &kueue.ClusterQueuePreemption{},
	}}
	for _, option := range options {
		option(&cq.Spec)
	}
	return cq
}

func preempts(s *kueue.ClusterQueueSpec) {
	s.Preemption.WithinClusterQueue = kueue.PreemptionPolicyLowerPriority
}

func strictFIFO(s *kueue.ClusterQueueSpec) { s.QueueingStrategy = kueue.StrictFIFO }

func reclaims(policy kueue.PreemptionPolicy) queueOption {
	return func(s *kueue.ClusterQueueSpec) { s.Preemption.ReclaimWithinCohort = policy }
}

func inCohort(name kueue.CohortReference) queueOption {
	return func(s *kueue.ClusterQueueSpec) { s.CohortName = name }
}

func lends(n int) queueOption {
	return func(s *kueue.ClusterQueueSpec) {
		s.ResourceGroups[0].Flavors[0].Resources[0].LendingLimit = new(units(n))
	}
}

func borrowsUpTo(n int) queueOption {
	return func(s *kueue.ClusterQueueSpec) {
		s.ResourceGroups[0].Flavors[0].Resources[0].BorrowingLimit = new(units(n))
	}
}

// workerWith gives each ClusterQueue a LocalQueue of the same name in the namespace team-a.
func workerWith(name string, queues ...*kueue.ClusterQueue) Worker {
	w := Worker{
		Name: name, Reachable: true, Namespaces: map[string]map[string]string{"team-a": {}},
		Queues: &Queues{ClusterQueues: queues, Flavors: []*kueue.ResourceFlavor{{ObjectMeta: metav1.ObjectMeta{Name: "default"}}}},
	}
	for _, cq := range queues {
		w.Queues.LocalQueues = append(w.Queues.LocalQueues, &kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: cq.Name},
			Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(cq.Name)},
		})
	}
	return w
}

func gpuWorker(name string, gpus int, options ...queueOption) Worker {
	return workerWith(name, clusterQueue("ml", gpus, options...))
}

// workload has a Pod for each GPU, which it sets as a limit only.
func workload(name string, gpus int, priority int32) *kueue.Workload {
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: name, UID: types.UID(name)},
		Spec: kueue.WorkloadSpec{QueueName: "ml", Priority: &priority, PodSets: []kueue.PodSet{{
			Name: "main", Count: int32(gpus),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{gpu: units(1)}},
			}}}},
		}}},
	}
}

func request(name string, gpus int, priority int32) Request {
	return Request{ID: name, Pool: "pool", Framework: "batch/job", Workloads: []*kueue.Workload{workload(name, gpus, priority)}}
}

func podSpec(r Request) *corev1.PodSpec { return &r.Workloads[0].Spec.PodSets[0].Template.Spec }

func sizeOf(wl *kueue.Workload) int { return int(wl.Spec.PodSets[0].Count) }

func offerFor(r Request) *kueue.Workload {
	wl := r.Workloads[0].DeepCopy()
	wl.Labels = map[string]string{kueue.MultiKueueOriginLabel: origin}
	wl.Annotations = map[string]string{api.SiblingsAnnotation: r.Siblings}
	wl.Status = kueue.WorkloadStatus{}
	return wl
}

func withQuota(wl *kueue.Workload, queue kueue.ClusterQueueReference) *kueue.Workload {
	wl = wl.DeepCopy()
	wl.Status.Conditions = []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionTrue}}
	wl.Status.Admission = &kueue.Admission{ClusterQueue: queue, PodSetAssignments: []kueue.PodSetAssignment{{
		Name: "main", Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{gpu: "default"},
		ResourceUsage: corev1.ResourceList{gpu: units(sizeOf(wl))},
	}}}
	return wl
}

func running(wl *kueue.Workload, queue kueue.ClusterQueueReference) *kueue.Workload {
	wl = withQuota(wl, queue)
	wl.Status.Conditions = append(wl.Status.Conditions, metav1.Condition{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue})
	return wl
}

func pendingWith(wl *kueue.Workload, message string) *kueue.Workload {
	wl = wl.DeepCopy()
	wl.Status.Admission = nil
	wl.Status.Conditions = []metav1.Condition{{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending", Message: message}}
	return wl
}

func numbered(prefix string, i int) string { return fmt.Sprintf("%s-%d", prefix, i) }
