package sandbox

import (
	"context"
	"strings"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

func init() {
	utilruntime.Must(clusterv1.AddToScheme(Scheme))
	utilruntime.Must(inventory.AddToScheme(Scheme))
}

// InstallClusterAPI installs Cluster API's Cluster CRD. None of its controllers runs.
func (c *Cluster) InstallClusterAPI(ctx context.Context) error {
	// The CRDs are in the module above that of the types, and the two are released together.
	version, err := tools.Go(ctx, tools.Checkout(), "list", "-m", "-f", "{{.Version}}", "sigs.k8s.io/cluster-api/api")
	if err != nil {
		return err
	}
	return c.installFiles(ctx, crdFiles{"sigs.k8s.io/cluster-api@" + strings.TrimSpace(string(version)), "core/config/crd/bases/cluster.x-k8s.io_clusters.yaml"})
}

// InstallClusterProfiles installs the ClusterProfile CRD.
func (c *Cluster) InstallClusterProfiles(ctx context.Context) error {
	return c.installFiles(ctx, crdFiles{"sigs.k8s.io/cluster-inventory-api", "config/crd/bases/*_clusterprofiles.yaml"})
}

func (c *Cluster) installFiles(ctx context.Context, files crdFiles) error {
	crds, err := files.load(ctx)
	if err != nil {
		return err
	}
	return c.CreateCRDs(ctx, crds...)
}
