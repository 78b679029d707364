package placement

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func cohort(name string, parent kueue.CohortReference, gpus int, options ...queueOption) *kueue.Cohort {
	return &kueue.Cohort{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       kueue.CohortSpec{ParentName: parent, ResourceGroups: clusterQueue(name, gpus, options...).Spec.ResourceGroups},
	}
}

func TestHowAWorkerMakesRoom(t *testing.T) {
	type use struct {
		queue    kueue.ClusterQueueReference
		gpus     int
		priority int32
	}
	queues := func(q ...*kueue.ClusterQueue) []*kueue.ClusterQueue { return q }
	shared := inCohort("all")
	borrowsWithin := func(threshold int32) queueOption {
		return func(s *kueue.ClusterQueueSpec) {
			s.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{Policy: kueue.BorrowWithinCohortPolicyLowerPriority, MaxPriorityThreshold: &threshold}
		}
	}
	const anyone, lower = kueue.PreemptionPolicyAny, kueue.PreemptionPolicyLowerPriority
	for name, c := range map[string]struct {
		queues  []*kueue.ClusterQueue
		cohorts []*kueue.Cohort
		usage   []use
		gpus    int
		want    tier
		victims int
	}{
		"own quota":                 {queues: queues(clusterQueue("ml", 4)), gpus: 4, want: byFreeQuota},
		"full":                      {queues: queues(clusterQueue("ml", 4)), usage: []use{{"ml", 1, 0}}, gpus: 4, want: noRoom},
		"borrows":                   {queues: queues(clusterQueue("ml", 4, shared), clusterQueue("b", 4, shared)), gpus: 8, want: byBorrowing},
		"up to the borrowing limit": {queues: queues(clusterQueue("ml", 4, shared, borrowsUpTo(2)), clusterQueue("b", 4, shared)), gpus: 6, want: byBorrowing},
		"past the borrowing limit":  {queues: queues(clusterQueue("ml", 4, shared, borrowsUpTo(2)), clusterQueue("b", 4, shared)), usage: []use{{"ml", 1, 0}}, gpus: 6, want: noRoom},
		"past the lending limit":    {queues: queues(clusterQueue("ml", 4, shared), clusterQueue("b", 4, shared, lends(1))), gpus: 6, want: noRoom},
		"a lender uses what it keeps first": {
			queues: queues(clusterQueue("ml", 4, shared), clusterQueue("b", 4, shared, lends(1))), usage: []use{{"b", 3, 0}}, gpus: 5, want: byBorrowing,
		},
		"own quota is lent out": {queues: queues(clusterQueue("ml", 4, shared), clusterQueue("b", 4, shared)), usage: []use{{"b", 6, 0}}, gpus: 4, want: noRoom},
		"from a grandparent": {
			queues: queues(clusterQueue("ml", 0, inCohort("team"))), cohorts: []*kueue.Cohort{cohort("team", "org", 1), cohort("org", "", 4)}, gpus: 5, want: byBorrowing,
		},
		"past a cohort's borrowing limit": {
			queues: queues(clusterQueue("ml", 0, inCohort("team"))), cohorts: []*kueue.Cohort{cohort("team", "org", 1, borrowsUpTo(2)), cohort("org", "", 4)}, gpus: 4, want: noRoom,
		},
		"past a cohort's lending limit": {
			queues:  queues(clusterQueue("ml", 0, inCohort("org")), clusterQueue("b", 8, inCohort("team"))),
			cohorts: []*kueue.Cohort{cohort("team", "org", 0, lends(2))}, gpus: 3, want: noRoom,
		},
		"cohorts in a cycle": {
			queues: queues(clusterQueue("ml", 4, inCohort("a"))), cohorts: []*kueue.Cohort{cohort("a", "b", 1), cohort("b", "a", 1)}, gpus: 1, want: noRoom,
		},
		"preempts lower priority": {queues: queues(clusterQueue("ml", 4, preempts)), usage: []use{{"ml", 2, 0}, {"ml", 2, 0}}, gpus: 2, want: byPreemption, victims: 1},
		"spares who is not needed": {
			queues: queues(clusterQueue("ml", 4, preempts)), usage: []use{{"ml", 1, 0}, {"ml", 3, 1}}, gpus: 3, want: byPreemption, victims: 1,
		},
		"not equal priority": {queues: queues(clusterQueue("ml", 4, preempts)), usage: []use{{"ml", 1, 0}, {"ml", 3, 5}}, gpus: 2, want: noRoom},
		"reclaims from a borrower": {
			queues: queues(clusterQueue("ml", 4, shared, reclaims(anyone)), clusterQueue("b", 4, shared)), usage: []use{{"b", 4, 9}, {"b", 4, 9}}, gpus: 4, want: byPreemption, victims: 1,
		},
		"not from a borrower of higher priority": {
			queues: queues(clusterQueue("ml", 4, shared, reclaims(lower)), clusterQueue("b", 4, shared)), usage: []use{{"b", 8, 9}}, gpus: 4, want: noRoom,
		},
		"not from a queue within its quota": {
			queues: queues(clusterQueue("ml", 4, shared, reclaims(anyone)), clusterQueue("b", 4, shared)), usage: []use{{"b", 4, 0}, {"ml", 4, 0}}, gpus: 1, want: noRoom,
		},
		"not in order to borrow": {
			queues: queues(clusterQueue("ml", 2, shared, reclaims(anyone)), clusterQueue("b", 0, shared), clusterQueue("c", 4, shared)), usage: []use{{"b", 6, 0}}, gpus: 3, want: noRoom,
		},
		"unless borrowWithinCohort allows": {
			queues: queues(clusterQueue("ml", 2, shared, reclaims(anyone), borrowsWithin(0)), clusterQueue("b", 0, shared), clusterQueue("c", 4, shared)),
			usage:  []use{{"b", 6, 0}}, gpus: 3, want: byPreemption, victims: 1,
		},
		"and not above its threshold": {
			queues: queues(clusterQueue("ml", 2, shared, reclaims(anyone), borrowsWithin(0)), clusterQueue("b", 0, shared), clusterQueue("c", 4, shared)),
			usage:  []use{{"b", 6, 1}}, gpus: 3, want: noRoom,
		},
		"reclaims its cohort's quota": {
			queues:  queues(clusterQueue("ml", 0, inCohort("team"), reclaims(anyone)), clusterQueue("b", 0, inCohort("org"))),
			cohorts: []*kueue.Cohort{cohort("team", "org", 4)}, usage: []use{{"b", 4, 9}}, gpus: 4, want: byPreemption, victims: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := workerWith("w", c.queues...)
			w.Queues.Cohorts = c.cohorts
			s := newScene(t, Options{}, w)
			for i, u := range c.usage {
				s.show("w", running(workload(numbered("other", i), u.gpus, u.priority), u.queue))
			}
			s.add(request("job", c.gpus, 5))
			s.settle()
			j, got, victims := s.jobs["job"], noRoom, 0
			if j.phase == placed {
				got = j.tier
			}
			for h := range s.workers["w"].holdings {
				if h.doomed() {
					victims++
				}
			}
			if got != c.want || victims != c.victims {
				t.Errorf("got tier %d with %d victims, want %d with %d (%s)", got, victims, c.want, c.victims, s.explain("job"))
			}
		})
	}
}

