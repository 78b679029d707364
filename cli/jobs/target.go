package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

// target is what KIND/NAME stands for.
type target struct {
	name      string
	namespace string
	// jobs has one entry, except for a Deployment, whose Pods are dispatched one by one.
	jobs []v1alpha1.Job
	// pod is set if the argument names one Pod, which may be part of a larger job.
	pod string
}

func (t *target) path(job v1alpha1.Job, subresource string) management.Path {
	return management.Path{Namespace: t.namespace, Resource: v1alpha1.Dispatches, Name: job.DispatchName(), Subresource: subresource}
}

func resolve(ctx context.Context, cluster *management.Cluster, argument string) (*target, error) {
	kindName, name, _ := strings.Cut(argument, "/")
	if kindName == "" || name == "" || strings.ContainsAny(name, "/%") {
		return nil, fmt.Errorf("%q is not of the form KIND/NAME, such as job/train; kubectl multikueue jobs lists them", argument)
	}
	namespace, err := cluster.Namespace()
	if err != nil {
		return nil, err
	}
	t := &target{name: argument, namespace: namespace}
	if strings.EqualFold(strings.TrimSuffix(kindName, "s"), v1alpha1.PodGroup) {
		t.jobs = []v1alpha1.Job{{Kind: v1alpha1.PodGroup, Name: name}}
		return t, nil
	}
	kind, err := kindOf(cluster, kindName)
	if err != nil {
		return nil, err
	}
	kube, err := cluster.Client()
	if err != nil {
		return nil, err
	}
	switch key := (client.ObjectKey{Namespace: namespace, Name: name}); kind {
	case adapters.Pod.GVK.GroupKind():
		var pod corev1.Pod
		err = kube.Get(ctx, key, &pod)
		unit, _ := adapters.Pod.KeyOf(&api.Object{ObjectMeta: pod.ObjectMeta})
		t.jobs, t.pod = []v1alpha1.Job{unit.Job()}, name
	case kueue.SchemeGroupVersion.WithKind("Workload").GroupKind():
		var workload kueue.Workload
		err = kube.Get(ctx, key, &workload)
		t.jobs = []v1alpha1.Job{adapters.KeyOfWorkload(&workload).Job()}
	case appsv1.SchemeGroupVersion.WithKind("Deployment").GroupKind():
		t.jobs, err = podsOfDeployment(ctx, kube, key)
	default:
		t.jobs = []v1alpha1.Job{{Group: kind.Group, Kind: kind.Kind, Name: name}}
	}
	return t, err
}

// kindOf takes what kubectl takes: singular, plural or short, with or without version and group.
func kindOf(cluster *management.Cluster, name string) (schema.GroupKind, error) {
	mapper, err := cluster.Flags.ToRESTMapper()
	if err != nil {
		return schema.GroupKind{}, err
	}
	versioned, resource := schema.ParseResourceArg(strings.ToLower(name))
	if versioned != nil {
		if kind, err := mapper.KindFor(*versioned); err == nil {
			return kind.GroupKind(), nil
		}
	}
	kind, err := mapper.KindFor(resource.WithVersion(""))
	if meta.IsNoMatchError(err) {
		err = fmt.Errorf("the server doesn't have a resource type %q", name)
	}
	return kind.GroupKind(), err
}

func podsOfDeployment(ctx context.Context, kube client.Client, key client.ObjectKey) ([]v1alpha1.Job, error) {
	var deployment appsv1.Deployment
	if err := kube.Get(ctx, key, &deployment); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := kube.List(ctx, &pods, client.InNamespace(key.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || adapters.Siblings(&api.Object{ObjectMeta: pod.ObjectMeta}) != key.String()
	})
	if len(pods.Items) == 0 {
		return nil, fmt.Errorf("deployment/%s has no Pods that Kueue manages", key.Name)
	}
	jobs := make([]v1alpha1.Job, len(pods.Items))
	for i := range pods.Items {
		jobs[i] = v1alpha1.Job{Kind: adapters.Pod.GVK.Kind, Name: pods.Items[i].Name}
	}
	return jobs, nil
}
