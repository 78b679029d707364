package adapters

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// Key names a unit of dispatch: the Workloads and job objects that share one worker. A job and
// its copies have the same key.
type Key struct {
	Kind      schema.GroupKind
	Namespace string
	Name      string
	// PodGroup tells a group of Pods from a single Pod of the same name.
	PodGroup bool
}

func (k Key) String() string {
	kind := k.Kind.String()
	if k.PodGroup {
		kind = "PodGroup"
	}
	return kind + "/" + k.Namespace + "/" + k.Name
}

// Job is the unit as the dispatcher's API names it.
func (k Key) Job() v1alpha1.Job {
	if k.PodGroup {
		return v1alpha1.Job{Kind: v1alpha1.PodGroup, Name: k.Name}
	}
	return v1alpha1.Job{Group: k.Kind.Group, Kind: k.Kind.Kind, Name: k.Name}
}

// KeyOfWorkload returns the unit that a management Workload belongs to. A Workload without
// an owner is a unit of its own.
func KeyOfWorkload(wl *kueue.Workload) Key {
	// StatefulSets and LeaderWorkerSets share their Workloads with their Pods.
	if gvk, name := wl.Annotations[constants.JobOwnerGVKAnnotation], wl.Annotations[constants.JobOwnerNameAnnotation]; name != "" {
		for _, k := range builtIn {
			if k.GVK.String() == gvk {
				return Key{Kind: k.GVK.GroupKind(), Namespace: wl.Namespace, Name: name}
			}
		}
	}
	if wl.Annotations[podconstants.IsGroupWorkloadAnnotationKey] == podconstants.IsGroupWorkloadAnnotationValue {
		return Key{Kind: Pod.GVK.GroupKind(), Namespace: wl.Namespace, Name: wl.Name, PodGroup: true}
	}
	owner := metav1.GetControllerOfNoCopy(wl)
	if owner == nil && len(wl.OwnerReferences) > 0 {
		owner = &wl.OwnerReferences[0]
	}
	if owner == nil {
		return OwnerlessKey(wl.Namespace, wl.Name)
	}
	return Key{Kind: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind(), Namespace: wl.Namespace, Name: owner.Name}
}

// OwnerlessKey is the unit of a Workload, or a Workload's copy, that belongs to no job.
func OwnerlessKey(namespace, name string) Key {
	return Key{Kind: kueue.SchemeGroupVersion.WithKind("Workload").GroupKind(), Namespace: namespace, Name: name}
}

// KeyOf returns the unit that an object of this kind belongs to, and whether the object is a
// shadow: a Pod that a service's controller made.
func (k *Kind) KeyOf(job *api.Object) (key Key, shadow bool) {
	key = Key{Kind: k.GVK.GroupKind(), Namespace: job.Namespace, Name: job.Name}
	if k != Pod {
		return key, false
	}
	for _, parent := range builtIn {
		if parent.HasShadows() && job.Annotations[podconstants.SuspendedByParentAnnotation] == parent.Framework {
			key.Kind, key.Name = parent.GVK.GroupKind(), parent.shadows.owner(job)
			return key, true
		}
	}
	if group := cmp.Or(job.Annotations[podconstants.GroupNameAnnotation], job.Labels[podconstants.GroupNameLabel]); group != "" {
		key.Name, key.PodGroup = group, true
	}
	return key, false
}

// Siblings names the Deployment that a Pod belongs to. It is empty for any other object.
func Siblings(job *api.Object) string {
	owner := metav1.GetControllerOfNoCopy(job)
	if owner == nil || job.Annotations[podconstants.SuspendedByParentAnnotation] != deploymentFramework {
		return ""
	}
	return job.Namespace + "/" + strings.TrimSuffix(owner.Name, "-"+job.Labels["pod-template-hash"])
}
