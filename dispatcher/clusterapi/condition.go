package clusterapi

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/clusters"
)

// The reasons of api.RegisteredCondition.
const (
	reasonRegistered        = "Registered"
	reasonWaiting           = "WaitingForControlPlane"
	reasonDraining          = "Draining"
	reasonRevoking          = "RemovingIdentity"
	reasonNameTaken         = "NameTaken"
	reasonAlreadyRegistered = "AlreadyRegistered"
	reasonBadKubeconfig     = "BadAdminKubeconfig"
	reasonBadAnnotation     = "BadAnnotation"
	reasonWorkerFailed      = "WorkerRequestFailed"
	reasonWriteFailed       = "WriteFailed"
)

func fault(reason, format string, args ...any) error {
	return &clusters.Fault{Reason: reason, Err: fmt.Errorf(format, args...)}
}

func failure(err error) *metav1.Condition {
	if f, ok := errors.AsType[*clusters.Fault](err); ok {
		return registered(f.Reason, "%.1000s", err)
	}
	return registered(reasonWriteFailed, "%.1000s", err)
}

func registered(reason, format string, args ...any) *metav1.Condition {
	c := &metav1.Condition{Type: api.RegisteredCondition, Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if reason == reasonRegistered {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// report sets our condition on the Cluster, or removes it for nil.
func (r *reconciler) report(ctx context.Context, stored *clusterv1.Cluster, condition *metav1.Condition) error {
	if stored == nil {
		return nil
	}
	cluster := stored.DeepCopy()
	if condition != nil {
		condition.ObservedGeneration = cluster.Generation
	}
	if condition == nil && !meta.RemoveStatusCondition(&cluster.Status.Conditions, api.RegisteredCondition) ||
		condition != nil && !meta.SetStatusCondition(&cluster.Status.Conditions, *condition) {
		return nil
	}
	if len(cluster.Status.Conditions) == 0 {
		cluster.Status.Conditions = nil // the CRD refuses an empty status, but not an absent one
	}
	err := r.client.Status().Patch(ctx, cluster, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{}))
	// Either way the watch brings another reconcile.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil && condition != nil && reasonOf(stored) != condition.Reason {
		severity := corev1.EventTypeWarning
		switch condition.Reason {
		case reasonRegistered, reasonWaiting, reasonDraining:
			severity = corev1.EventTypeNormal
		}
		r.recorder.Eventf(cluster, nil, severity, condition.Reason, "Register", "%s", condition.Message)
	}
	return err
}

func reasonOf(cluster *clusterv1.Cluster) string {
	if c := meta.FindStatusCondition(cluster.Status.Conditions, api.RegisteredCondition); c != nil {
		return c.Reason
	}
	return ""
}
