package invariants

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

// object is the life of one Pod, job, Workload or Event, as far as the invariants care.
type object struct {
	*stream
	key
	kind schema.GroupVersionKind
	uid  types.UID
	// owners of an Event are the object that it is about.
	owners []types.UID
	origin string
	// mainUID is the management object of which a copy says it is the copy.
	mainUID  types.UID
	deleting bool
	// movesToWorker marks a service that may still have Pods from before it joined a multi-cluster queue.
	movesToWorker bool

	born, revision    int64
	createdAt, goneAt time.Time
	runs              []run
	result            result
	finished          int64
	finishedAt        time.Time
	messages          []string
}

// key is the same for a job and its copies.
type key struct{ plural, namespace, name string }

// run is a stretch of revisions in which an object was free to run.
type run struct {
	from, until  int64
	began, ended time.Time
}

func (r run) open() bool { return r.ended.IsZero() }

type result string

const (
	succeeded result = "succeeded"
	failed    result = "failed"
)

func newObject(s *stream, item *unstructured.Unstructured) *object {
	return &object{
		stream: s, key: key{s.resource.Resource, item.GetNamespace(), item.GetName()}, kind: item.GroupVersionKind(), uid: item.GetUID(),
		born: revision(item.GetResourceVersion()), createdAt: item.GetCreationTimestamp().Time,
	}
}

func (o *object) String() string {
	return fmt.Sprintf("%s %s/%s on %s", o.plural, o.namespace, o.name, o.cluster)
}

func (o *object) gone() bool { return !o.goneAt.IsZero() }

func (o *object) update(item *unstructured.Unstructured) {
	o.revision, o.deleting = revision(item.GetResourceVersion()), item.GetDeletionTimestamp() != nil
	o.origin = item.GetLabels()[kueue.MultiKueueOriginLabel]
	o.movesToWorker = item.GetAnnotations()[api.MoveToWorkerAnnotation] == "true"
	for _, owner := range item.GetOwnerReferences() {
		o.owners = appendNew(o.owners, owner.UID)
	}
	switch o.resource {
	case events:
		// Kueue's and Kubernetes' own Events are not the dispatcher's to answer for.
		if text(item.Object, "reportingComponent") == config.Name {
			o.owners = appendNew(o.owners, types.UID(text(item.Object, "involvedObject", "uid")))
			o.messages = appendNew(o.messages, text(item.Object, "message"))
		}
	case workloads:
		o.mainUID = types.UID(item.GetLabels()[api.MainWorkloadUIDLabel])
		for _, entry := range slices.Concat(entries(item, "status", "conditions"), entries(item, "status", "admissionChecks")) {
			o.messages = appendNew(o.messages, text(entry, "message"))
		}
	default:
		o.mainUID = types.UID(item.GetAnnotations()[api.MainJobUIDAnnotation])
		result, held := resultOf(item), isHeld(item)
		// An end that a deletion or an eviction brought about is no result.
		if result != "" && o.result == "" && (o.cluster == o.checker.management || !o.deleting && !held) {
			o.result, o.finished, o.finishedAt = result, o.revision, time.Now()
		}
		// A deleted Pod runs until it has ended. A deleted job makes no more Pods.
		o.setRunning(result == "" && !held && (!o.deleting || o.resource == pods))
	}
}

func (o *object) running() bool { return len(o.runs) > 0 && o.runs[len(o.runs)-1].open() }

func (o *object) setRunning(running bool) {
	switch {
	case running && !o.running():
		o.runs = append(o.runs, run{from: o.revision, began: time.Now()})
	case !running && o.running():
		last := &o.runs[len(o.runs)-1]
		last.until, last.ended = o.known, time.Now()
	}
}

// isHeld reports whether a job is suspended, or a Pod gated.
func isHeld(item *unstructured.Unstructured) bool {
	for _, path := range [][]string{{"spec", "suspend"}, {"spec", "runPolicy", "suspend"}, {"spec", "rayClusterConfig", "suspend"}} {
		if suspended, _, _ := unstructured.NestedBool(item.Object, path...); suspended {
			return true
		}
	}
	return len(entries(item, "spec", "schedulingGates")) > 0
}

func resultOf(item *unstructured.Unstructured) result {
	states := []string{text(item.Object, "status", "phase"), text(item.Object, "status", "jobDeploymentStatus")}
	for _, condition := range entries(item, "status", "conditions") {
		if text(condition, "status") == string(metav1.ConditionTrue) {
			states = append(states, text(condition, "type"))
		}
	}
	for _, state := range states {
		switch state {
		case "Succeeded", "Complete", "Completed":
			return succeeded
		case "Failed":
			return failed
		}
	}
	return ""
}

func text(fields map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(fields, path...)
	return value
}

func entries(item *unstructured.Unstructured, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(item.Object, path...)
	list, _ := value.([]any)
	var all []map[string]any
	for _, entry := range list {
		if fields, ok := entry.(map[string]any); ok {
			all = append(all, fields)
		}
	}
	return all
}

func appendNew[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}
