package checks

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

var builtInActive = condition(kueue.AdmissionCheckActive, true, "Active", "The admission check is active")

// rig is a reconciler whose probes get a scripted answer.
type rig struct {
	*testing.T
	*reconciler
	answer metav1.Condition
	probes int
}

func newRig(t *testing.T, conditions ...metav1.Condition) *rig {
	scheme := runtime.NewScheme()
	if err := kueue.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	check := probeCheck()
	check.Name, check.Status.Conditions = "fleet", conditions
	r := &rig{T: t}
	r.reconciler = &reconciler{
		client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(check).WithStatusSubresource(check).Build(),
		events: &events.FakeRecorder{},
		gate:   newGate(),
		probe: func(context.Context, time.Duration) (metav1.Condition, error) {
			r.probes++
			return r.answer, nil
		},
	}
	return r
}

func (r *rig) check() *kueue.AdmissionCheck {
	var check kueue.AdmissionCheck
	if err := r.client.Get(r.Context(), client.ObjectKey{Name: "fleet"}, &check); err != nil {
		r.Fatal(err)
	}
	return &check
}

// expect lets one probe interval pass, in which Kueue behaves as answer says.
func (r *rig) expect(answer metav1.Condition, open, foreignActive bool) {
	r.Helper()
	r.answer, r.nextProbe = answer, time.Time{}
	for range 3 {
		if _, err := r.Reconcile(r.Context(), reconcile.Request{}); err != nil {
			r.Fatal(err)
		}
	}
	check := r.check()
	reason := meta.FindStatusCondition(check.Status.Conditions, api.DispatchingCondition).Reason
	if r.gate.Open() != open || foreign(*check) != foreignActive || reason != answer.Reason {
		r.Fatalf("after %s: open = %t, conditions = %+v", answer.Reason, r.gate.Open(), check.Status.Conditions)
	}
}

func TestTakeoverAndRollback(t *testing.T) {
	r := newRig(t, builtInActive)
	r.expect(builtInRuns, false, true)
	version := r.check().ResourceVersion
	r.expect(builtInRuns, false, true)
	if r.check().ResourceVersion != version {
		t.Error("the check was written again while nothing had changed")
	}
	r.expect(kueueSilent, false, true)
	r.expect(dispatching, true, false)

	check, changed, probes := r.check(), r.gate.Changed(), r.probes
	meta.SetStatusCondition(&check.Status.Conditions, builtInActive)
	if err := r.client.Status().Update(t.Context(), check); err != nil {
		t.Fatal(err)
	}
	r.expect(builtInRuns, false, true)
	select {
	case <-changed:
	default:
		t.Error("the closing was not announced")
	}
	if r.probes != probes {
		t.Error("the gate waited for a probe before it closed")
	}
}

func TestOnlyAnOrdinaryRestartNeedsNoProbe(t *testing.T) {
	ours := condition(kueue.AdmissionCheckActive, true, "Active", "Fine"+signature)
	for name, c := range map[string]struct {
		conditions []metav1.Condition
		probes     int
	}{
		"a restart":       {[]metav1.Condition{ours, dispatching}, 0},
		"a fresh install": {nil, 1},
		"an inheritance":  {[]metav1.Condition{builtInActive}, 1},
	} {
		r := newRig(t, c.conditions...)
		r.expect(dispatching, true, false)
		if r.probes != c.probes {
			t.Errorf("%s took %d probes, want %d", name, r.probes, c.probes)
		}
	}
}
