package adapters

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/multikueue-dev/dispatcher/api"
)

// TellsResult reports whether the job's own status says when it has ended.
func (k *Kind) TellsResult() bool { return k.result != nil }

// Result reads how a job ended.
func (k *Kind) Result(job *api.Object) Result {
	if k.result == nil {
		return Result{}
	}
	return k.result(parse(job.Status))
}

// Interrupted reports whether a copy's end is the work of an eviction or a deletion, and so no result.
func (k *Kind) Interrupted(running *api.Object) bool {
	if running.DeletionTimestamp != nil {
		return true
	}
	if k.interrupted != nil {
		return k.interrupted(parse(running.Status))
	}
	result := k.Result(running)
	return result.Finished && !result.Succeeded && k.Suspended(running)
}

// Mirror returns the status that the job should have, given its copy's. It is nil when the job has it already.
func (k *Kind) Mirror(job, running *api.Object) json.RawMessage {
	status, current := parse(running.Status), parse(job.Status)
	// A copy is created suspended, and its status says so for a moment longer than its spec.
	if len(status) == 0 || status.holds("Suspended") && !k.Result(running).Finished {
		return nil
	}
	// The two objects count their generations apart.
	if observed := status.number("observedGeneration", 0); observed == running.Generation && observed > 0 {
		status.set("observedGeneration", job.Generation)
	} else if observed > 0 {
		status.take(current, "observedGeneration")
	}
	if k.accept != nil {
		k.accept(status, current)
	}
	return changed(status, current)
}

// Idle returns the status of a job that runs nowhere. It is nil when the job has it already.
func (k *Kind) Idle(job *api.Object, now time.Time) json.RawMessage {
	current := parse(job.Status)
	if k.idle == nil || len(current) == 0 || k.Result(job).Finished || k.RunsLocally(job) {
		return nil
	}
	status := current.clone()
	k.idle(status, now)
	return changed(status, current)
}

func changed(status, current tree) json.RawMessage {
	if reflect.DeepEqual(status, current) {
		return nil
	}
	return status.json()
}
