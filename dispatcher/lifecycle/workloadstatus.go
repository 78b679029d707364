package lifecycle

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/constants"
	kueueapi "sigs.k8s.io/kueue/pkg/util/api"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// admissionConditions are those that Kueue's admission manager applies. It would delete any other that we applied in its name.
var admissionConditions = []string{
	kueue.WorkloadQuotaReserved, kueue.WorkloadAdmitted, kueue.WorkloadPodsReady, kueue.WorkloadFinished,
	kueue.WorkloadEvicted, kueue.WorkloadPreempted, kueue.WorkloadRequeued,
	kueue.WorkloadDeactivationTarget, kueue.WorkloadBlockedOnPreemptionGates,
}

// recordPatch is in our own name, so that what it sets outlasts Kueue's writes.
func recordPatch(step decision.Record) cache.Patch {
	conditions := slices.Clone(step.Workload.Status.Conditions)
	meta.RemoveStatusCondition(&conditions, step.Condition.Type)
	status := map[string]any{"conditions": append(conditions, step.Condition)}
	if step.Nominate != "" {
		status["nominatedClusterNames"] = []string{step.Nominate}
	}
	if step.Unassign {
		status["clusterName"], status["nominatedClusterNames"] = nil, nil
	}
	body, _ := json.Marshal(map[string]any{ // API types always encode
		"metadata": map[string]string{"resourceVersion": step.Workload.ResourceVersion},
		"status":   status,
	})
	return cache.Patch{Type: types.MergePatchType, Body: body, Status: true}
}

// checkPatch applies as Kueue's admission manager, which clears on eviction only what it has
// applied itself. An apply deletes what it omits, so it starts from the whole stored status.
func checkPatch(step decision.SetCheck, now time.Time) (cache.Patch, error) {
	wl := step.Workload
	var status map[string]any
	if err := kjson.Unmarshal(wl.RawStatus, &status); err != nil {
		return cache.Patch{}, err
	}
	delete(status, "reclaimablePods")
	status["conditions"] = slices.DeleteFunc(append([]metav1.Condition{}, wl.Status.Conditions...), func(c metav1.Condition) bool {
		return !slices.Contains(admissionConditions, c.Type)
	})
	for _, check := range objectsAt(status, "admissionChecks") {
		if check["name"] == string(wl.Check.Name) {
			check["state"], check["message"] = step.State, kueueapi.TruncateConditionMessage(step.Message)
			if step.State != wl.Check.State {
				check["lastTransitionTime"] = metav1.NewTime(now)
			}
		}
	}
	if delete(status, "clusterName"); step.Cluster != "" {
		status["clusterName"] = step.Cluster
	}
	// An empty list, unlike an omitted one, also clears what another manager has nominated.
	if len(step.Nominated)+len(wl.Status.NominatedClusterNames) > 0 {
		status["nominatedClusterNames"] = append([]string{}, step.Nominated...)
	}
	// The worker has assigned the topology, in its own node names.
	for _, assignment := range objectsAt(status, "admission", "podSetAssignments") {
		if step.State == kueue.CheckStateReady && assignment["delayedTopologyRequest"] != nil {
			assignment["delayedTopologyRequest"] = kueue.DelayedTopologyRequestStateReady
		}
	}
	body, err := json.Marshal(map[string]any{
		"apiVersion": kueue.SchemeGroupVersion.String(),
		"kind":       "Workload",
		"metadata":   map[string]any{"name": wl.Name, "namespace": wl.Namespace, "uid": wl.UID, "resourceVersion": wl.ResourceVersion},
		"status":     status,
	})
	return cache.Patch{Type: types.ApplyPatchType, Body: body, Status: true, Manager: constants.AdmissionName}, err
}

func objectsAt(in map[string]any, path ...string) []map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(in, path...)
	list, _ := field.([]any)
	var objects []map[string]any
	for _, item := range list {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
