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

	client  rest.Interface
	elected <-chan struct{}
	filled  chan struct{}
	leading atomic.Bool
}

// Setup adds the mirror to the manager.
func Setup(mgr manager.Manager) (*Workloads, error) {
	client, err := cache.NewClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	m := newWorkloads(client, mgr.Elected())
	return m, mgr.Add(m)
}

func newWorkloads(client rest.Interface, elected <-chan struct{}) *Workloads {
	m := &Workloads{client: client, elected: elected, filled: make(chan struct{})}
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

// Start implements manager.Runnable. A new leader lists again: its watch may lag behind the last
// leader's writes, and it would take the copies of a Workload that it has not seen for orphans.
func (m *Workloads) Start(ctx context.Context) error {
	standby, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-m.elected:
			stop()
		case <-standby.Done():
		}
	}()
	m.Run(standby, m.client)
	m.leading.Store(true)
	m.Run(ctx, m.client)
	return nil
}

// Filled is closed once every Workload has been read.
func (m *Workloads) Filled() <-chan struct{} { return m.filled }

// Current reports whether every Workload has been read since this replica began to lead.
func (m *Workloads) Current() bool {
	if !m.leading.Load() {
		return false
	}
	state, _ := m.State()
	return state == cache.Synced
}
