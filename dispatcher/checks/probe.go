package checks

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

const (
	// answerTimeout is how long Kueue may take to add or remove its finalizer.
	answerTimeout = 5 * time.Second
	pollInterval  = 100 * time.Millisecond
)

// prober asks Kueue, by its behaviour, whether the built-in controller runs.
type prober struct {
	writer client.Writer
	live   client.Reader
}

// probe returns the Dispatching condition that Kueue's behaviour calls for. The built-in
// controller is off if it stays quiet for that long, between two signs that Kueue has a leader.
// The probe is made anew each time, since Kueue adds its finalizer only to a new check.
func (p prober) probe(ctx context.Context, quiet time.Duration) (metav1.Condition, error) {
	if gone, err := p.remove(ctx); !gone {
		return kueueSilent, err
	}
	check := probeCheck()
	if err := p.writer.Create(ctx, check); err != nil {
		return kueueSilent, fmt.Errorf("creating AdmissionCheck %q: %w", check.Name, err)
	}
	written := func(c *kueue.AdmissionCheck) bool {
		return c != nil && meta.FindStatusCondition(c.Status.Conditions, kueue.AdmissionCheckActive) != nil
	}
	alive, err := p.await(ctx, answerTimeout, func(c *kueue.AdmissionCheck) bool {
		return written(c) || c != nil && len(c.Finalizers) > 0
	})
	if err != nil {
		return kueueSilent, err
	}
	builtIn := false
	if alive {
		if builtIn, err = p.await(ctx, quiet, written); err != nil {
			return kueueSilent, err
		}
	}
	stillAlive, err := p.remove(ctx)
	switch {
	case builtIn:
		return builtInRuns, err
	case alive && stillAlive:
		return dispatching, err
	}
	return kueueSilent, err
}

// remove reports whether the probe is gone, which takes Kueue if it has the finalizer.
func (p prober) remove(ctx context.Context) (bool, error) {
	if err := p.writer.Delete(ctx, probeCheck()); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	return p.await(ctx, answerTimeout, func(c *kueue.AdmissionCheck) bool { return c == nil })
}

// await reports whether the probe, which is nil when it does not exist, met a condition in time.
// It reads live, since a cache that lags would look like silence.
func (p prober) await(ctx context.Context, timeout time.Duration, met func(*kueue.AdmissionCheck) bool) (bool, error) {
	deadline, reached := time.Now().Add(timeout), false
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		last := time.Now().After(deadline)
		check := &kueue.AdmissionCheck{}
		if err := p.live.Get(ctx, client.ObjectKey{Name: api.ProbeCheck}, check); apierrors.IsNotFound(err) {
			check = nil
		} else if err != nil {
			return false, err
		}
		reached = met(check)
		return reached || last, nil
	})
	return reached, err
}

func probeCheck() *kueue.AdmissionCheck {
	return &kueue.AdmissionCheck{
		ObjectMeta: metav1.ObjectMeta{Name: api.ProbeCheck},
		Spec:       kueue.AdmissionCheckSpec{ControllerName: kueue.MultiKueueControllerName},
	}
}
