package identity

import (
	"context"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func reader(origin, resource string) Identity {
	return Identity{Namespace: "system", Origin: origin, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{"get"}}}}
}

// expect compares the outcomes in the order of the report.
func expect(t *testing.T, step func(context.Context, client.Client) ([]Change, error), worker client.Client, want ...Outcome) {
	t.Helper()
	changes, err := step(t.Context(), worker)
	if err != nil || !slices.EqualFunc(changes, want, func(c Change, o Outcome) bool { return c.Outcome == o }) {
		t.Fatalf("got %v, %v; want %v", changes, err, want)
	}
}

func TestLifeOfAnIdentity(t *testing.T) {
	worker := fake.NewFakeClient()
	id := reader("multikueue", "pods")
	dry := id
	dry.DryRun = true

	expect(t, dry.Ensure, worker, Created, Created, Created, Created)
	expect(t, id.Ensure, worker, Created, Created, Created, Created)
	expect(t, id.Ensure, worker, Unchanged, Unchanged, Unchanged, Unchanged)

	id = reader("multikueue", "events")
	id.TokenSecret = true
	expect(t, id.Ensure, worker, Unchanged, Unchanged, Updated, Unchanged, Created)
	expect(t, dry.Remove, worker, Deleted, Deleted, Deleted, Deleted)
	expect(t, id.Remove, worker, Deleted, Deleted, Deleted, Deleted)
	expect(t, id.Remove, worker)
}

func TestOriginsKeepApart(t *testing.T) {
	worker := fake.NewFakeClient()
	east, west := reader("multikueue", "pods"), reader("West_1", "events")
	if faults := validation.IsDNS1123Label(west.ServiceAccount()); len(faults) > 0 {
		t.Error(faults)
	}
	expect(t, east.Ensure, worker, Created, Created, Created, Created)
	expect(t, west.Ensure, worker, Foreign, Created, Created, Created)
	expect(t, east.Remove, worker, Deleted, Deleted, Deleted)
	expect(t, west.Ensure, worker, Foreign, Unchanged, Unchanged, Unchanged)
}

func TestTheChartsObjectsAreLeftAlone(t *testing.T) {
	id := reader("multikueue", "pods")
	role := metav1.ObjectMeta{Name: "multikueue-dispatcher-worker"}
	worker := fake.NewFakeClient(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "system"}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "system", Name: "multikueue-dispatcher"}},
		&rbacv1.ClusterRole{ObjectMeta: role},
		&rbacv1.ClusterRoleBinding{ObjectMeta: role, Subjects: []rbacv1.Subject{id.subject()}},
	)
	expect(t, id.Ensure, worker, Foreign, Foreign, Foreign, Foreign)
	expect(t, id.Remove, worker, Foreign, Foreign, Foreign)

	id.Namespace = "elsewhere"
	if _, err := id.Ensure(t.Context(), worker); err == nil || !strings.Contains(err.Error(), "does not bind ServiceAccount elsewhere/multikueue-dispatcher") {
		t.Errorf("got %v", err)
	}
}
