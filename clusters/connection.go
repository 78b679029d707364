package clusters

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// The cap lets a worker that returns be cleared of stale copies within 10 s.
var reconnectBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt32, Cap: 2 * time.Second}

func (w *Worker) keepConnected(ctx context.Context, cfg *rest.Config) {
	// A connection that went silent must not be reused, so it is closed by force.
	dialer := connrotation.NewDialer((&net.Dialer{KeepAlive: 15 * time.Second}).DialContext)
	cfg = rest.CopyConfig(cfg)
	cfg.Dial = dialer.DialContext
	cfg.UserAgent = cache.FieldManager
	httpClient, err := HTTPClient(cfg)
	var client rest.Interface
	if err == nil {
		client, err = cache.NewClient(cfg, httpClient)
	}
	if err != nil {
		w.setReach(Down, &Fault{badKubeconfig, fmt.Errorf("the credentials are not usable: %w", err)})
		return
	}

	backoff := reconnectBackoff
	for {
		began := time.Now()
		err := w.serve(ctx, client)
		dialer.CloseAll()
		if ctx.Err() != nil {
			return
		}
		w.setReach(Down, err)
		if time.Since(began) > time.Minute {
			backoff = reconnectBackoff
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff.Step()):
		}
	}
}

// serve runs one connection until it fails.
func (w *Worker) serve(ctx context.Context, client rest.Interface) error {
	if err := w.health.probe(ctx, client, connectTimeout); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.mu.Lock()
	w.session = ctx
	w.mu.Unlock()
	for _, m := range w.mirrors {
		running.Go(func() { m.Run(ctx, client) })
	}

	for missed := 0; ; {
		if missed == 0 {
			if err := w.checkMirrors(); err != nil {
				return err
			}
			if !w.health.await(ctx) {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				continue
			}
		}
		err := w.health.probe(ctx, client, probeTimeout*time.Duration(1+missed))
		if err == nil {
			missed = 0
			continue
		}
		// Only silence deserves a second chance; a refusal is an answer.
		if missed++; missed == 2 || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if reach, _ := w.Reach(); reach == Reachable {
			w.setReach(Suspect, err)
		}
	}
}

// checkMirrors calls the worker reachable once every mirror has had its first answer.
func (w *Worker) checkMirrors() error {
	if state, err := w.Workloads.State(); state == cache.Missing {
		return errors.New("it does not serve kueue.x-k8s.io/v1beta2 Workload; install Kueue there")
	} else if state == cache.Unreadable {
		return fmt.Errorf("cannot list its Workloads: %w", err)
	}
	for _, m := range w.mirrors {
		if state, _ := m.State(); state == cache.Syncing {
			return nil
		}
	}
	w.setReach(Reachable, nil)
	return nil
}
