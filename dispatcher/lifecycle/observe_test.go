package lifecycle

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Taken for Ready, a new slice would seem to have lost its offer, and its job would be restarted.
func TestAWorkloadWithoutTheCheckIsReadyOnlyOnceAdmitted(t *testing.T) {
	wl := &kueue.Workload{Status: kueue.WorkloadStatus{ClusterName: new("worker-1")}}
	if check, ours := checkOf(wl, nil); !ours || check.State != kueue.CheckStatePending {
		t.Errorf("before admission: ours is %t, and the check %s", ours, check.State)
	}
	wl.Status.Conditions = []metav1.Condition{{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue}}
	if check, ours := checkOf(wl, nil); !ours || check.State != kueue.CheckStateReady {
		t.Errorf("after admission: ours is %t, and the check %s", ours, check.State)
	}
}
