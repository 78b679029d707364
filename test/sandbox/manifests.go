package sandbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// Decode reads the objects of a YAML stream.
func Decode(manifests []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// ApplyObjects creates or updates the objects, in order.
func (c *Cluster) ApplyObjects(ctx context.Context, objects ...*unstructured.Unstructured) error {
	for _, object := range objects {
		if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object.DeepCopy()), client.FieldOwner("sandbox"), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying %s %s to %s: %w", object.GetKind(), object.GetName(), c.Name, err)
		}
	}
	return nil
}

// mergeYAML lays each document over those before it, as JSON merge patches.
func mergeYAML(layers ...string) ([]byte, error) {
	merged := []byte("{}")
	for _, layer := range layers {
		if layer == "" {
			continue
		}
		patch, err := yaml.YAMLToJSON([]byte(layer))
		if err != nil {
			return nil, err
		}
		if merged, err = jsonpatch.MergePatch(merged, patch); err != nil {
			return nil, err
		}
	}
	return yaml.JSONToYAML(merged)
}

// localServing is the part of a configuration file that puts a controller on loopback. Kueue,
// JobSet, LeaderWorkerSet and the dispatcher all spell it alike.
func (f *Fleet) localServing(webhook, health port) string {
	return fmt.Sprintf("webhook: {host: %s, port: %d, certDir: %q}\nhealth: {healthProbeBindAddress: %q}\n", loopback, webhook, f.CertDir(), health.address())
}

// kustomized holds, by folder, the function that renders it once.
var kustomized sync.Map

// installWebhooks applies the webhook configurations of a module's kustomization, under the
// names that a release gives them.
func (c *Cluster) installWebhooks(ctx context.Context, module, folder, namePrefix string, server port) error {
	dir, err := tools.ModuleDir(ctx, module)
	if err != nil {
		return err
	}
	dir = filepath.Join(dir, folder)
	render, _ := kustomized.LoadOrStore(dir, sync.OnceValues(func() ([]byte, error) { return c.fleet.Kubectl(ctx, "kustomize", dir) }))
	manifests, err := render.(func() ([]byte, error))()
	if err != nil {
		return err
	}
	objects, err := Decode(manifests)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if !isWebhookConfiguration(object) {
			continue
		}
		object.SetName(namePrefix + object.GetName())
		c.fleet.redirectWebhooks(object, server.address())
		if err := c.ApplyObjects(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func isWebhookConfiguration(object *unstructured.Unstructured) bool {
	return strings.HasSuffix(object.GetKind(), "WebhookConfiguration")
}

// redirectWebhooks points each webhook at a loopback address, in place of its Service.
func (f *Fleet) redirectWebhooks(configuration *unstructured.Unstructured, address string) {
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, item := range webhooks {
		webhook := item.(map[string]any)
		path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		webhook["clientConfig"] = map[string]any{"url": "https://" + address + path, "caBundle": base64.StdEncoding.EncodeToString(f.CA())}
	}
}
