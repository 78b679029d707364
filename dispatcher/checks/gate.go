package checks

import "sync"

// Gate is open while this replica leads and Kueue's built-in controller is known to be off.
type Gate struct {
	mu      sync.Mutex
	open    bool
	changed chan struct{}
}

func newGate() *Gate { return &Gate{changed: make(chan struct{})} }

// Open reports whether the dispatcher may write.
func (g *Gate) Open() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.open
}

// Changed returns a channel that is closed at the next change. Call it before Open.
func (g *Gate) Changed() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.changed
}

func (g *Gate) set(open bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open != open {
		g.open = open
		close(g.changed)
		g.changed = make(chan struct{})
	}
}
