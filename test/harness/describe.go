package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// How much of the fleet a failure prints. The file that it names has the rest.
const (
	describedObjects  = 15
	describedEvents   = 25
	describedLogLines = 30
)

// describeFleet prints the state of the spec's tenants on every cluster, and the end of the dispatcher's log.
func describeFleet(w io.Writer) {
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	var clusters kueue.MultiKueueClusterList
	_ = Management.List(Ctx, &clusters)
	for i := range clusters.Items {
		say("MultiKueueCluster %s: %s", clusters.Items[i].Name, compact(clusters.Items[i].Status))
	}
	for _, t := range spec.tenants {
		check, _ := Live(Management, t.Check())()
		say("AdmissionCheck %s: %s", t.Name, compact(check.Status))
		for _, cluster := range t.Clusters() {
			objects := t.jobs(cluster)
			path := filepath.Join(Fleet.Dir, cluster.Name, t.Namespace+".yaml")
			full, _ := yaml.Marshal(objects)
			_ = os.WriteFile(path, full, 0o600)
			say("\n--- %s on %s: %d objects, in full in %s", t.Namespace, cluster, len(objects), path)
			for i := range objects[:min(len(objects), describedObjects)] {
				say("%s", summary(&objects[i]))
			}
			for _, event := range lastEvents(cluster, t.Namespace) {
				say("  Event on %s %s: %s: %s", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Reason, event.Message)
			}
		}
	}
	for _, replica := range Dispatcher.Replicas {
		say("\n--- %s\n%s", replica.LogPath, replica.Tail(describedLogLines))
	}
}

func summary(object *unstructured.Unstructured) string {
	status := object.Object["status"]
	if object.GetKind() == "Pod" {
		status, _, _ = unstructured.NestedString(object.Object, "status", "phase")
	}
	deleting := ""
	if object.GetDeletionTimestamp() != nil {
		deleting = fmt.Sprintf(" (deleted, held by %v)", object.GetFinalizers())
	}
	return fmt.Sprintf("%s %s%s: %s", object.GetKind(), object.GetName(), deleting, compact(status))
}

func lastEvents(cluster *sandbox.Cluster, namespace string) []corev1.Event {
	var events corev1.EventList
	_ = cluster.List(Ctx, &events, client.InNamespace(namespace))
	slices.SortFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return events.Items[max(0, len(events.Items)-describedEvents):]
}

// noise is the fields that double the length of a status, and seldom explain a failure.
var noise = regexp.MustCompile(`"(last\w+Time|observedGeneration)":[^,}]*,?`)

func compact(value any) string {
	encoded, _ := json.Marshal(value)
	return strings.ReplaceAll(noise.ReplaceAllString(string(encoded), ""), `"`, "")
}
