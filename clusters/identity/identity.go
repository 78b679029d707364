// Package identity sets up what the dispatcher is on a worker: a ServiceAccount bound to the
// worker role. The CLI and Cluster API discovery both do so, with an admin's rights that they
// use for nothing else.
package identity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

// Identity is one management cluster's identity on a worker.
type Identity struct {
	// Namespace holds the ServiceAccount. It is created if need be, and never removed.
	Namespace string
	// Origin is multiKueue.origin. Each origin has objects of its own.
	Origin string
	Rules  []rbacv1.PolicyRule
	// TokenSecret adds a Secret with a token that does not expire. See StoredToken.
	TokenSecret bool
	// DryRun makes Ensure and Remove report what they would do, and write nothing.
	DryRun bool
}

// Outcome is what became of one object.
type Outcome string

// The values of Outcome.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Unchanged Outcome = "unchanged"
	Deleted   Outcome = "deleted"
	// Foreign marks an object that somebody else made, with Helm for one. It is used, and never changed.
	Foreign Outcome = "left to its owner"
)

// Change reports on one object, such as "ClusterRole multikueue-dispatcher-worker".
type Change struct {
	Object  string
	Outcome Outcome
}

// ServiceAccount is the account's name. For the default origin, all names are the chart's.
func (id Identity) ServiceAccount() string {
	if id.Origin == kueueconfig.DefaultMultiKueueOrigin {
		return config.Name
	}
	// An origin is a label value, which need not be valid in a name.
	sum := sha256.Sum256([]byte(id.Origin))
	return fmt.Sprintf("%s-%x", config.Name, sum[:5])
}

// part is one object. Shape gives it its content, and leaves the rest as it was read.
type part struct {
	kind   string
	object client.Object
	shape  func()
}

func (p part) String() string {
	if namespace := p.object.GetNamespace(); namespace != "" {
		return p.kind + " " + namespace + "/" + p.object.GetName()
	}
	return p.kind + " " + p.object.GetName()
}

func (id Identity) subject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: id.Namespace, Name: id.ServiceAccount()}
}

func (id Identity) parts() []part {
	name := id.ServiceAccount()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name + "-worker"}}
	binding := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: role.Name}}
	parts := []part{
		{"ServiceAccount", &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: name}}, func() {}},
		{"ClusterRole", role, func() { role.Rules = id.Rules }},
		{"ClusterRoleBinding", binding, func() {
			binding.RoleRef = rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role.Name}
			binding.Subjects = []rbacv1.Subject{id.subject()}
		}},
	}
	if !id.TokenSecret {
		return parts
	}
	secret := id.tokenSecret()
	return append(parts, part{"Secret", secret, func() {
		secret.Type = corev1.SecretTypeServiceAccountToken
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, corev1.ServiceAccountNameKey, name)
	}})
}

// Ensure creates or updates the identity. With an error it returns the changes made so far.
func (id Identity) Ensure(ctx context.Context, admin client.Client) ([]Change, error) {
	namespace := part{"Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: id.Namespace}}, func() {}}
	var changes []Change
	for _, p := range append([]part{namespace}, id.parts()...) {
		outcome, err := id.ensure(ctx, admin, p)
		if err != nil {
			return changes, fmt.Errorf("%s: %w", p, err)
		}
		changes = append(changes, Change{p.String(), outcome})
	}
	return changes, nil
}

func (id Identity) ensure(ctx context.Context, admin client.Client, p part) (Outcome, error) {
	switch err := admin.Get(ctx, client.ObjectKeyFromObject(p.object), p.object); {
	case apierrors.IsNotFound(err):
		p.object.SetLabels(map[string]string{api.IdentityLabel: id.Origin})
		p.shape()
		return Created, id.write(func() error { return admin.Create(ctx, p.object) })
	case err != nil:
		return "", err
	}
	if !id.owns(p.object) {
		if binding, ok := p.object.(*rbacv1.ClusterRoleBinding); ok && !slices.Contains(binding.Subjects, id.subject()) {
			return "", fmt.Errorf("somebody else made it, and it does not bind ServiceAccount %s/%s; add that subject, or delete it", id.Namespace, id.ServiceAccount())
		}
		return Foreign, nil
	}
	before := p.object.DeepCopyObject()
	p.shape()
	if equality.Semantic.DeepEqual(before, p.object) {
		return Unchanged, nil
	}
	return Updated, id.write(func() error { return admin.Update(ctx, p.object) })
}

// Remove deletes what Ensure made, which revokes every token. It reports the objects that it found.
func (id Identity) Remove(ctx context.Context, admin client.Client) ([]Change, error) {
	id.TokenSecret = true
	var changes []Change
	for _, p := range slices.Backward(id.parts()) {
		outcome, err := Foreign, admin.Get(ctx, client.ObjectKeyFromObject(p.object), p.object)
		if err == nil && id.owns(p.object) {
			outcome = Deleted
			err = id.write(func() error { return admin.Delete(ctx, p.object, client.Preconditions{UID: new(p.object.GetUID())}) })
		}
		if err == nil {
			changes = append(changes, Change{p.String(), outcome})
		} else if !apierrors.IsNotFound(err) {
			return changes, fmt.Errorf("%s: %w", p, err)
		}
	}
	return changes, nil
}

func (id Identity) owns(object client.Object) bool {
	return object.GetLabels()[api.IdentityLabel] == id.Origin
}

func (id Identity) write(do func() error) error {
	if id.DryRun {
		return nil
	}
	return do()
}
