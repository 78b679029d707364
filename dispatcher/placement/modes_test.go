package placement

import (
	"context"
	"strings"
	"testing"
	"time"

	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func fourWorkersOneCordoned() []Worker {
	cordoned := gpuWorker("b", 4)
	cordoned.Cordoned = true
	return []Worker{gpuWorker("d", 4), cordoned, gpuWorker("c", 4), gpuWorker("a", 4)}
}

func nominating(workers ...string) Request {
	r := request("job", 1, 0)
	r.Workloads[0].Status.NominatedClusterNames = workers
	return r
}

func TestAllAtOnce(t *testing.T) {
	s := newScene(t, Options{DispatcherName: kueueconfig.MultiKueueDispatcherModeAllAtOnce}, fourWorkersOneCordoned()...)
	job := request("job", 1, 0)
	s.add(job)
	s.expect("job", "", "d", "c", "a")
	job.Annotations = map[string]string{api.RequiredClustersAnnotation: "a, b"}
	s.add(job)
	s.expect("job", "", "a")
	s.show("a", pendingWith(offerFor(job), "the worker's own words"))
	s.expect("job", ReasonNoRoom, "a")
	s.expectExplanation("job", "a: the worker's own words")
}

func TestIncremental(t *testing.T) {
	opts := Options{DispatcherName: kueueconfig.MultiKueueDispatcherModeIncremental, StepSize: 2}
	s := newScene(t, opts, fourWorkersOneCordoned()...)
	s.add(nominating())
	s.expect("job", "", "d", "c")
	s.sleep(roundLength - time.Second)
	s.expect("job", "", "d", "c")
	s.sleep(time.Second)
	s.expect("job", "", "d", "c", "a")

	restarted := newScene(t, opts, fourWorkersOneCordoned()...)
	restarted.add(nominating("c"))
	restarted.expect("job", "", "c")
	restarted.sleep(roundLength)
	restarted.expect("job", "", "c", "d", "a")
}

func TestTheOnlyWorkerThatFitsIsNominatedBeyondTheTwentieth(t *testing.T) {
	var workers []Worker
	for i := range maxNominations {
		workers = append(workers, gpuWorker(numbered("small", i), 1))
	}
	for _, mode := range []string{kueueconfig.MultiKueueDispatcherModeAllAtOnce, kueueconfig.MultiKueueDispatcherModeIncremental} {
		s := newScene(t, Options{DispatcherName: mode, StepSize: 3}, append(workers, gpuWorker("large", 8))...)
		s.add(request("job", 8, 0))
		s.sleep(time.Hour)
		if got := s.heard["job"].Workers; len(got) != maxNominations || got[0] != "large" {
			t.Errorf("%s: got %v", mode, got)
		}
	}
}

func TestExternal(t *testing.T) {
	s := newScene(t, Options{DispatcherName: "example.com/mine"}, fourWorkersOneCordoned()...)
	s.add(nominating())
	s.expect("job", ReasonExternal)
	s.expectExplanation("job", `"example.com/mine"`)
	s.add(nominating("a", "b", "stranger"))
	s.expect("job", "", "a")
	if !s.heard["job"].External {
		t.Error("the nominations are not marked as external")
	}
}

func TestAPinnedJobGoesStraightToItsWorker(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("a", 4), gpuWorker("b", 4))
	s.occupy("b", "its earlier slice", 3, 0)
	job := request("job", 4, 0)
	job.Pinned = "b"
	s.add(job)
	s.expect("job", "", "b")
	s.setWorker(Worker{Name: "b"})
	s.expect("job", ReasonNoWorker)
}

func TestValidateAnnotations(t *testing.T) {
	for _, c := range []struct {
		key, value string
		valid      bool
	}{
		{api.RequiredClustersAnnotation, "worker-1, worker-2,\r\n", true},
		{api.RequiredClustersAnnotation, "", false},
		{api.PreferredClustersAnnotation, "worker-1 worker-2", false},
		{api.PreferredClustersAnnotation, strings.Repeat("a,", maxConstraintBytes), false},
		{api.RequiredClusterSelectorAnnotation, "region in (eu,us),!spot", true},
		{api.PreferredClusterSelectorAnnotation, "region in (", false},
		{api.MoveAnnotation, api.MoveNever, true},
		{api.MoveAnnotation, "false", false},
		{api.PodPlacementAnnotation, api.PodPlacementSpread, true},
		{api.PodPlacementAnnotation, "apart", false},
	} {
		err := ValidateAnnotations(map[string]string{c.key: c.value})
		if (err == nil) != c.valid || err != nil && !strings.Contains(err.Error(), c.key) {
			t.Errorf("%s=%.40q: got %v", c.key, c.value, err)
		}
	}
}

func TestPlannerNotifiesWithoutItsLock(t *testing.T) {
	nominations := make(chan Nomination, 16)
	requests := map[string]Request{"early": request("early", 1, 0), "late": request("late", 1, 0)}
	var p *Planner
	p = New(Options{Origin: origin}, func(id string) { nominations <- p.Submit(requests[id]) })
	p.SetWorker(gpuWorker("w", 4))
	p.SetPool(Pool{Name: "pool", Workers: []string{"w"}})
	if n := p.Submit(requests["early"]); n.Planned {
		t.Fatalf("planned before Run: %+v", n)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	go p.Run(ctx)
	for range requests {
		select {
		case n := <-nominations:
			if len(n.Workers) != 1 {
				t.Fatalf("got %+v", n)
			}
		case <-ctx.Done():
			t.Fatal("no notification")
		}
		p.Submit(requests["late"])
	}
	if counts := p.Waiting(); len(counts) == 0 || counts[ReasonNoRoom] != 0 {
		t.Errorf("got %v", counts)
	}
}
