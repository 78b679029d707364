package placement

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func TestAWrongEstimateCostsASecondOffer(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	job := request("job", 2, 0)
	s.add(job)
	s.expect("job", "", "a")
	s.show("a", pendingWith(offerFor(job), "topology does not fit"))
	s.sleep(patience)
	s.expect("job", "", "b")
	s.hide("a", "job")
	s.expectExplanation("job", "a: topology does not fit")
	s.add(request("alike", 2, 0))
	s.expect("alike", "", "b")
}

func TestOffersThatNobodyAdmitsMoveEverMoreRarely(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	job := request("job", 2, 0)
	s.add(job)
	at, moves := "", 0
	for range 3600 {
		s.sleep(time.Second)
		if to := s.heard["job"].Workers[0]; to != at {
			if at != "" {
				s.hide(at, "job")
			}
			at, moves = to, moves+1
			s.show(at, pendingWith(offerFor(job), "violates a LimitRange"))
		}
	}
	if moves < 3 || moves > 16 {
		t.Errorf("%d offers in an hour", moves)
	}
	s.expect("job", ReasonNoRoom, at)
	s.expectExplanation("job", "violates a LimitRange")
}

func TestLosingARaceRaisesNoDoubt(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 4))
	job := request("job", 4, 0)
	s.add(job)
	s.expect("job", "", "w")
	s.occupy("w", "quicker", 1, 0)
	s.show("w", pendingWith(offerFor(job), "insufficient unused quota"))
	s.expect("job", ReasonNoRoom, "w")
	s.hide("w", "quicker")
	s.expect("job", "", "w")
}

func TestASilentWorkerIsGivenUpOnlyIfItIsIdle(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 100), gpuWorker("b", 4))
	job := request("job", 2, 0)
	s.add(job)
	s.expect("job", "", "a")
	s.show("a", offerFor(job))
	for i := range 4 {
		s.sleep(silence - time.Second)
		s.occupy("a", numbered("other", i), 1, 0)
	}
	s.expect("job", "", "a")
	s.sleep(silence)
	s.expect("job", "", "b")
}

func TestAnOfferStaysThroughTheWorkersChecks(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	job := request("job", 2, 0)
	s.add(job)
	s.expect("job", "", "a")
	s.show("a", withQuota(offerFor(job), "ml"))
	s.sleep(24 * time.Hour)
	s.expect("job", ReasonWorkerChecks, "a")
	s.add(request("large", 5, 0), request("fills-b", 4, 0), request("beside", 2, 0))
	s.expect("beside", "", "a")
}

func TestAnOfferLeavesAWorkerThatGoesOutOfService(t *testing.T) {
	for name, change := range map[string]func(*scene, Worker, Request){
		"unreachable": func(s *scene, w Worker, _ Request) { w.Reachable = false; s.setWorker(w) },
		"cordoned":    func(s *scene, w Worker, _ Request) { w.Cordoned = true; s.setWorker(w) },
		"shrunk":      func(s *scene, _ Worker, _ Request) { s.setWorker(gpuWorker("a", 1)) },
		"removed":     func(s *scene, _ Worker, _ Request) { s.removeWorker("a", s.now) },
		"unlisted":    func(s *scene, _ Worker, _ Request) { s.setPool(Pool{Name: "pool", Workers: []string{"b"}}) },
		"refusing":    func(s *scene, _ Worker, r Request) { r.Refusals = map[string]string{"a": "no"}; s.add(r) },
	} {
		t.Run(name, func(t *testing.T) {
			a, job := gpuWorker("a", 4), request("job", 2, 0)
			s := newScene(t, Options{}, a, gpuWorker("b", 4))
			s.add(job)
			s.expect("job", "", "a")
			s.show("a", offerFor(job))
			change(s, a, job)
			s.expect("job", "", "b")
		})
	}
}

func TestTheBestExistingOfferIsAdopted(t *testing.T) {
	job := request("job", 4, 9)
	stale := running(offerFor(job), "ml")
	stale.Labels[api.MainWorkloadUIDLabel] = "an earlier job of this name"
	for name, c := range map[string]struct {
		onC     *kueue.Workload
		waiting Reason
		want    string
	}{
		"the one beside room":   {pendingWith(offerFor(job), "full"), "", "b"},
		"the one that preempts": {pendingWith(offerFor(job), pendingPreemption), ReasonPreempting, "c"},
		"not another job's":     {stale, "", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4), gpuWorker("c", 4, preempts))
			s.occupy("c", "victim", 4, 0)
			s.show("c", c.onC)
			s.show("b", offerFor(job))
			s.add(job)
			s.expect("job", c.waiting, c.want)
		})
	}
}

func TestAProbeLearnsThatAResourceIsIgnored(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("counts", 4), gpuWorker("ignores", 4))
	job, next := request("job", 1, 0), request("next", 1, 0)
	for _, r := range []Request{job, next} {
		podSpec(r).Containers[0].Resources.Limits["example.com/nic"] = units(1)
	}
	s.add(job, next)
	s.expect("job", ReasonUnplaceable)
	s.sleep(probeAfter)
	s.expect("job", ReasonUnplaceable, "counts")
	s.expect("next", ReasonUnplaceable, "ignores")

	refused := pendingWith(offerFor(job), "resource example.com/nic unavailable in ClusterQueue")
	refused.Status.ResourceRequests = []kueue.PodSetRequest{{Name: "main", Resources: corev1.ResourceList{gpu: units(1), "example.com/nic": units(1)}}}
	s.show("counts", refused)
	s.expect("job", ReasonUnplaceable)
	s.hide("counts", "job")
	s.start("ignores", next)
	s.expect("job", "", "ignores")
}

func TestOnlyAJobThatNoWorkerCouldEverAdmitIsRejected(t *testing.T) {
	away := gpuWorker("away", 0)
	away.Reachable = false
	s := newScene(t, Options{RejectAfter: time.Minute}, gpuWorker("w", 4), away)
	s.occupy("w", "other", 4, 0)
	huge := request("huge", 5, 0)
	s.add(huge, request("waits", 4, 0))
	s.sleep(time.Hour)
	s.expect("huge", ReasonNoWorker)

	s.removeWorker("away", s.now)
	s.setPool(Pool{Name: "pool", Workers: []string{"w"}})
	s.sleep(probeAfter)
	s.expect("huge", ReasonUnplaceable, "w")
	s.show("w", pendingWith(offerFor(huge), "more than the maximum capacity"))
	s.sleep(time.Minute - probeAfter - time.Second)
	if s.heard["huge"].Reject {
		t.Fatal("rejected early")
	}
	s.sleep(time.Second)
	if !s.heard["huge"].Reject || s.heard["waits"].Reject {
		t.Fatalf("got %+v", s.heard)
	}
}
