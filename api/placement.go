package api

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Placement is the record of a job's worker, stored as PlacedCondition. Kueue clears
// status.clusterName on eviction, while the copy still runs; this record stays.
type Placement struct {
	Worker string
	State  PlacementState
	// Since is when the condition's status last changed. For Unreachable it is the clock of workerLostTimeout.
	Since time.Time
}

// PlacementState is the reason of PlacedCondition.
type PlacementState string

// The states of a Placement.
const (
	// Assigned is written before the job's copy may be created.
	Assigned PlacementState = "Assigned"
	// Resumed is Assigned for a job that may have run on this worker before.
	Resumed PlacementState = "Resumed"
	// Unreachable means that the copy may be running on a worker that does not answer.
	Unreachable PlacementState = "WorkerUnreachable"
	// Stopped means that the copy and its Pods are gone.
	Stopped PlacementState = "Stopped"
	// NeverStarted means that the worker was given no copy of the job.
	NeverStarted PlacementState = "NeverStarted"
	// Lost means that the worker was given up after workerLostTimeout.
	Lost PlacementState = "WorkerLost"
)

// Each message names the worker, as its only quoted text.
var placementConditions = map[PlacementState]struct {
	status  metav1.ConditionStatus
	message string
}{
	Assigned:     {metav1.ConditionTrue, "Assigned to worker %q"},
	Resumed:      {metav1.ConditionTrue, "Assigned again to worker %q"},
	Unreachable:  {metav1.ConditionUnknown, "Worker %q cannot be reached; the job may still run there"},
	Stopped:      {metav1.ConditionFalse, "Stopped on worker %q"},
	NeverStarted: {metav1.ConditionFalse, "Did not start on worker %q"},
	Lost:         {metav1.ConditionFalse, "Gave up on worker %q"},
}

// PlacementOf reads a Workload's record. It is the zero value when there is none.
func PlacementOf(wl *kueue.Workload) Placement {
	c := meta.FindStatusCondition(wl.Status.Conditions, PlacedCondition)
	if c == nil {
		return Placement{}
	}
	_, rest, _ := strings.Cut(c.Message, `"`)
	worker, _, _ := strings.Cut(rest, `"`)
	return Placement{Worker: worker, State: PlacementState(c.Reason), Since: c.LastTransitionTime.Time}
}

// Held reports whether the worker may hold a copy of the job.
func (p Placement) Held() bool {
	return p.State == Assigned || p.State == Resumed || p.State == Unreachable
}

// Condition is the stored form of p.
func (p Placement) Condition() metav1.Condition {
	form := placementConditions[p.State]
	return metav1.Condition{
		Type:               PlacedCondition,
		Status:             form.status,
		Reason:             string(p.State),
		Message:            fmt.Sprintf(form.message, p.Worker),
		LastTransitionTime: metav1.NewTime(p.Since),
	}
}
