package placement

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

const pendingPreemption = "couldn't assign flavors. Pending the preemption of 1 workload(s)"

func TestRoomThenBorrowingThenUnknownThenPreemption(t *testing.T) {
	s := newScene(t, Options{},
		gpuWorker("preempts", 4, preempts),
		Worker{Name: "unknown", Reachable: true},
		workerWith("borrows", clusterQueue("ml", 0, inCohort("all")), clusterQueue("b", 4, inCohort("all"))),
		gpuWorker("free", 4))
	s.occupy("preempts", "victim", 4, 0)
	want := slices.Concat([]string{"free", "borrows"}, slices.Repeat([]string{"unknown"}, maxUnanswered), []string{"preempts"})
	for i, worker := range want {
		s.add(request(numbered("job", i), 4, 9))
		s.expect(numbered("job", i), "", worker)
	}
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[Policy]string{Spread: "a c a c b", Pack: "b b a a a", Ordered: "a a a a b"} {
		s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 3), gpuWorker("c", 4))
		s.policy(policy, 0)
		s.occupy("b", "other", 1, 0)
		var got []string
		for i := range 5 {
			s.add(request(numbered("job", i), 1, 0))
			s.settle()
			got = append(got, s.heard[numbered("job", i)].Workers...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", policy, got, want)
		}
	}
}

func TestOrderedWaitsBeforeItOverflows(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("tiny", 1), gpuWorker("first", 4), gpuWorker("second", 4))
	s.policy(Ordered, time.Minute)
	s.occupy("first", "other", 4, 0)
	s.add(request("job", 2, 0))
	s.expect("job", ReasonNoRoom, "first")
	s.expectExplanation("job", "second: later in the order")
	s.sleep(59 * time.Second)
	s.expect("job", ReasonNoRoom, "first")
	s.sleep(time.Second)
	s.expect("job", "", "second")
}

func TestOrderedDoesNotPreemptWhileItWaitsForRoom(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("first", 4, preempts), gpuWorker("second", 4))
	s.policy(Ordered, time.Minute)
	s.occupy("first", "victim", 4, 0)
	s.add(request("urgent", 4, 9))
	s.expect("urgent", ReasonNoRoom)
	s.sleep(time.Minute)
	s.expect("urgent", "", "second")
}

func TestOrderedStartsALargeJobAtItsOwnFirstCluster(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("first", 4, preempts), gpuWorker("second", 16))
	s.policy(Ordered, time.Hour)
	s.occupy("first", "other", 4, 0)
	s.add(request("small", 4, 9), request("large", 8, 9))
	s.expect("small", ReasonNoRoom)
	s.expect("large", "", "second")
}

func TestSavedRoomSparesOneVictimOnly(t *testing.T) {
	twoFlavors := gpuWorker("a", 0, func(s *kueue.ClusterQueueSpec) {
		s.ResourceGroups = gpuGroup(gpuQuota("none", 4), gpuQuota("default", 4))
	})
	twoFlavors.Queues.Flavors = append(twoFlavors.Queues.Flavors, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "none"}})
	s := newScene(t, Options{}, twoFlavors, gpuWorker("b", 8, preempts))
	staying := running(workload("staying", 4, 0), "ml")
	staying.Status.Admission.PodSetAssignments[0].Flavors[gpu] = "none"
	s.show("a", staying)
	s.occupy("a", "ending", 4, 0)
	s.show("a", pendingWith(workload("local", 8, 0), "insufficient unused quota"))
	s.occupy("b", "victim", 8, 0)
	s.hide("a", "ending")
	s.add(request("first", 4, 9), request("second", 4, 9))
	s.expect("first", "", "a")
	s.expect("second", "", "b")
}

func TestASparedVictimCostsAsMuchAsBefore(t *testing.T) {
	a := gpuWorker("a", 4, preempts)
	s := newScene(t, Options{}, a, gpuWorker("b", 4, preempts), gpuWorker("c", 4, preempts))
	s.occupy("a", "victim", 4, 2)
	s.occupy("b", "victim", 4, 3)
	s.occupy("c", "victim", 4, 1)
	first := request("first", 4, 9)
	first.Annotations = map[string]string{api.RequiredClustersAnnotation: "a,b"}
	s.add(first)
	s.expect("first", "", "a")
	a.Cordoned = true
	s.setWorker(a)
	s.expect("first", "", "b")
	a.Cordoned = false
	s.setWorker(a)
	s.add(request("second", 4, 9))
	s.expect("second", "", "c")
}

