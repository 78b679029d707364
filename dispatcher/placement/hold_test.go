package placement

import (
	"testing"
	"time"
)

func TestALargeJobHoldsRoomOnceItHasBeenPassed(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 4), gpuWorker("small", 1))
	s.occupy("small", "other", 1, 0)
	for i := range 4 {
		s.occupy("w", numbered("other", i), 1, 0)
	}
	s.add(request("large", 4, 0))
	for i := range 10 {
		s.add(request(numbered("small", i), 1, 0))
	}
	for i := range 4 {
		s.hide("w", numbered("other", i))
		s.expect(numbered("small", i), "", "w")
		s.start("w", request(numbered("small", i), 1, 0))
	}
	s.hide("w", "small-0")
	s.expect("small-4", ReasonNoRoom)
	s.expectExplanation("small-5", "w: other jobs are ahead")
	s.hide("small", "other")
	s.expect("small-4", "", "small")
	for i := 1; i < 4; i++ {
		s.hide("w", numbered("small", i))
		s.settle()
	}
	s.expect("large", "", "w")
}

func TestAHoldBehindAServiceLapsesAndComesBackForLonger(t *testing.T) {
	s := newScene(t, Options{}, gpuWorker("w", 8))
	s.occupy("w", "service", 4, 0)
	s.add(request("large", 8, 0))
	run := func(name string) {
		t.Helper()
		s.add(request(name, 4, 0))
		s.expect(name, "", "w")
		s.start("w", request(name, 4, 0))
		s.hide("w", name)
	}
	// Two of these have to pass before each hold, and the one that was held counts for the next.
	run("first")
	for i, lull := range []time.Duration{firstLull, 2 * firstLull} {
		run(numbered("passes", i))
		s.sleep(0)
		held := request(numbered("held", i), 4, 0)
		s.add(held)
		s.sleep(lull - time.Second)
		s.expect(held.ID, ReasonNoRoom)
		s.sleep(time.Second)
		s.expect(held.ID, "", "w")
		s.remove(held.ID, s.now)
		s.sleep(maxRest * lull)
	}
	s.hide("w", "service")
	s.expect("large", "", "w")
}
