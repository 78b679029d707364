package sandbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// Release is the chart's release name, and so the name of its ServiceAccount.
const Release = "multikueue-dispatcher"

// RenderChart returns the chart's objects. Each of values is the YAML of a values file, and later ones win.
func RenderChart(ctx context.Context, values ...string) ([]*unstructured.Unstructured, error) {
	helm, err := tools.Helm.Path(ctx, os.Stderr)
	if err != nil {
		return nil, err
	}
	merged, err := mergeYAML(values...)
	if err != nil {
		return nil, fmt.Errorf("reading chart values: %w", err)
	}
	cmd := exec.CommandContext(ctx, helm, "template", Release, filepath.Join(tools.Checkout(), "config", "chart"), "--namespace", Namespace, "--values", "-")
	cmd.Stdin = bytes.NewReader(merged)
	manifests, err := tools.Output(cmd)
	if err != nil {
		return nil, err
	}
	return Decode(manifests)
}

// upgrade applies a release's objects, and as Helm does deletes those that only the previous release had.
func (c *Cluster) upgrade(ctx context.Context, previous, next []*unstructured.Unstructured) error {
	if err := c.ApplyObjects(ctx, next...); err != nil {
		return err
	}
	for _, old := range previous {
		kept := slices.ContainsFunc(next, func(o *unstructured.Unstructured) bool {
			return o.GetKind() == old.GetKind() && client.ObjectKeyFromObject(o) == client.ObjectKeyFromObject(old)
		})
		if kept || old.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			continue
		}
		if err := client.IgnoreNotFound(c.Delete(ctx, old.DeepCopy())); err != nil {
			return err
		}
	}
	return nil
}

// localRelease adapts the management cluster's objects to a service that runs outside, behind
// the port front, and returns them with the service's configuration file.
func (f *Fleet) localRelease(rendered []*unstructured.Unstructured, front port) (objects []*unstructured.Unstructured, config string) {
	for _, object := range rendered {
		switch kind := object.GetKind(); {
		case kind == "Deployment" || kind == "Job":
			continue
		case kind == "ConfigMap" && config == "":
			config, _, _ = unstructured.NestedString(object.Object, "data", "config.yaml")
		case kind == "Service":
			object.Object["spec"] = map[string]any{"type": "ExternalName", "externalName": "localhost"}
		case kind == "APIService":
			spec := object.Object["spec"].(map[string]any)
			spec["caBundle"] = base64.StdEncoding.EncodeToString(f.CA())
			spec["service"].(map[string]any)["port"] = int64(front)
		case isWebhookConfiguration(object):
			f.redirectWebhooks(object, front.address())
		}
		objects = append(objects, object)
	}
	return objects, config
}