func TestPreferenceNeverCostsAVictim(t *testing.T) {
	eu := gpuWorker("eu", 4, preempts)
	eu.Labels = map[string]string{"region": "eu"}
	s := newScene(t, Options{}, gpuWorker("us", 8), eu)
	s.occupy("eu", "victim", 2, 0)
	for i, worker := range []string{"eu", "us"} {
		r := request(numbered("job", i), 2, 9)
		r.Annotations = map[string]string{api.PreferredClusterSelectorAnnotation: "region=eu"}
		s.add(r)
		s.expect(r.ID, "", worker)
	}
}

func TestTwoUrgentJobsDoNotCountOnTheSameRoom(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4, preempts), gpuWorker("b", 4, preempts))
	s.occupy("a", "victim", 4, 0)
	s.occupy("b", "victim", 4, 1)
	s.add(request("first", 3, 9), request("second", 3, 9), request("third", 3, 9), request("crumb", 1, 9))
	s.expect("first", "", "a")
	s.expect("second", "", "b")
	if s.heard["third"].Waiting != ReasonNoRoom || s.heard["crumb"].Waiting != "" {
		t.Errorf("only the crumb fits in what is left over, but got %+v", s.heard)
	}
}

func TestAnOfferStaysWhileItsPreemptionIsPending(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4, preempts), gpuWorker("b", 4))
	s.occupy("a", "victim", 4, 0)
	s.occupy("b", "other", 4, 0)
	urgent := request("urgent", 4, 9)
	s.add(urgent)
	s.expect("urgent", "", "a")
	s.show("a", pendingWith(offerFor(urgent), pendingPreemption))
	s.hide("b", "other")
	s.sleep(maxPreemption - time.Second)
	s.expect("urgent", ReasonPreempting, "a")
	s.sleep(time.Second)
	s.expect("urgent", "", "b")
}

func TestRoomThatAppearsBeforeTheOfferSparesTheVictim(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4, preempts), gpuWorker("b", 4))
	s.occupy("a", "victim", 4, 0)
	s.occupy("b", "other", 4, 0)
	s.add(request("urgent", 4, 9))
	s.expect("urgent", "", "a")
	s.hide("b", "other")
	s.expect("urgent", "", "b")
}

func TestAParkedOfferMovesToRoom(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	s.occupy("a", "other", 3, 0)
	s.occupy("b", "other", 4, 0)
	job := request("job", 2, 0)
	s.add(job)
	s.expect("job", ReasonNoRoom, "a")
	s.show("a", pendingWith(offerFor(job), "insufficient unused quota"))
	s.sleep(time.Hour)
	s.expect("job", ReasonNoRoom, "a")
	s.expectExplanation("job", "a: needs 2 nvidia.com/gpu, 1 of 4 free; b: needs 2 nvidia.com/gpu, 0 of 4 free")
	s.hide("b", "other")
	s.expect("job", "", "b")
}

func TestBacklogGoesByPriorityThenAge(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 2))
	requests := map[string]Request{}
	for i, name := range []string{"young", "old", "urgent"} {
		r := request(name, 2, int32(i/2))
		r.Workloads[0].CreationTimestamp.Time = epoch.Add(time.Duration(i%2) * -time.Hour)
		requests[name] = r
		s.add(r)
	}
	for _, name := range []string{"urgent", "old", "young"} {
		s.expect(name, "", "w")
		s.start("w", requests[name])
		s.hide("w", name)
	}
}

func TestAPromiseOutlivesItsRequestUntilTheWorkerIsHeard(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 4))
	first := request("first", 4, 0)
	s.add(first, request("second", 4, 0))
	s.expect("first", "", "w")
	s.show("w", offerFor(first))
	s.remove("first", s.now)
	s.expect("second", ReasonNoRoom, "w")
	s.hide("w", "first")
	s.expect("second", "", "w")
}

