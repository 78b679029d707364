package placement

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

type backlog struct {
	name string
	// gpus is each worker's quota. Jobs take 1 to 4.
	gpus     int
	policy   Policy
	distinct bool
}

var backlogs = []backlog{
	{name: "room for all, spread", gpus: 260, policy: Spread},
	{name: "room for all, pack", gpus: 260, policy: Pack},
	{name: "ten times the quota", gpus: 25, policy: Spread},
	{name: "ten times the quota, no two jobs alike", gpus: 25, policy: Spread, distinct: true},
}

func (b backlog) build(t testing.TB, workers, jobs int) (*scene, []Request) {
	withMemory := func(s *kueue.ClusterQueueSpec) {
		group := &s.ResourceGroups[0]
		group.CoveredResources = append(group.CoveredResources, corev1.ResourceMemory)
		group.Flavors[0].Resources = append(group.Flavors[0].Resources, kueue.ResourceQuota{Name: corev1.ResourceMemory, NominalQuota: resource.MustParse("1Ti")})
	}
	var fleet []Worker
	for i := range workers {
		fleet = append(fleet, gpuWorker(numbered("worker", i), b.gpus, preempts, withMemory))
	}
	s := newScene(t, Options{}, fleet...)
	s.policy(b.policy, 0)
	requests := make([]Request, jobs)
	for i := range requests {
		requests[i] = request(numbered("job", i), 1+i%4, int32(i%3))
		memory := 1 << 30
		if b.distinct {
			memory += i * 7919 % jobs
		}
		podSpec(requests[i]).Containers[0].Resources.Limits[corev1.ResourceMemory] = units(memory)
	}
	return s, requests
}

// freeOne ends the first job that has room, which lets others have it.
func freeOne(s *scene, requests []Request) []Request {
	for s.jobs[requests[0].ID].phase != placed {
		requests = requests[1:]
	}
	s.remove(requests[0].ID, s.now)
	s.settle()
	return requests[1:]
}

func TestOneChangeOfCapacityVisitsFewJobs(t *testing.T) {
	for _, b := range backlogs[2:] {
		s, requests := b.build(t, 50, 5000)
		s.add(requests...)
		s.settle()
		waiting, visits := s.waiting[ReasonNoRoom], s.visits
		const changes = 20
		for range changes {
			requests = freeOne(s, requests)
		}
		if visits = (s.visits - visits) / changes; waiting < 4000 || s.waiting[ReasonNoRoom] > waiting-changes/2 || visits > 50 {
			t.Errorf("%s: %d visits a change took the backlog from %d to %d", b.name, visits, waiting, s.waiting[ReasonNoRoom])
		}
	}
}

// BenchmarkPlace submits and plans 100,000 jobs on 1,000 workers, and fails above 10 s.
func BenchmarkPlace(b *testing.B) {
	for _, backlog := range backlogs {
		b.Run(backlog.name, func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				s, requests := backlog.build(b, 1000, 100_000)
				b.StartTimer()
				s.add(requests...)
				s.settle()
				b.ReportMetric(float64(len(requests)-s.waiting[ReasonNoRoom]), "placed")
			}
			if each := b.Elapsed() / time.Duration(b.N); each > 10*time.Second {
				b.Errorf("took %s", each)
			}
		})
	}
}

// BenchmarkCapacityChange frees one job's room under such a backlog.
func BenchmarkCapacityChange(b *testing.B) {
	for _, backlog := range backlogs[2:] {
		b.Run(backlog.name, func(b *testing.B) {
			s, requests := backlog.build(b, 1000, 100_000)
			s.add(requests...)
			s.settle()
			const changes = 500
			visits := s.visits
			start := time.Now()
			for range changes {
				requests = freeOne(s, requests)
			}
			b.ReportMetric(float64(time.Since(start))/changes, "ns/op")
			b.ReportMetric(float64(s.visits-visits)/changes, "visits/op")
		})
	}
}
