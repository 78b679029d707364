package doctor

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/clusters/permissions"
	"github.com/multikueue-dev/dispatcher/config"
)

// trial is what admission made of a Job that was submitted as a dry run.
type trial struct {
	queue     string
	managedBy string
	err       error
}

// tryJob returns nil if there is no queue to try.
func (f *facts) tryJob(ctx context.Context, kube client.Client) *trial {
	if len(f.queues) == 0 || !f.kinds.Enabled("batch/job") {
		return nil
	}
	q := f.queues[0]
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: q.namespace, GenerateName: "multikueue-doctor-", Labels: map[string]string{constants.QueueLabel: q.name}},
		Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "registry.k8s.io/pause:3.10"}},
		}}},
	}
	err := kube.Create(ctx, job, client.DryRunAll)
	return &trial{queue: q.namespace + "/" + q.name, managedBy: ptr.Deref(job.Spec.ManagedBy, ""), err: err}
}

// reviewAccess asks for what dispatching takes. It finds a role that has not kept up with the configuration.
func (f *facts) reviewAccess(ctx context.Context, kube client.Client) error {
	asked := []authorizationv1.ResourceAttributes{{Verb: "watch", Resource: "secrets", Namespace: f.config.Namespace}}
	var resources []schema.GroupVersionResource
	for _, name := range []string{"workloads", "multikueueclusters", "admissionchecks"} {
		resources = append(resources, kueue.SchemeGroupVersion.WithResource(name))
	}
	for _, kind := range f.kinds.Watched() {
		resources = append(resources, kind.GVR())
	}
	for _, r := range resources {
		asked = append(asked,
			authorizationv1.ResourceAttributes{Verb: "list", Group: r.Group, Resource: r.Resource},
			authorizationv1.ResourceAttributes{Verb: "watch", Group: r.Group, Resource: r.Resource},
			authorizationv1.ResourceAttributes{Verb: "patch", Group: r.Group, Resource: r.Resource, Subresource: "status"})
	}
	var err error
	f.denied, err = permissions.Denied(asked, func(attributes *authorizationv1.ResourceAttributes) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               serviceaccount.MakeUsername(f.installed.Namespace, config.Name),
			Groups:             append(serviceaccount.MakeGroupNames(f.installed.Namespace), user.AllAuthenticated),
			ResourceAttributes: attributes,
		}}
		err := kube.Create(ctx, review)
		return review.Status.Allowed, err
	})
	return err
}
