package clusters

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// An idle worker that falls silent is Down after idleInterval + 3*probeTimeout, which is 12 s.
// One that owes us an answer is Suspect after answerInterval + probeTimeout, which is 3 s.
const (
	idleInterval   = 6 * time.Second
	answerInterval = time.Second
	probeTimeout   = 2 * time.Second
	connectTimeout = 4 * time.Second
)

// health decides when a probe is due. Traffic proves life, so a busy worker is not probed.
type health struct {
	wake chan struct{}

	mu    sync.Mutex
	heard time.Time
	// asked is the first write since the last probe, or zero.
	asked time.Time
}

func (h *health) hear() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.heard = time.Now()
}

// ask notes that the worker should be heard from soon.
func (h *health) ask() {
	h.mu.Lock()
	first := h.asked.IsZero()
	if first {
		h.asked = time.Now()
	}
	h.mu.Unlock()
	if first {
		h.nudge()
	}
}

func (h *health) nudge() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *health) untilDue() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.asked.IsZero() {
		return time.Until(h.heard.Add(idleInterval))
	}
	return max(time.Until(h.heard), time.Until(h.asked)) + answerInterval
}

// await blocks until there is something to look at, and reports whether a probe is due.
func (h *health) await(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-h.wake:
	case <-time.After(h.untilDue()):
	}
	return h.untilDue() <= 0
}

func (h *health) probe(ctx context.Context, client rest.Interface, timeout time.Duration) error {
	h.mu.Lock()
	h.asked = time.Time{}
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := client.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	if apierrors.IsInternalError(err) {
		// One server of several may be shutting down, or fail a check that does not concern us.
		err = client.Get().AbsPath("/apis", kueue.SchemeGroupVersion.String(), "workloads").Param("limit", "1").MaxRetries(0).Do(ctx).Error()
		if err != nil && ctx.Err() == nil {
			return errNotReady
		}
	}
	switch {
	// A hardened cluster may forbid the path, which shows life just as well.
	case err == nil, apierrors.IsForbidden(err):
		h.hear()
		return nil
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("it rejects the credentials: %w", err)
	case ctx.Err() != nil:
		return fmt.Errorf("it does not answer: %w", ctx.Err())
	default:
		return fmt.Errorf("cannot connect: %w", err)
	}
}

var errNotReady = errors.New("its API server says that it is not ready")
