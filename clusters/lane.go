package clusters

import (
	"context"
	"errors"
	"time"
)

const (
	laneWidth   = 16
	callTimeout = 30 * time.Second
)

// ErrNotConnected is the result of a call that the connection did not live to make.
var ErrNotConnected = errors.New("the worker is not connected")

// Do makes a call in the worker's lane, and hands its result to done. It returns at once.
func (w *Worker) Do(call func(context.Context) error, done func(error)) {
	w.mu.Lock()
	session := w.session
	w.mu.Unlock()
	go func() { done(w.call(session, call)) }()
}

func (w *Worker) call(session context.Context, call func(context.Context) error) error {
	if session == nil {
		return ErrNotConnected
	}
	select {
	case <-session.Done():
		return ErrNotConnected
	case w.lane <- struct{}{}:
		defer func() { <-w.lane }()
	}
	w.health.ask()
	ctx, cancel := context.WithTimeout(session, callTimeout)
	defer cancel()
	err := call(ctx)
	if err != nil && session.Err() != nil {
		return ErrNotConnected
	}
	return err
}
