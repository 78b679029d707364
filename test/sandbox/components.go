package sandbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// Component is an optional process of a cluster.
type Component tools.Tool

// The components. An operator installs its CRDs; for Kueue to manage its jobs, see Serve.
const (
	ControllerManager = Component(tools.ControllerManager)
	Scheduler         = Component(tools.Scheduler)
	Nodes             = Component(tools.KWOK)
	MPIOperator       = Component(tools.MPIOperator)
	KubeRay           = Component(tools.KubeRay)
	JobSet            = Component(tools.JobSet)
	LeaderWorkerSet   = Component(tools.LeaderWorkerSet)
	// GarbageCollector is a controller manager that runs no jobs.
	GarbageCollector Component = "garbage-collector"
)

func (c Component) tool() tools.Tool {
	if c == GarbageCollector {
		return tools.ControllerManager
	}
	return tools.Tool(c)
}

// RunningPods lists the components that take a Job to running Pods, followed by the given ones.
func RunningPods(more ...Component) []Component {
	return append([]Component{ControllerManager, Scheduler, Nodes}, more...)
}

// components has, for each, the frameworks whose CRDs it needs, and what readies a cluster for it.
var components = map[Component]struct {
	frameworks []string
	prepare    func(*Cluster, context.Context) (command, error)
}{
	ControllerManager: {nil, (*Cluster).prepareControllerManager},
	GarbageCollector:  {nil, func(*Cluster, context.Context) (command, error) { return runControllers("garbagecollector"), nil }},
	Scheduler:         {nil, (*Cluster).prepareScheduler},
	Nodes:             {nil, (*Cluster).prepareNodes},
	MPIOperator:       {[]string{"kubeflow.org/mpijob"}, func(*Cluster, context.Context) (command, error) { return command{}, nil }},
	KubeRay:           {[]string{"ray.io/raycluster", "ray.io/rayjob", "ray.io/rayservice"}, (*Cluster).prepareKubeRay},
	JobSet: {[]string{"jobset.x-k8s.io/jobset"}, func(c *Cluster, ctx context.Context) (command, error) {
		return c.prepareOperator(ctx, JobSet, jobSetModule, "config/components/webhook", "config.jobset.x-k8s.io/v1alpha1")
	}},
	LeaderWorkerSet: {[]string{"leaderworkerset.x-k8s.io/leaderworkerset"}, func(c *Cluster, ctx context.Context) (command, error) {
		return c.prepareOperator(ctx, LeaderWorkerSet, lwsModule, "config/webhook", "config.lws.x-k8s.io/v1alpha1")
	}},
}

// Run starts those of the components that the cluster does not have yet.
func (c *Cluster) Run(ctx context.Context, wanted ...Component) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var missing []Component
	var frameworks []string
	for _, component := range wanted {
		if c.components[component] == nil {
			c.components[component] = c.newProcess(string(component))
			missing, frameworks = append(missing, component), append(frameworks, components[component].frameworks...)
		}
	}
	if err := c.InstallCRDs(ctx, frameworks...); err != nil {
		return err
	}
	return each(missing, func(component Component) error {
		cmd, err := components[component].prepare(c, ctx)
		if err != nil {
			return fmt.Errorf("preparing %s: %w", component, err)
		}
		if cmd.binary, err = component.tool().Path(ctx, c.fleet.progress); err != nil {
			return err
		}
		kubeconfig, err := c.writeKubeconfig(string(component), c.tokens[string(component)])
		if err != nil {
			return err
		}
		cmd.args, cmd.env = append(cmd.args, "--kubeconfig="+kubeconfig), append(cmd.env, serverEnv...)
		return c.components[component].replace(ctx, cmd)
	})
}

// Component returns the process of a component, or nil if it was never run.
func (c *Cluster) Component(component Component) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.components[component]
}

func (c *Cluster) prepareControllerManager(context.Context) (command, error) {
	cmd := runControllers(
		"job", "ttl-after-finished", "deployment", "replicaset", "statefulset", "endpointslice",
		"garbagecollector", "podgc", "namespace", "serviceaccount", "serviceaccount-token", "resourcequota", "clusterrole-aggregation",
	)
	cmd.args = append(cmd.args, "--service-account-private-key-file="+c.fleet.pkiPath("service-accounts.key"))
	return cmd, nil
}

func runControllers(controllers ...string) command {
	return command{args: []string{
		"--controllers=" + strings.Join(controllers, ","), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000",
	}}
}

func (c *Cluster) prepareScheduler(context.Context) (command, error) {
	return command{args: []string{"--leader-elect=false", "--secure-port=0", "--kube-api-qps=2000", "--kube-api-burst=4000"}}, nil
}

// prepareOperator readies JobSet's or LeaderWorkerSet's controller, which are configured alike.
func (c *Cluster) prepareOperator(ctx context.Context, component Component, module, webhookFolder, configVersion string) (command, error) {
	webhook, health := freePort(), freePort()
	config, err := mergeYAML(c.fleet.localServing(webhook, health), `
kind: Configuration
apiVersion: `+configVersion+`
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
metrics: {bindAddress: "0"}`)
	if err != nil {
		return command{}, err
	}
	path := c.path(string(component) + ".yaml")
	if err := writeFile(path, config); err != nil {
		return command{}, err
	}
	// LeaderWorkerSet's health probe is ready before its webhooks are. This path is served with them.
	cmd := command{args: []string{"--config=" + path, "--zap-devel=false"}, readyURL: "https://" + webhook.address() + "/mutate--v1-pod"}
	return cmd, c.installWebhooks(ctx, module, webhookFolder, string(component)+"-", webhook)
}
