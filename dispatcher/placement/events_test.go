package placement

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func oneIn[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func randomWorker(r *rand.Rand, name string) Worker {
	options := []queueOption{preempts, strictFIFO, inCohort("all"), reclaims(kueue.PreemptionPolicyAny), lends(1), borrowsUpTo(2), func(s *kueue.ClusterQueueSpec) {
		s.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	}}
	options = slices.DeleteFunc(options, func(queueOption) bool { return r.IntN(2) == 0 })
	w := workerWith(name, clusterQueue("ml", r.IntN(8), options...), clusterQueue("b", 3, inCohort("all")))
	w.Reachable, w.Cordoned = r.IntN(8) > 0, r.IntN(8) == 0
	w.Queues = oneIn(r, w.Queues, w.Queues, w.Queues, w.Queues, nil, &Queues{})
	return w
}

func randomRequest(r *rand.Rand, id string) Request {
	req := request(id, r.IntN(7), r.Int32N(3))
	req.Workloads[0].Spec.QueueName = oneIn[kueue.LocalQueueName](r, "ml", "ml", "b")
	req.Workloads[0].Status.NominatedClusterNames = oneIn(r, nil, []string{"a", "stranger"})
	switch r.IntN(12) {
	case 0:
		req.Pinned = oneIn(r, "a", "stranger")
	case 1:
		req.Refusals = map[string]string{"b": "no"}
	case 2:
		req.Workloads = append(req.Workloads, workload(id+"-more", 2, 0))
	case 3:
		req.Workloads[0].Spec.PodSets[0].MinCount = new(int32(1))
	case 4, 5:
		req.Siblings = "deployment"
		req.Annotations = map[string]string{api.PodPlacementAnnotation: oneIn(r, api.PodPlacementTogether, api.PodPlacementSpread)}
	case 6:
		req.Pool = "no such pool"
	}
	return req
}

func (s *scene) randomEvent(r *rand.Rand) {
	worker, id := oneIn(r, "a", "b", "c"), numbered("job", r.IntN(15))
	j := s.jobs[id]
	switch n := r.IntN(40); {
	case n == 0:
		s.removeWorker(worker, s.now)
	case n < 4:
		s.setWorker(randomWorker(r, worker))
	case n == 4:
		s.fleet.Workers = oneIn(r, nil, []string{"c", "a", "a"}, []string{"a", "b", "c"}, []string{"a", "b", "c", "d"})
		s.policy(oneIn(r, Spread, Pack, Ordered), oneIn(r, 0, 5*time.Second))
	case n < 15:
		s.add(randomRequest(r, id))
	case n < 18:
		s.remove(id, s.now)
	case n < 21:
		other := workload(numbered("other", r.IntN(4)), 1+r.IntN(3), r.Int32N(3))
		s.show(worker, oneIn(r, other, running(other, "ml"), running(other, "b")))
	case n < 29:
		if name := oneIn(r, id, numbered("other", r.IntN(4))); s.copies[worker+"/"+name] != nil {
			s.hide(worker, name)
		}
	case j != nil:
		if len(j.nomination.Workers) > 0 && r.IntN(4) > 0 {
			worker = j.nomination.Workers[0]
		}
		offer := offerFor(j.Request)
		s.show(worker, oneIn(r, offer, pendingWith(offer, "no"), pendingWith(offer, pendingPreemption), withQuota(offer, "ml"), running(offer, "ml")))
	}
}

// Whatever happens in whatever order, in every mode, each job has an answer that names only
// workers in service, and the books balance at the end.
func TestAnyOrderOfEvents(t *testing.T) {
	modes := []string{"", "", "", kueueconfig.MultiKueueDispatcherModeAllAtOnce, kueueconfig.MultiKueueDispatcherModeIncremental, "example.com/mine"}
	for seed := range uint64(120) {
		t.Run(numbered("seed", int(seed)), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			s := newScene(t, Options{DispatcherName: oneIn(r, modes...), StepSize: 3, RejectAfter: oneIn(r, 0, 20*time.Second)},
				randomWorker(r, "a"), randomWorker(r, "b"), randomWorker(r, "c"))
			for range 150 {
				for range 1 + r.IntN(4) {
					s.randomEvent(r)
				}
				s.sleep(oneIn(r, 0, 0, time.Second, 20*time.Second))
				for id, j := range s.jobs {
					n := j.nomination
					if !n.Planned || s.explain(id) == "" || len(n.Workers) == 0 && n.Waiting == "" || s.byCapacity() && len(n.Workers) > 1 {
						t.Fatalf("%s: got %+v, explained as %q", id, n, s.explain(id))
					}
					for _, name := range n.Workers {
						if w := s.workers[name]; !w.Reachable || w.Cordoned || j.Refusals[name] != "" || !slices.Contains(s.fleet.Workers, name) {
							t.Fatalf("%s is nominated to %s, which is out of service", id, name)
						}
					}
				}
			}
			for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
				s.remove(id, s.now)
			}
			for name, w := range s.workers {
				for key := range w.records {
					s.hide(name, key.Name)
				}
			}
			s.expectEmptyBooks()
		})
	}
}
