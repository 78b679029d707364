package decision_test

import (
	"fmt"
	"strings"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/lifecycle/decision"
)

// describe puts a plan's steps into the words that tables and traces use.
func describe(plan decision.Plan) []string {
	var steps []string
	for _, step := range plan.Local {
		steps = append(steps, describeLocal(step))
	}
	for _, step := range plan.Remote {
		steps = append(steps, describeRemote(step))
	}
	return steps
}

func describeLocal(step decision.LocalStep) string {
	switch step := step.(type) {
	case decision.Record:
		if step.Condition.Type != api.PlacedCondition {
			return "record " + strings.TrimPrefix(step.Condition.Type, api.Group+"/")
		}
		return fmt.Sprintf("record %s %s", step.Condition.Reason, strings.Split(step.Condition.Message, `"`)[1])
	case decision.SetCheck:
		return fmt.Sprintf("check %s: %s", step.State, step.Message)
	case decision.SetStatus:
		return fmt.Sprintf("show %s %s", step.Job.Name, phaseOf(&api.Object{Status: step.Status}))
	case decision.Notify:
		return "event " + step.Reason
	case decision.Refuse:
		return "pass over " + step.Worker
	}
	panic(fmt.Sprintf("unknown step %T", step))
}

func describeRemote(step decision.RemoteStep) string {
	switch {
	case step.Verb == decision.Verify:
		return "verify on " + step.Worker
	case step.Offer:
		return fmt.Sprintf("%s offer on %s", step.Verb, step.Worker)
	}
	return fmt.Sprintf("%s %s on %s", step.Verb, step.Object.GetName(), step.Worker)
}
