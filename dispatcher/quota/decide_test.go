package quota

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
)

func queueOf(name string, flavors ...string) *kueue.ClusterQueue {
	group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{corev1.ResourceCPU}}
	for _, cpu := range flavors {
		group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Resources: []kueue.ResourceQuota{{Name: corev1.ResourceCPU, NominalQuota: resource.MustParse(cpu)}}})
	}
	return &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{group}}}
}

func has(cpu string) sighting {
	return sighting{quota: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
}

// Each step knows only what the step before stored on the queue, as after a restart.
func TestQuotaOverTime(t *testing.T) {
	type fleet = map[string]sighting
	type step struct {
		minute  int
		workers fleet
		want    string
	}
	away, tried := sighting{away: true}, sighting{}
	for name, steps := range map[string][]step{
		"a long outage": {
			{0, fleet{"a": has("3"), "b": has("4")}, "7"}, {1, fleet{"a": away, "b": has("4")}, "7"}, {15, fleet{"a": away, "b": has("2")}, "5"},
			{17, fleet{"a": away, "b": has("2")}, "2"}, {18, fleet{"a": tried, "b": tried}, "2"}, {19, fleet{"a": has("3"), "b": has("2")}, "5"},
		},
		"two outages have a clock each": {
			{0, fleet{"a": has("3")}, "3"}, {1, fleet{"a": away}, "3"}, {10, fleet{"a": has("3")}, "3"}, {11, fleet{"a": away}, "3"}, {25, fleet{"a": away}, "3"},
		},
		"a worker is tried before it is given up": {{0, fleet{"a": has("3")}, "3"}, {1, fleet{"a": away}, "3"}, {60, fleet{"a": tried}, "3"}, {60, fleet{"a": away}, "0"}},
		"a removed worker goes at once":           {{0, fleet{"a": has("3"), "b": has("4")}, "7"}, {0, fleet{"b": has("4")}, "4"}},
		"a new worker that is away holds nothing": {{0, fleet{"a": has("3")}, "3"}, {1, fleet{"a": has("2"), "b": away}, "2"}},
		"begun during an outage": {
			{0, fleet{"a": away, "b": has("4")}, "100"}, {1, fleet{"a": away, "b": has("101")}, "101"}, {16, fleet{"a": away, "b": has("4")}, "4"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cq := queueOf("q", "100")
			cq.Annotations = map[string]string{api.QuotaSharesAnnotation: "spoilt"}
			for _, s := range steps {
				now := time.Unix(0, 0).Add(time.Duration(s.minute) * time.Minute)
				want := decide(cq, s.workers, now, 15*time.Minute)
				if got := want.nominal.Cpu(); got.String() != s.want {
					t.Fatalf("minute %d: got %s, want %s", s.minute, got, s.want)
				}
				operations, err := changes(cq, want)
				if err != nil {
					t.Fatal(err)
				}
				for _, o := range operations {
					if annotations, ok := o.Value.(map[string]string); ok {
						cq.Annotations = annotations
					} else {
						cq.Spec = queueOf("q", o.Value.(string)).Spec
					}
				}
				if again, _ := changes(cq, decide(cq, s.workers, now.Add(time.Second), 15*time.Minute)); len(again) > 0 {
					t.Fatalf("minute %d: it writes again: %v", s.minute, again)
				}
			}
		})
	}
}

func TestAWorkersShare(t *testing.T) {
	route := func(name, to string) *kueue.LocalQueue {
		return &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(to)}}
	}
	o := newOffer(&clusters.Queues{
		LocalQueues:   []*kueue.LocalQueue{route("a", "shared"), route("b", "shared"), route("c", "own"), route("d", "absent"), route("local", "other")},
		ClusterQueues: []*kueue.ClusterQueue{queueOf("shared", "1", "2"), queueOf("own", "500m"), queueOf("other", "100")},
	})
	var keys []types.NamespacedName
	for _, name := range []string{"a", "b", "c", "d", "only-on-the-management-cluster"} {
		keys = append(keys, types.NamespacedName{Namespace: "team", Name: name})
	}
	if got := o.behind(keys); got.Cpu().String() != "3500m" {
		t.Errorf("got %s, want every flavor of each queue that is reached, once", got.Cpu())
	}
}
