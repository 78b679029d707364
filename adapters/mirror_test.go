package adapters

import (
	"strings"
	"testing"
)

// expand writes out the conditions that the tables abbreviate, such as <Ready> and <!Ready>.
func expand(text string) string {
	return strings.NewReplacer(
		"<!", `{status: "False", reason: StoppedOnWorker, message: The job does not run on any worker, lastTransitionTime: "2030-01-01T12:00:00Z", type: `,
		"<", `{status: "True", type: `, ">", "}").Replace(text)
}

func TestResult(t *testing.T) {
	running, succeeded, failed := Result{}, Result{Finished: true, Succeeded: true}, Result{Finished: true}
	for _, row := range []struct {
		kind   *Kind
		status string
		want   Result
	}{
		{batchJob, `{conditions: [<SuccessCriteriaMet>]}`, running},
		{batchJob, `{conditions: [<!Complete>]}`, running},
		{batchJob, `{conditions: [<Complete, lastTransitionTime: "2030-01-01T12:00:00Z">]}`, Result{true, true, noon}},
		{batchJob, `{conditions: [<Failed>]}`, failed},
		{jobSet, `{conditions: [<Completed>]}`, succeeded},
		{jobSet, `{conditions: [<Failed>]}`, failed},
		{mpiJob, `{conditions: [<Succeeded>]}`, succeeded},
		{pyTorchJob, `{conditions: [<Created>, <Failed>]}`, failed},
		{trainJob, `{conditions: [<Complete>]}`, succeeded},
		{appWrapper, `{phase: Succeeded}`, succeeded},
		{appWrapper, `{phase: Failed, conditions: [<ResourcesDeployed>]}`, running},
		{appWrapper, `{phase: Failed}`, failed},
		{rayJob, `{jobStatus: SUCCEEDED, jobDeploymentStatus: Running}`, running},
		{rayJob, `{jobStatus: SUCCEEDED, jobDeploymentStatus: Complete}`, succeeded},
		{rayJob, `{jobStatus: STOPPED, jobDeploymentStatus: Complete}`, failed},
		{rayJob, `{jobDeploymentStatus: ValidationFailed}`, failed},
		{rayCluster, `{state: failed}`, running},
		{Pod, `{phase: Succeeded}`, succeeded},
		{Pod, `{phase: Failed}`, failed},
		{Pod, `{phase: 7, conditions: text}`, running},
		{widget, `{conditions: [<Complete>]}`, running},
	} {
		if got := row.kind.Result(object(t, "{status: "+expand(row.status)+"}")); got != row.want {
			t.Errorf("%s with %s: got %+v, want %+v", row.kind, row.status, got, row.want)
		}
	}
}

func TestInterrupted(t *testing.T) {
	for _, row := range []struct {
		kind    *Kind
		running string
		want    bool
	}{
		{batchJob, `{status: {conditions: [<Failed>]}}`, false},
		{batchJob, `{spec: {suspend: true}, status: {conditions: [<Failed>]}}`, true},
		{batchJob, `{spec: {suspend: true}, status: {conditions: [<Complete>]}}`, false},
		{jobSet, `{metadata: {deletionTimestamp: "2030-01-01T12:00:00Z"}}`, true},
		{rayJob, `{spec: {suspend: true}, status: {jobDeploymentStatus: ValidationFailed}}`, false},
		{Pod, `{status: {phase: Failed}}`, false},
		{Pod, `{status: {phase: Succeeded, conditions: [<TerminationTarget>]}}`, true},
	} {
		if got := row.kind.Interrupted(object(t, expand(row.running))); got != row.want {
			t.Errorf("%s %s: got %t", row.kind, row.running, got)
		}
	}
}

