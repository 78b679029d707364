package adapters

import (
	"slices"
	"time"
)

const stoppedReason = "StoppedOnWorker"

// condition returns a status's condition of that type, or nil.
func (t tree) condition(name string) tree {
	for _, c := range t.each("conditions") {
		if c.text("type") == name {
			return c
		}
	}
	return nil
}

func (t tree) holds(name string) bool { return t.condition(name).text("status") == "True" }

// retyped returns a condition under another type.
func (t tree) retyped(name string) tree {
	c := t.clone()
	c["type"] = name
	return c
}

// putCondition replaces the condition of c's type.
func (t tree) putCondition(c tree) {
	t.dropConditions(c.text("type"))
	list, _ := t["conditions"].([]any)
	t["conditions"] = append(list, map[string]any(c))
}

func (t tree) dropConditions(names ...string) {
	t.filter("conditions", func(c tree) bool { return !slices.Contains(names, c.text("type")) })
}

// markStopped gives a condition the status that it has while the job runs nowhere.
func (t tree) markStopped(name, status string, now time.Time) {
	t.putCondition(tree{
		"type": name, "status": status, "reason": stoppedReason,
		"message":            "The job does not run on any worker",
		"lastTransitionTime": now.UTC().Format(time.RFC3339),
	})
}

// withdrawConditions turns those conditions False that are True.
func (t tree) withdrawConditions(now time.Time, names ...string) {
	for _, name := range names {
		if t.holds(name) {
			t.markStopped(name, "False", now)
		}
	}
}

// byConditions reads a result from the usual pair of terminal conditions.
func byConditions(succeeded string) func(tree) Result {
	const failed = "Failed"
	return func(status tree) Result {
		switch {
		case status.holds(succeeded):
			return resultAt(true, status.condition(succeeded).text("lastTransitionTime"))
		case status.holds(failed):
			return resultAt(false, status.condition(failed).text("lastTransitionTime"))
		}
		return Result{}
	}
}

func resultAt(succeeded bool, timestamp string) Result {
	at, _ := time.Parse(time.RFC3339, timestamp) // a missing time is the zero time
	return Result{Finished: true, Succeeded: succeeded, At: at}
}