func (s *scene) parkedOn(worker string) (ids []string) {
	s.settle()
	for _, j := range ranked(s.parked) {
		if j.at.Name == worker {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

func TestOffersQueueBesideAWorkersOwnBacklog(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("quiet", 4), gpuWorker("busy", 4))
	s.occupy("quiet", "other", 4, 0)
	s.occupy("busy", "other", 4, 0)
	s.show("busy", pendingWith(workload("local", 2, 0), "insufficient unused quota"))
	for i := range 10 {
		s.add(request(numbered("job", i), 2, 0))
	}
	if got := s.parkedOn("busy"); !slices.Equal(got, []string{"job-0", "job-1"}) || len(s.parked) != 2 {
		t.Fatalf("got %v of %d parked", got, len(s.parked))
	}
	s.hide("busy", "other")
	s.expect("job-2", ReasonNoRoom)
	s.sleep(yieldFor)
	s.expect("job-1", "", "busy")
}

func TestFairSharingGetsEachLocalQueuesBestJobs(t *testing.T) {
	w := gpuWorker("w", 4, func(s *kueue.ClusterQueueSpec) {
		s.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing}
	})
	second := w.Queues.LocalQueues[0].DeepCopy()
	second.Name = "second"
	w.Queues.LocalQueues = append(w.Queues.LocalQueues, second)
	s := newScene(t, Options{}, w)
	s.occupy("w", "other", 4, 0)
	for i := range 10 {
		r := request(numbered("job", i), 1, 0)
		if i == 9 {
			r.Workloads[0].Spec.QueueName = "second"
		}
		s.add(r)
	}
	if got := s.parkedOn("w"); !slices.Equal(got, []string{"job-0", "job-1", "job-9"}) {
		t.Fatalf("got %v", got)
	}
}

func TestStrictFIFOIsNotBackfilled(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 4, strictFIFO))
	s.occupy("w", "other", 2, 0)
	s.add(request("large", 4, 0), request("small", 1, 0))
	s.expect("large", ReasonNoRoom, "w")
	s.expect("small", ReasonNoRoom)
	s.remove("large", s.now)
	s.show("w", workload("local", 4, 0))
	s.expect("small", ReasonNoRoom, "w")
}

func TestSmallJobsLeaveTheLargestGapToAJobAheadOfThem(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	s.occupy("a", "other", 1, 0)
	s.occupy("b", "other", 3, 0)
	s.add(request("large", 4, 0), request("small", 1, 0))
	s.expect("small", "", "b")
}

func TestJobsTakeTheSmallestGapWhileRoomIsScarce(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 8), gpuWorker("b", 8))
	s.occupy("a", "other", 4, 0)
	s.occupy("b", "other", 6, 0)
	s.add(request("large", 8, 0))
	s.settle()
	s.remove("large", s.now)
	s.add(request("scarce", 1, 0))
	s.expect("scarce", "", "b")
	s.hide("a", "other")
	s.hide("b", "other")
	s.add(request("ample", 1, 0))
	s.expect("ample", "", "a")
}

func TestSiblings(t *testing.T) {
	for rule, want := range map[string]string{api.PodPlacementTogether: "b b b", api.PodPlacementSpread: "a c a"} {
		s := newScene(t, Options{}, gpuWorker("a", 8), gpuWorker("b", 4), gpuWorker("c", 8))
		s.policy(Ordered, 0)
		var got []string
		for i := range 4 {
			r := request(numbered("pod", i), 1, 0)
			r.Siblings, r.Annotations = "deployment", map[string]string{api.PodPlacementAnnotation: rule}
			if i == 0 {
				s.show("b", running(offerFor(r), "ml"))
				continue
			}
			s.add(r)
			s.settle()
			got = append(got, s.heard[r.ID].Workers...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", rule, got, want)
		}
	}
}

func TestExplanationOfALargeFleetIsShort(t *testing.T) {
	var workers []Worker
	for i := range 500 {
		w := gpuWorker(numbered("worker", i), i+1)
		w.Cordoned = i%2 == 0
		workers = append(workers, w)
	}
	s := newScene(t, Options{}, workers...)
	s.add(request("job", 1000, 0))
	s.settle()
	want := "worker-0, worker-2, worker-4 and 247 more: cordoned; worker-1, worker-3, worker-5 and 247 more: needs 1k nvidia.com/gpu, more than its queue holds"
	if got := s.explain("job"); got != want {
		t.Errorf("got %q", got)
	}

	r := request("refused", 1, 0)
	r.Refusals = map[string]string{}
	for _, w := range workers {
		r.Refusals[w.Name] = w.Name + strings.Repeat("é", 400)
	}
	s.add(r)
	if got := s.explain("refused"); len(got) >= 1000 || !strings.HasSuffix(got, "more workers") || got != strings.ToValidUTF8(got, "") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}
