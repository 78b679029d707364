package cache

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
)

// State says how far a store can be believed.
type State int

// The states of a Store.
const (
	// Syncing means that the first list of this connection is not in yet.
	Syncing State = iota
	Synced
	// Missing means that the cluster does not serve the resource. It may have it in another version.
	Missing
	// Unreadable means that listing fails, for want of a permission or otherwise.
	Unreadable
)

// State returns the store's state, and the error behind it.
func (s *Store[T, P]) State() (State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.err
}

func (s *Store[T, P]) setState(state State, err error) {
	s.mu.Lock()
	changed := s.state != state
	s.state, s.err = state, err
	s.mu.Unlock()
	if changed && s.opts.OnState != nil {
		s.opts.OnState()
	}
}

func backoff(limit time.Duration) wait.Backoff {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: math.MaxInt32, Cap: limit}
}

// Run lists and watches until ctx ends. It keeps asking for a resource that is missing or
// forbidden, so that it starts to work once it is mended.
func (s *Store[T, P]) Run(ctx context.Context, client rest.Interface) {
	s.mu.Lock()
	s.client = client
	s.mu.Unlock()
	defer s.setState(Syncing, nil)

	relist := backoff(15 * time.Second)
	for {
		s.beginList()
		rewatch := backoff(2 * time.Second)
		// A new reflector knows no version, so its list is never an old one.
		err := toolscache.NewReflectorWithOptions(source[T, P]{s}, nil, sink[T, P]{s}, toolscache.ReflectorOptions{
			Name:            s.opts.Resource.GroupResource().String(),
			MinWatchTimeout: 15 * time.Minute,
			Backoff:         &rewatch,
		}).ListAndWatchWithContext(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			relist = backoff(relist.Cap)
		case apierrors.IsNotFound(err):
			s.setState(Missing, err)
			s.Clear()
		default:
			s.setState(Unreadable, err)
			if !apierrors.IsForbidden(err) {
				relist.Duration = min(relist.Duration, rewatch.Cap)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(relist.Step()):
		}
	}
}

// sink is the store as a reflector sees it.
type sink[T any, P Pointer[T]] struct{ store *Store[T, P] }

func (k sink[T, P]) Add(o any) error    { k.store.observe(o.(P), false); return nil }
func (k sink[T, P]) Update(o any) error { return k.Add(o) }
func (k sink[T, P]) Delete(o any) error { k.store.observe(o.(P), true); return nil }
func (k sink[T, P]) Resync() error      { return nil }

func (k sink[T, P]) Replace(items []any, version string) error {
	list := make([]P, len(items))
	for i, item := range items {
		list[i] = item.(P)
	}
	k.store.replace(list, version)
	k.store.setState(Synced, nil)
	return nil
}
