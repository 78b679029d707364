package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const (
	plenty   = 1_000_000
	patience = 15 * time.Minute
	// name is that of the check, the flavor, each LocalQueue and the one priority class.
	name = "bench"
)

// rig is a fleet with the dispatcher installed.
type rig struct {
	*sandbox.Fleet
	dispatcher *sandbox.Dispatcher
}

// withRig runs use on a fleet of API servers and Kueue, with what options adds to each cluster.
func withRig(ctx context.Context, workers int, options sandbox.ClusterOptions, values string, use func(*rig) error) (err error) {
	management := options
	management.Components, management.AuditedUsers = nil, []string{sandbox.KueueUser}
	fleet, err := sandbox.Start(ctx, sandbox.Options{Management: management, Workers: slices.Repeat([]sandbox.ClusterOptions{options}, workers)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fleet.Stop(err != nil)) }()
	r := &rig{Fleet: fleet}
	if r.dispatcher, err = r.Management.InstallDispatcher(ctx, r.Workers, sandbox.DispatcherOptions{Values: []string{values}}); err != nil {
		return err
	}
	for _, cluster := range r.Clusters() {
		meta := metav1.ObjectMeta{Name: name}
		if err := create(ctx, cluster, &kueue.ResourceFlavor{ObjectMeta: meta}, &kueue.WorkloadPriorityClass{ObjectMeta: meta, Value: 100}); err != nil {
			return err
		}
	}
	// The built-in controller updates what ours patches. Both use one identity, so that requests are counted alike.
	for _, worker := range r.Workers {
		err := create(ctx, worker, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: sandbox.DispatcherUser}},
		}, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{kueue.SchemeGroupVersion.Group}, Resources: []string{"workloads", "workloads/status"}, Verbs: []string{"update", "patch"}},
		}})
		if err != nil {
			return err
		}
	}
	if err := r.Management.CreateCheck(ctx, name, r.Workers...); err != nil {
		return err
	}
	return use(r)
}

func create(ctx context.Context, cluster *sandbox.Cluster, objects ...client.Object) error {
	for _, object := range objects {
		if err := cluster.Create(ctx, object); err != nil {
			return fmt.Errorf("creating %s on %s: %w", object.GetName(), cluster, err)
		}
	}
	return nil
}

// addQueue makes a namespace with a multi-cluster queue that has so many CPUs on each worker.
func (r *rig) addQueue(ctx context.Context, namespace string, workerCPUs int64) error {
	for _, cluster := range r.Clusters() {
		queue := &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{},
			Preemption:        &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority},
		}}
		cpus := workerCPUs
		if cluster == r.Management {
			cpus = plenty
			queue.Spec.AdmissionChecksStrategy = &kueue.AdmissionChecksStrategy{AdmissionChecks: []kueue.AdmissionCheckStrategyRule{{Name: name}}}
		}
		queue.Spec.ResourceGroups = []kueue.ResourceGroup{{
			CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
			Flavors: []kueue.FlavorQuotas{{Name: name, Resources: []kueue.ResourceQuota{
				{Name: corev1.ResourceCPU, NominalQuota: *resource.NewQuantity(cpus, resource.DecimalSI)},
			}}},
		}}
		if err := cluster.CreateNamespace(ctx, namespace); err != nil {
			return err
		}
		local := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(namespace)}}
		if err := create(ctx, cluster, queue, local); err != nil {
			return err
		}
	}
	return nil
}

func waitEvery(ctx context.Context, interval time.Duration, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, interval, patience, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// awaitActive waits until a queue of addQueue's takes jobs, and the fleet is at rest.
func (r *rig) awaitActive(ctx context.Context, namespace string) error {
	err := waitEvery(ctx, 100*time.Millisecond, "the queue to be active", func(ctx context.Context) (bool, error) {
		var queue kueue.ClusterQueue
		err := r.Management.Get(ctx, client.ObjectKey{Name: namespace}, &queue)
		return meta.IsStatusConditionTrue(queue.Status.Conditions, kueue.ClusterQueueActive), err
	})
	if err != nil {
		return err
	}
	return r.settle(ctx)
}
