// Package quota keeps a management ClusterQueue's nominal quota at the sum of its workers', for a
// MultiKueueConfig with quotaManagement: Automated.
//
// Each worker's share is recorded on the ClusterQueue, in the write that sets the quota, so a
// worker that is away keeps its share across a restart. Shares change with time as well as with
// objects, so one loop looks at the caches each second; at rest it makes no request.
package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/workers"
)

const (
	interval     = time.Second
	retryAfter   = 10 * time.Second
	writeTimeout = 30 * time.Second
)

type controller struct {
	client    client.Client
	fleet     *workers.Fleet
	mayWrite  func() bool
	lostAfter time.Duration

	// retryAt holds the ClusterQueues whose last write failed.
	retryAt map[types.UID]time.Time
	// offers are those that this pass has used, and earlier those of the pass before.
	offers, earlier map[string]*offer
}

// Setup adds quota automation to the manager. It writes only while mayWrite.
func Setup(mgr manager.Manager, cfg *config.Configuration, fleet *workers.Fleet, mayWrite func() bool) error {
	return mgr.Add(&controller{
		client:    mgr.GetClient(),
		fleet:     fleet,
		mayWrite:  mayWrite,
		lostAfter: cfg.MultiKueue.WorkerLostTimeout.Duration,
		retryAt:   map[types.UID]time.Time{},
	})
}

// Start implements manager.Runnable. It runs on the leader alone.
func (c *controller) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.pass(ctx); err != nil && ctx.Err() == nil {
			log.Log.WithName("quota").Error(err, "Cannot keep quota at the workers' sum")
		}
	}, interval)
	return nil
}

func (c *controller) pass(ctx context.Context) error {
	var queues kueue.ClusterQueueList
	if err := c.client.List(ctx, &queues, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	c.offers, c.earlier = map[string]*offer{}, c.offers
	maps.DeleteFunc(c.retryAt, func(_ types.UID, at time.Time) bool { return time.Now().After(at) })
	var errs []error
	for i := range queues.Items {
		cq := &queues.Items[i]
		if _, resting := c.retryAt[cq.UID]; resting || !c.mayWrite() {
			continue
		}
		// After a conflict, the next pass has the newer queue.
		if err := c.reconcile(ctx, cq); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			c.retryAt[cq.UID] = time.Now().Add(retryAfter)
			errs = append(errs, fmt.Errorf("ClusterQueue %s: %w", cq.Name, err))
		}
	}
	return errors.Join(errs...)
}

// reconcile takes a shared object.
func (c *controller) reconcile(ctx context.Context, cq *kueue.ClusterQueue) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	check, err := c.automatedCheck(ctx, cq)
	if err != nil {
		return err
	}
	if check == nil {
		return c.apply(ctx, cq, outcome{})
	}
	seen, err := c.survey(ctx, cq, check)
	if err != nil {
		return err
	}
	return c.apply(ctx, cq, decide(cq, seen, time.Now(), c.lostAfter))
}

// automatedCheck returns the queue's MultiKueue check, if its MultiKueueConfig asks for automation.
func (c *controller) automatedCheck(ctx context.Context, cq *kueue.ClusterQueue) (*kueue.AdmissionCheck, error) {
	if cq.Spec.AdmissionChecksStrategy == nil {
		return nil, nil
	}
	for _, rule := range cq.Spec.AdmissionChecksStrategy.AdmissionChecks {
		check, cfg := &kueue.AdmissionCheck{}, &kueue.MultiKueueConfig{}
		if err := c.client.Get(ctx, client.ObjectKey{Name: string(rule.Name)}, check); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if !checks.Ours(check) || check.Spec.Parameters == nil {
			continue
		}
		err := c.client.Get(ctx, client.ObjectKey{Name: check.Spec.Parameters.Name}, cfg)
		if mode := cfg.Spec.QuotaManagement; mode == nil || *mode != kueue.QuotaManagementAutomated {
			return nil, client.IgnoreNotFound(err)
		}
		return check, nil
	}
	return nil, nil
}

func (c *controller) survey(ctx context.Context, cq *kueue.ClusterQueue, check *kueue.AdmissionCheck) (map[string]sighting, error) {
	pool, err := checks.PoolOf(ctx, c.client, check)
	if err != nil {
		return nil, err
	}
	var all kueue.LocalQueueList
	if err := c.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var localQueues []types.NamespacedName
	for i := range all.Items {
		if lq := &all.Items[i]; string(lq.Spec.ClusterQueue) == cq.Name {
			localQueues = append(localQueues, client.ObjectKeyFromObject(lq))
		}
	}
	seen := map[string]sighting{}
	for _, name := range pool.Workers {
		// The fleet does not know a worker just after a start either, so the cache says who exists.
		if err := c.client.Get(ctx, client.ObjectKey{Name: name}, &kueue.MultiKueueCluster{}); apierrors.IsNotFound(err) {
			continue
		}
		state, _ := c.fleet.State(name)
		if state.Reach == clusters.Reachable && state.Queues != nil {
			seen[name] = sighting{quota: c.offer(name, state.Queues).behind(localQueues)}
		} else {
			seen[name] = sighting{away: state.Reach == clusters.Down || state.Reach == clusters.Reachable}
		}
	}
	return seen, nil
}

func (c *controller) offer(worker string, queues *clusters.Queues) *offer {
	o := cmp.Or(c.offers[worker], c.earlier[worker])
	if o == nil || o.of != queues {
		o = newOffer(queues)
	}
	c.offers[worker] = o
	return o
}
