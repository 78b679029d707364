package lifecycle

import (
	"maps"
	"reflect"
	"sync"

	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
	"github.com/multikueue-dev/dispatcher/dispatcher/placement"
)

// surroundings is the pools and the workers. The maps are replaced, never edited, so that a
// snapshot can share them.
type surroundings struct {
	mu      sync.Mutex
	pools   map[string]placement.Pool
	workers map[string]decision.Worker
}

func (s *surroundings) current() (map[string]placement.Pool, map[string]decision.Worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pools, s.workers
}

func (s *surroundings) poolsKnown() bool {
	pools, _ := s.current()
	return pools != nil
}

// setWorker reports whether that changed anything. Nil removes the worker.
func (s *surroundings) setWorker(name string, worker *decision.Worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if before, ok := s.workers[name]; ok && worker != nil && reflect.DeepEqual(before, *worker) {
		return false
	}
	next := make(map[string]decision.Worker, len(s.workers)+1)
	maps.Copy(next, s.workers)
	if delete(next, name); worker != nil {
		next[name] = *worker
	}
	s.workers = next
	return true
}
