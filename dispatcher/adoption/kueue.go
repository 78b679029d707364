package adoption

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

const (
	skipName = api.Group + "/not-an-adoption"
	roleName = config.Name + "-adoption"
)

var (
	kueueHooks = []string{"vdeployment.kb.io", "vstatefulset.kb.io"}
	// mandate is a permission that the chart grants together with our own webhook.
	mandate = authorizationv1.ResourceAttributes{Group: api.Group, Resource: "services", Verb: "adopt"}
)

// kueueWebhooks keeps our match condition on Kueue's two webhooks, or off them.
type kueueWebhooks struct {
	client client.Client
	enable bool
	skip   admissionv1.MatchCondition
}

func setupKueueWebhooks(mgr manager.Manager, cfg config.ServiceAdoption, namespace string) error {
	named := predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetName() == cfg.KueueWebhookConfiguration })
	return builder.ControllerManagedBy(mgr).Named("kueue-webhooks").
		For(&admissionv1.ValidatingWebhookConfiguration{}, builder.WithPredicates(named)).
		Complete(kueueWebhooks{client: mgr.GetClient(), enable: cfg.Enable, skip: skipCondition(namespace)})
}

// skipCondition is false for just the updates that our webhook sees. It asks for the mandate, so
// that Kueue's webhooks are whole again once the chart is uninstalled, with nobody left to undo it.
func skipCondition(namespace string) admissionv1.MatchCondition {
	return admissionv1.MatchCondition{Name: skipName, Expression: fmt.Sprintf(
		`!(oldObject != null && oldObject.metadata.?labels[?%[1]q].orValue("") == "" && object.metadata.?labels[?%[1]q].orValue("") != ""`+
			` && oldObject.?status.?readyReplicas.orValue(0) > 0 && !(request.namespace in ["kube-system", %[2]q])`+
			` && authorizer.serviceAccount(%[2]q, %[3]q).group(%[4]q).resource(%[5]q).check(%[6]q).allowed())`,
		constants.QueueLabel, namespace, config.Name, mandate.Group, mandate.Resource, mandate.Verb)}
}

func (k kueueWebhooks) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var hooks admissionv1.ValidatingWebhookConfiguration
	if err := k.client.Get(ctx, req.NamespacedName, &hooks); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before, changed := hooks.DeepCopy(), false
	for i := range hooks.Webhooks {
		hook := &hooks.Webhooks[i]
		if !slices.Contains(kueueHooks, hook.Name) || k.enable && slices.Contains(hook.MatchConditions, k.skip) {
			continue
		}
		hook.MatchConditions = slices.DeleteFunc(hook.MatchConditions, func(c admissionv1.MatchCondition) bool { return c.Name == skipName })
		if k.enable {
			hook.MatchConditions = append(hook.MatchConditions, k.skip)
		}
		changed = changed || !slices.Equal(hook.MatchConditions, before.Webhooks[i].MatchConditions)
	}
	if changed {
		if err := k.client.Patch(ctx, &hooks, client.StrategicMergeFrom(before)); err != nil {
			return reconcile.Result{}, fmt.Errorf("changing the match condition %s, which needs the ClusterRole %s: %w", skipName, roleName, err)
		}
		log.FromContext(ctx).Info("Changed Kueue's webhooks for service adoption", "enabled", k.enable)
	}
	if k.enable {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{}, k.dropRole(ctx)
}

// dropRole gives up the permissions that were kept for undoing. While the mandate stands, this is
// a replica with an old configuration, and the next one needs them.
func (k kueueWebhooks) dropRole(ctx context.Context) error {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: mandate.DeepCopy()}}
	if err := k.client.Create(ctx, review); err != nil || review.Status.Allowed {
		return err
	}
	err := k.client.Delete(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: roleName}})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
