package webhooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

const (
	// exemptionName is an entry of its own, so that Helm and the service never write the same field.
	exemptionName = "not-a-local-queue"
	// maxListBytes leaves room below CEL's limit of 100,000 characters for an expression.
	maxListBytes = 90_000
	awayRecheck  = 10 * time.Second
	// additionInterval paces new exemptions, since each makes every API server compile the list anew.
	additionInterval = time.Second
)

var narrowed = []string{"jobs." + api.Group, "annotations." + api.Group, "pod-gate." + api.Group}

// exemptions keeps our webhooks away from the queues that are known to be local.
type exemptions struct {
	client client.Client
	away   awayFunc

	exempted  sets.Set[string]
	changedAt time.Time
}

func routeObjects() []client.Object {
	return []client.Object{&kueue.LocalQueue{}, &kueue.ClusterQueue{}, &kueue.AdmissionCheck{}}
}

func setupExemptions(mgr manager.Manager, away awayFunc) error {
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	b := builder.ControllerManagedBy(mgr).Named("webhook-exemptions").Watches(&admissionv1.MutatingWebhookConfiguration{}, all)
	for _, obj := range routeObjects() {
		b = b.Watches(obj, all, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	}
	return b.Complete(&exemptions{client: mgr.GetClient(), away: away})
}

func (e *exemptions) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var queues kueue.LocalQueueList
	if err := e.client.List(ctx, &queues, client.UnsafeDisableDeepCopy); err != nil {
		return reconcile.Result{}, err
	}
	var local []string
	var result reconcile.Result
	for i := range queues.Items {
		lq := &queues.Items[i]
		route, err := checks.RouteOf(ctx, e.client, lq.Namespace, lq.Name)
		if err != nil {
			return reconcile.Result{}, err
		}
		if route != checks.Local {
			continue
		}
		key := queueKey(lq.Namespace, lq.Name)
		switch away, err := e.away(ctx, key); {
		case err != nil:
			return reconcile.Result{}, err
		case away:
			result.RequeueAfter = awayRecheck
		default:
			local = append(local, key)
		}
	}
	if wanted := sets.New(local...); !wanted.Equal(e.exempted) {
		if wait := additionInterval - time.Since(e.changedAt); wait > 0 && wanted.IsSuperset(e.exempted) {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		e.exempted, e.changedAt = wanted, time.Now()
	}
	expression, left := exempt(local)
	if left > 0 {
		log.FromContext(ctx).Info("Too many local queues to exempt from the webhooks; the rest depend on the dispatcher being up", "notExempt", left)
	}
	if err := errors.Join(e.apply(ctx, config.Name, expression), e.apply(ctx, PodGateConfiguration, expression)); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// exempt returns a match condition that is false for an object which is, and was, in one of the
// queues, and how many of them did not fit.
func exempt(queues []string) (expression string, left int) {
	var quoted []string
	size := 0
	for _, queue := range slices.Sorted(slices.Values(queues)) {
		literal := strconv.Quote(queue)
		if size += len(literal) + 1; size > maxListBytes {
			break
		}
		quoted = append(quoted, literal)
	}
	return fmt.Sprintf(`![object, oldObject].all(o, o == null || request.namespace + "/" + o.metadata.?labels[?%q].orValue("") in [%s])`,
		constants.QueueLabel, strings.Join(quoted, ",")), len(queues) - len(quoted)
}

func (e *exemptions) apply(ctx context.Context, name, expression string) error {
	var hooks admissionv1.MutatingWebhookConfiguration
	if err := e.client.Get(ctx, client.ObjectKey{Name: name}, &hooks); err != nil {
		return client.IgnoreNotFound(err)
	}
	before, changed := hooks.DeepCopy(), false
	wanted := admissionv1.MatchCondition{Name: exemptionName, Expression: expression}
	for i := range hooks.Webhooks {
		if hook := &hooks.Webhooks[i]; slices.Contains(narrowed, hook.Name) && !slices.Contains(hook.MatchConditions, wanted) {
			hook.MatchConditions = slices.DeleteFunc(hook.MatchConditions, func(c admissionv1.MatchCondition) bool { return c.Name == exemptionName })
			hook.MatchConditions, changed = append(hook.MatchConditions, wanted), true
		}
	}
	if !changed {
		return nil
	}
	// A strategic patch names just our entry, so it cannot undo a new CA bundle.
	return e.client.Patch(ctx, &hooks, client.StrategicMergeFrom(before))
}
