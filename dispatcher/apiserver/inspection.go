package apiserver

import (
	"context"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-helpers/auth/rbac/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/clusters/permissions"
	"github.com/multikueue-dev/dispatcher/config/chart"
)

func (s *server) inspectWorker(r *http.Request) (*v1alpha1.WorkerInspection, error) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	rules, err := chart.WorkerRules(s.config)
	if err != nil {
		return nil, err
	}
	cluster, err := s.cluster(ctx, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	w, err := s.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	found := &v1alpha1.WorkerInspection{TypeMeta: typeMeta("WorkerInspection")}
	var reads errgroup.Group
	reads.Go(func() error {
		var info version.Info
		err := w.getPath(ctx, &info, "/version")
		found.KubernetesVersion = info.GitVersion
		return err
	})
	reads.Go(func() error {
		missing, err := w.missing(ctx, s.kinds.Kinds())
		for _, kind := range missing {
			found.MissingResources = append(found.MissingResources, kind.GVR().GroupResource().String()+"/"+kind.GVK.Version)
		}
		return err
	})
	reads.Go(func() (err error) {
		found.MissingPermissions, err = w.denied(ctx, rules)
		return err
	})
	reads.Go(func() (err error) {
		// The missing permission is the finding then.
		if found.Queues, err = w.queues(ctx); apierrors.IsForbidden(err) {
			return nil
		}
		return err
	})
	return found, w.failed(ctx, reads.Wait())
}

func (w *remote) denied(ctx context.Context, rules []rbacv1.PolicyRule) ([]string, error) {
	var asked []authorizationv1.ResourceAttributes
	for _, rule := range rules {
		for _, one := range validation.BreakdownRule(rule) {
			if len(one.Resources) > 0 {
				resource, subresource, _ := strings.Cut(one.Resources[0], "/")
				asked = append(asked, authorizationv1.ResourceAttributes{Verb: one.Verbs[0], Group: one.APIGroups[0], Resource: resource, Subresource: subresource})
			}
		}
	}
	return permissions.Denied(asked, func(attributes *authorizationv1.ResourceAttributes) (bool, error) {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes}}
		review, err := w.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

func (w *remote) queues(ctx context.Context) (*v1alpha1.Queues, error) {
	namespaces, err := w.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var local kueue.LocalQueueList
	if err := w.get(ctx, &local, kueue.SchemeGroupVersion, "localqueues"); err != nil {
		return nil, err
	}
	queues := &v1alpha1.Queues{}
	for i := range namespaces.Items {
		if ns := &namespaces.Items[i]; ns.Status.Phase != corev1.NamespaceTerminating {
			queues.Namespaces = append(queues.Namespaces, ns.Name)
		}
	}
	for i := range local.Items {
		lq := &local.Items[i]
		queue := v1alpha1.LocalQueue{Namespace: lq.Namespace, Name: lq.Name, ClusterQueue: string(lq.Spec.ClusterQueue)}
		switch active := meta.FindStatusCondition(lq.Status.Conditions, kueue.LocalQueueActive); {
		case active == nil:
			queue.Inactive = "the worker's Kueue has not reported on it"
		case active.Status != metav1.ConditionTrue:
			queue.Inactive = active.Reason + ": " + active.Message
		}
		queues.Local = append(queues.Local, queue)
	}
	return queues, nil
}