func TestWhyAWorkerIsLeftOut(t *testing.T) {
	spec := func(w *Worker) *kueue.ClusterQueueSpec { return &w.Queues.ClusterQueues[0].Spec }
	for _, c := range []struct {
		change func(*Worker, *Request)
		reason Reason
		text   string
	}{
		{func(w *Worker, _ *Request) { w.Reachable = false }, ReasonNoWorker, "not connected"},
		{func(w *Worker, _ *Request) { w.Cordoned = true }, ReasonNoWorker, "cordoned"},
		{func(_ *Worker, r *Request) { r.Refusals = map[string]string{"w": "a policy says no"} }, ReasonNoWorker, "a policy says no"},
		{func(w *Worker, _ *Request) { spec(w).StopPolicy = new(kueue.Hold) }, ReasonNoWorker, `ClusterQueue "ml" is stopped`},
		{func(w *Worker, _ *Request) { w.Queues.LocalQueues[0].Spec.StopPolicy = new(kueue.Hold) }, ReasonNoWorker, `LocalQueue "ml" is stopped`},
		{func(w *Worker, _ *Request) { w.Unserved = map[string]string{"batch/job": "no CRD"} }, ReasonUnplaceable, "no CRD"},
		{func(w *Worker, _ *Request) { clear(w.Namespaces) }, ReasonUnplaceable, `no namespace "team-a"`},
		{func(w *Worker, _ *Request) { w.Queues.LocalQueues = nil }, ReasonUnplaceable, `no LocalQueue "ml" in namespace "team-a"`},
		{func(w *Worker, _ *Request) { w.Queues.ClusterQueues = nil }, ReasonUnplaceable, `no ClusterQueue "ml"`},
		{func(w *Worker, _ *Request) { spec(w).NamespaceSelector = nil }, ReasonUnplaceable, "does not select namespace"},
		{func(w *Worker, _ *Request) { spec(w).ResourceGroups = nil }, ReasonUnplaceable, "no quota for nvidia.com/gpu"},
		{func(_ *Worker, r *Request) { *r = request("job", 9, 0) }, ReasonUnplaceable, "needs 9 nvidia.com/gpu, but its queue holds at most 8"},
		{func(_ *Worker, r *Request) { r.Workloads = append(r.Workloads, workload("more", 7, 0)) }, ReasonUnplaceable, "needs 9 nvidia.com/gpu"},
		{func(w *Worker, _ *Request) {
			group := &spec(w).ResourceGroups[0]
			group.CoveredResources = append(group.CoveredResources, corev1.ResourcePods)
			group.Flavors[0].Resources = append(group.Flavors[0].Resources, kueue.ResourceQuota{Name: corev1.ResourcePods, NominalQuota: units(1)})
		}, ReasonUnplaceable, "needs 2 pods"},
		{func(w *Worker, _ *Request) {
			w.Queues.Flavors[0].Spec.NodeTaints = []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}
		}, ReasonUnplaceable, "no flavor of nvidia.com/gpu"},
		{func(w *Worker, r *Request) {
			w.Queues.Flavors[0].Spec.NodeLabels, podSpec(*r).NodeSelector = map[string]string{"gpu": "a100"}, map[string]string{"gpu": "h100"}
		}, ReasonUnplaceable, "no flavor of nvidia.com/gpu"},
		{func(_ *Worker, r *Request) {
			r.Annotations = map[string]string{api.RequiredClustersAnnotation: "other"}
		}, ReasonUnplaceable, "required clusters"},
		{func(_ *Worker, r *Request) {
			r.Annotations = map[string]string{api.RequiredClusterSelectorAnnotation: "region=eu"}
		}, ReasonUnplaceable, "required clusters"},
		{func(_ *Worker, r *Request) {
			r.Annotations = map[string]string{api.RequiredClusterSelectorAnnotation: "a in ("}
		}, ReasonUnplaceable, "is not a label selector"},
	} {
		t.Run(c.text, func(t *testing.T) {
			w, r := gpuWorker("w", 8), request("job", 2, 0)
			c.change(&w, &r)
			s := newScene(t, Options{}, w)
			s.add(r)
			s.expect("job", c.reason)
			s.expectExplanation("job", c.text)
		})
	}
}