func TestMirror(t *testing.T) {
	const gated = `{type: PodScheduled, status: "False", reason: SchedulingGated}`
	for name, row := range map[string]struct {
		kind                 *Kind
		current, remote, out string
	}{
		"keeps unknown fields":             {jobSet, `{gone: 1}`, `{future: {a: [1]}}`, `{future: {a: [1]}}`},
		"writes nothing twice":             {jobSet, `{restarts: 1}`, `{restarts: 1}`, ``},
		"waits for a first status":         {jobSet, `{restarts: 1}`, `{}`, ``},
		"skips a status from the start":    {jobSet, `{}`, `{conditions: [<Suspended>]}`, ``},
		"translates a current generation":  {rayCluster, `{}`, `{observedGeneration: 2}`, `{observedGeneration: 5}`},
		"does not claim a newer one":       {rayCluster, `{observedGeneration: 4}`, `{observedGeneration: 1, state: ready}`, `{observedGeneration: 4, state: ready}`},
		"keeps a Job's counters and start": {batchJob, `{failed: 2, startTime: a}`, `{active: 1, failed: 1, startTime: b}`, `{active: 1, failed: 2, startTime: a}`},
		"holds a Job's doom back":          {batchJob, `{}`, `{active: 1, conditions: [<FailureTarget>]}`, `{active: 1}`},
		"completes an old worker's result": {batchJob, `{}`, `{active: 1, startTime: a, conditions: [<Failed>]}`, `{startTime: a, conditions: [<FailureTarget>, <Failed>]}`},
		"keeps to an inherited verdict": {batchJob, `{conditions: [<FailureTarget>]}`,
			`{startTime: a, completionTime: b, conditions: [<SuccessCriteriaMet>, <Complete>]}`, `{startTime: a, conditions: [<FailureTarget>, <Failed>]}`},
		"hides Unschedulable": {Pod, `{phase: Pending, conditions: [` + gated + `]}`,
			`{phase: Pending, nominatedNodeName: node, conditions: [{type: PodScheduled, status: "False", reason: Unschedulable}]}`, ``},
		"keeps a Pod's class": {Pod, `{qosClass: BestEffort, conditions: [` + gated + `]}`,
			`{qosClass: Burstable, conditions: [<PodScheduled>]}`, `{qosClass: BestEffort, conditions: [<PodScheduled>]}`},
		"revives no container": {Pod, `{containerStatuses: [{name: a, state: {terminated: {}}}]}`,
			`{containerStatuses: [{name: a, state: {running: {}}}, {name: b}]}`, `{containerStatuses: [{name: b}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			job := object(t, "{metadata: {generation: 5}, status: "+expand(row.current)+"}")
			expectJSON(t, row.kind.Mirror(job, object(t, "{metadata: {generation: 2}, status: "+expand(row.remote)+"}")), expand(row.out))
		})
	}
}

func TestIdle(t *testing.T) {
	const dispatched = `{managedBy: kueue.x-k8s.io/multikueue, runPolicy: {managedBy: kueue.x-k8s.io/multikueue}, schedulingGates: [{name: kueue.x-k8s.io/admission}]}`
	for _, row := range []struct {
		kind         *Kind
		status, want string
	}{
		{batchJob, `{active: 2, ready: 2, failed: 1, conditions: [<Suspended>]}`, `{ready: 0, failed: 1, conditions: [<Suspended>]}`},
		{batchJob, `{active: 1}`, `{conditions: [` + strings.Replace(expand("<!Suspended>"), "False", "True", 1) + `]}`},
		{batchJob, `{conditions: [<Complete>]}`, ``},
		{batchJob, `{}`, ``},
		{jobSet, `{replicatedJobsStatus: [{active: 1, ready: 1, succeeded: 1}]}`, `{replicatedJobsStatus: [{active: 0, ready: 0, succeeded: 1}]}`},
		{trainJob, `{jobsStatus: [{active: 1, ready: 1}]}`, `{jobsStatus: [{active: 0, ready: 0}]}`},
		{tfJob, `{replicaStatuses: {PS: {active: 1}}, conditions: [<Running>]}`, `{replicaStatuses: {PS: {}}, conditions: [<!Running>]}`},
		{appWrapper, `{phase: Running, conditions: [<QuotaReserved>]}`, `{phase: Suspended, conditions: [<!QuotaReserved>]}`},
		{rayJob, `{jobDeploymentStatus: Initializing, jobId: j}`, `{jobDeploymentStatus: Suspended}`},
		{rayCluster, `{state: ready, readyWorkerReplicas: 1}`, `{state: suspended}`},
		{rayService, `{serviceStatus: Running, conditions: [<Ready>]}`, `{conditions: [<!Ready>]}`},
		{Pod, `{phase: Running, qosClass: BestEffort, podIP: ip, conditions: [<Ready>]}`,
			`{phase: Pending, qosClass: BestEffort, conditions: [` + strings.Replace(expand("<!PodScheduled>"), stoppedReason, "SchedulingGated", 1) + `]}`},
		{widget, `{running: true}`, `{}`},
	} {
		t.Run(row.kind.GVK.Kind, func(t *testing.T) {
			job := object(t, "{spec: "+dispatched+", status: "+expand(row.status)+"}")
			idle := row.kind.Idle(job, noon)
			expectJSON(t, idle, expand(row.want))
			if local := row.kind.Idle(object(t, "{status: "+expand(row.status)+"}"), noon); local != nil {
				t.Errorf("a job that runs locally was given %s", local)
			}
			if idle != nil {
				job.Status = idle
				expectJSON(t, row.kind.Idle(job, noon.AddDate(1, 0, 0)), "")
			}
		})
	}
}
