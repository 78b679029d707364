package clusters

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
)

// mirror is a store of any type.
type mirror interface {
	Run(context.Context, rest.Interface)
	State() (cache.State, error)
	Clear()
}

func addMirror[T any, P cache.Pointer[T]](w *Worker, opts cache.Options[T]) *cache.Store[T, P] {
	onChange := opts.OnChange
	opts.OnChange = func(before, after *T) {
		w.health.hear()
		onChange(before, after)
	}
	opts.OnState = func() {
		w.health.nudge()
		w.changed()
	}
	store := cache.New[T, P](opts)
	w.mirrors = append(w.mirrors, store)
	return store
}

// trimWorkload keeps of each Pod template what its resource requests are computed from.
func trimWorkload(wl *kueue.Workload) {
	for i := range wl.Spec.PodSets {
		spec := &wl.Spec.PodSets[i].Template.Spec
		wl.Spec.PodSets[i].Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers:     trimContainers(spec.Containers),
			InitContainers: trimContainers(spec.InitContainers),
			Overhead:       spec.Overhead,
			Resources:      spec.Resources,
		}}
	}
	// A Pod group has an owner per Pod.
	if len(wl.OwnerReferences) > 1 {
		wl.OwnerReferences = append(wl.OwnerReferences[:0:0], wl.OwnerReferences[0])
	}
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	for i, c := range containers {
		containers[i] = corev1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
	}
	return containers
}
