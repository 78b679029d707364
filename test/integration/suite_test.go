// Package integration tests the dispatcher as a process among real API servers and stock Kueue,
// under the chart's RBAC. It has a file for each feature; package harness is their vocabulary.
package integration

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

func TestIntegration(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Integration")
}

var (
	// fullCluster has the operators of MPIJob and Ray.
	fullCluster = sandbox.ClusterOptions{
		Frameworks: []string{"kubeflow.org/mpijob", "ray.io/rayjob", "ray.io/raycluster"},
		Components: sandbox.RunningPods(sandbox.MPIOperator, sandbox.KubeRay),
	}
	// batchCluster runs batch Jobs, and has no CRD of any other kind.
	batchCluster = sandbox.ClusterOptions{Components: sandbox.RunningPods()}
)

var _ = UseFleet(
	sandbox.Options{Management: fullCluster, Workers: []sandbox.ClusterOptions{fullCluster, fullCluster, batchCluster, batchCluster}},
	"config: {integrations: {frameworks: [batch/job, kubeflow.org/mpijob, ray.io/rayjob, ray.io/raycluster]}}",
)
