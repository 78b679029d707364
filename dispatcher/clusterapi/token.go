package clusterapi

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/config"
)

// attemptTimeout bounds one use of an admin kubeconfig.
const attemptTimeout = 20 * time.Second

func secretName(cluster string) string { return config.Name + "-cluster-api-" + cluster }

// keepToken sees to it that the Secret holds a fresh token. With the first token it creates the
// MultiKueueCluster, so that none appears for a worker that cannot be set up.
func (r *reconciler) keepToken(ctx context.Context, s *subject) error {
	if time.Since(s.schedule.issued) < recheckInterval {
		return nil // the cache may not show what was just written
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: secretName(s.key.Name)}}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	if secret.UID != "" && !s.made(secret) {
		return fault(reasonNameTaken, "Secret %s/%s was not made for this Cluster, and is left alone; delete it to have this Cluster registered", secret.Namespace, secret.Name)
	}
	interval, _ := renewalInterval(s.cluster) // join reports a bad one
	if s.ours != nil && metav1.IsControlledBy(secret, s.ours) && !s.schedule.due(time.Now(), interval, s.ours) {
		s.schedule.record(time.Now(), nil)
		return nil
	}
	return r.attempt(ctx, s, func(ctx context.Context, s *subject) error {
		began := time.Now()
		access, err := r.issue(ctx, s, max(shortestLife, intervalsPerLife*interval))
		if err == nil {
			err = r.publish(ctx, s, secret, access)
		}
		if err == nil {
			s.schedule.issued, s.schedule.life = began, access.life
		}
		return err
	})
}

// attempt runs a step that uses the admin kubeconfig, unless it failed a moment ago.
func (r *reconciler) attempt(ctx context.Context, s *subject, step func(context.Context, *subject) error) error {
	if time.Now().Before(s.schedule.retryAt) {
		return s.schedule.failure
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	err := step(ctx, s)
	if err != nil && s.schedule.failure == nil {
		log.FromContext(ctx).Info("Cannot update the worker's identity or token; still trying", "cause", err.Error())
	}
	s.schedule.record(time.Now(), err)
	return err
}

// publish makes the MultiKueueCluster own the Secret, which so lasts through a drain and no longer.
func (r *reconciler) publish(ctx context.Context, s *subject, secret *corev1.Secret, access grant) error {
	if s.ours == nil {
		worker := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: s.key.Name, Finalizers: []string{api.ClusterFinalizer}}}
		describe(worker, s.cluster)
		if err := r.client.Create(ctx, worker); err != nil {
			return err
		}
		s.ours = worker
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, api.ClusterAPIClusterAnnotation, s.key.String())
	secret.Data = map[string][]byte{kueue.MultiKueueConfigSecretKey: access.kubeconfig, api.RenewedTokenKey: []byte(access.token)}
	if err := controllerutil.SetControllerReference(s.ours, secret, r.client.Scheme(), controllerutil.WithBlockOwnerDeletion(false)); err != nil {
		return err
	}
	if secret.UID == "" {
		return r.client.Create(ctx, secret)
	}
	return r.client.Update(ctx, secret)
}