func TestFlavorsThatSuit(t *testing.T) {
	in := func(key string, values ...string) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}},
			}}},
		}}}
	}
	flavor := &kueue.ResourceFlavor{Spec: kueue.ResourceFlavorSpec{
		NodeLabels:  map[string]string{"gpu": "a100"},
		NodeTaints:  []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}, {Key: "spot", Effect: corev1.TaintEffectPreferNoSchedule}},
		Tolerations: []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}},
	}}
	for name, c := range map[string]struct {
		pod  corev1.PodSpec
		want bool
	}{
		"no wishes":               {want: true},
		"selects another label":   {corev1.PodSpec{NodeSelector: map[string]string{"zone": "a"}}, true},
		"affinity includes it":    {in("gpu", "a100", "h100"), true},
		"affinity excludes it":    {in("gpu", "h100"), false},
		"affinity on other label": {in("zone", "a"), true},
	} {
		if got := suits(flavor, &c.pod); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestSecondFlavorTakesTheOverflow(t *testing.T) {
	w := gpuWorker("w", 0, func(s *kueue.ClusterQueueSpec) {
		s.ResourceGroups = gpuGroup(gpuQuota("default", 4), gpuQuota("spot", 4))
	})
	w.Queues.Flavors = append(w.Queues.Flavors, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "spot"}})
	s := newScene(t, Options{}, w)
	s.add(request("a", 3, 0), request("b", 3, 0), request("c", 2, 0))
	s.expect("b", "", "w")
	s.expect("c", ReasonNoRoom, "w")
	s.expectExplanation("c", `needs 2 nvidia.com/gpu in flavor "default", 1 of 4 free`)
}

func TestPartialAdmissionTakesWhatThereIs(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("small", 4), gpuWorker("large", 8))
	for _, name := range []string{"whole", "shrunk"} {
		r := request(name, 8, 0)
		r.Workloads[0].Spec.PodSets[0].MinCount = new(int32(2))
		s.add(r)
	}
	s.add(request("next", 1, 0))
	s.expect("whole", "", "large")
	s.expect("shrunk", "", "small")
	s.expectExplanation("next", "small: needs 1 nvidia.com/gpu, 0 of 4 free")
}

func TestReclaimablePodsFreeRoom(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 4))
	s.occupy("w", "other", 4, 0)
	s.add(request("job", 3, 0))
	s.expect("job", ReasonNoRoom, "w")
	other := running(workload("other", 4, 0), "ml")
	other.Status.ReclaimablePods = []kueue.ReclaimablePod{{Name: "main", Count: 3}}
	s.show("w", other)
	s.expect("job", "", "w")
}

func TestHugeQuotasDoNotOverflow(t *testing.T) {
	huge := func(s *kueue.ClusterQueueSpec) {
		s.CohortName, s.ResourceGroups[0].Flavors[0].Resources[0].NominalQuota = "all", resource.MustParse("7Ei")
	}
	s := newScene(t, Options{}, workerWith("w", clusterQueue("ml", 0, huge), clusterQueue("b", 0, huge)))
	s.add(request("job", 1, 0))
	s.expect("job", "", "w")
}
