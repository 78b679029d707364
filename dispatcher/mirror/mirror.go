// Package mirror holds the management cluster's Workloads, once, for everything that reads them:
// the life cycle on the leader, and the webhooks and the API on every replica.
package mirror

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// Workloads is the mirror.
type Workloads struct {
	*cache.Store[Workload, *Workload]

	client rest.Interface
	filled chan struct{}

	// elected ends when Lead begins, and stoodDown is closed once the standby's watch has ended.
	elected   context.Context
	elect     context.CancelFunc
	stoodDown chan struct{}
	leading   atomic.Bool
}

// Setup adds the mirror to the manager.
func Setup(mgr manager.Manager) (*Workloads, error) {
	client, err := cache.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	m := newWorkloads(client)
	return m, mgr.Add(m)
}

func newWorkloads(client rest.Interface) *Workloads {
	m := &Workloads{client: client, filled: make(chan struct{}), stoodDown: make(chan struct{})}
	m.elected, m.elect = context.WithCancel(context.Background())
	fill := sync.OnceFunc(func() { close(m.filled) })
	m.Store = cache.New(cache.Options[Workload]{
		Resource: kueue.SchemeGroupVersion.WithResource("workloads"),
		OnState: func() {
			if state, _ := m.State(); state == cache.Synced {
				fill()
			}
		},
	})
	return m
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Workloads) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable. It keeps the mirror until Lead takes over.
func (m *Workloads) Start(ctx context.Context) error {
	defer close(m.stoodDown)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(m.elected, stop)
	m.Run(ctx, m.client)
	return nil
}

// Lead keeps the mirror for as long as the leader works. It lists again: a standby's watch may lag
// behind the last leader's writes, and the copies of a Workload that it lacks would pass for orphans.
func (m *Workloads) Lead(ctx context.Context) {
	m.elect()
	<-m.stoodDown
	m.leading.Store(true)
	m.Run(ctx, m.client)
}

// Filled is closed once every Workload has been read.
func (m *Workloads) Filled() <-chan struct{} { return m.filled }

// Ready reports whether every Workload has been read once, and they can still be listed.
func (m *Workloads) Ready() bool {
	select {
	case <-m.filled:
		state, _ := m.State()
		return state != cache.Unreadable
	default:
		return false
	}
}

// Current reports whether every Workload has been read since this replica began to lead.
func (m *Workloads) Current() bool {
	if !m.leading.Load() {
		return false
	}
	state, _ := m.State()
	return state == cache.Synced
}
