package adapters

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/api"
)

// Copy returns the job as the user wrote it, to be created on a worker beside a copy of wl.
func (k *Kind) Copy(job *api.Object, wl *kueue.Workload, origin string) *api.Object {
	spec := k.wantedSpec(job, wl)
	out := &api.Object{ObjectMeta: copyMeta(job, wl, origin), Spec: spec.json()}
	out.SetGroupVersionKind(k.GVK)
	// It repeats the whole job, and describes the management cluster's.
	delete(out.Annotations, corev1.LastAppliedConfigAnnotation)
	maps.Copy(out.Annotations, k.marks(job, wl, spec))
	return out
}

// CopyWorkload returns the offer of wl, whose spec is given as it came from the API server.
func CopyWorkload(wl *kueue.Workload, spec []byte, origin string) *api.Object {
	out := &api.Object{ObjectMeta: copyMeta(wl, wl, origin), Spec: spec}
	out.SetGroupVersionKind(kueue.SchemeGroupVersion.WithKind("Workload"))
	// With this label and no owner yet, the worker would finish the copy as an orphan.
	if uid, ok := out.Labels[constants.JobUIDLabel]; ok {
		out.Annotations[api.MainJobUIDAnnotation] = uid
		delete(out.Labels, constants.JobUIDLabel)
	}
	out.Annotations[api.SpecHashAnnotation] = ShapeOf(wl)
	return out
}

// PrebuiltWorkload names the Workload that a job's copy runs under.
func PrebuiltWorkload(running *api.Object) string {
	return cmp.Or(running.Annotations[constants.PrebuiltWorkloadAnnotation], running.Labels[constants.PrebuiltWorkloadLabel])
}

// ShapeOf identifies the parts of a Workload's spec that an offer cannot follow in place.
func ShapeOf(wl *kueue.Workload) string {
	podSets := make([]kueue.PodSet, len(wl.Spec.PodSets))
	for i, ps := range wl.Spec.PodSets {
		if Elastic(wl) {
			ps.Count = 0
		}
		podSets[i] = ps
	}
	return hash([]any{wl.Spec.QueueName, podSets})
}

func copyMeta(of metav1.Object, wl *kueue.Workload, origin string) metav1.ObjectMeta {
	out := metav1.ObjectMeta{Name: of.GetName(), Namespace: of.GetNamespace(), Labels: map[string]string{}, Annotations: map[string]string{}}
	maps.Copy(out.Labels, of.GetLabels())
	maps.Copy(out.Annotations, of.GetAnnotations())
	out.Labels[kueue.MultiKueueOriginLabel] = origin
	out.Labels[api.MainWorkloadUIDLabel] = string(wl.UID)
	return out
}

// marks are the annotations that tie a copy to its management job and to its Workload.
func (k *Kind) marks(job *api.Object, wl *kueue.Workload, wanted tree) map[string]string {
	marks := map[string]string{api.MainJobUIDAnnotation: string(job.UID)}
	if !k.Divisible {
		marks[constants.PrebuiltWorkloadAnnotation] = wl.Name
	}
	if k.HasShadows() {
		marks[kueue.MultiKueueOriginUIDAnnotation] = string(job.UID)
	}
	if k.forwarder(job) != nil {
		marks[api.SpecHashAnnotation] = hash(wanted)
	}
	return marks
}

func (k *Kind) wantedSpec(job *api.Object, wl *kueue.Workload) tree {
	spec := parse(job.Spec)
	if k.managedBy != "" {
		spec.drop(k.managedBy)
	}
	if k.suspend != "" {
		spec.set(k.suspend, true)
		k.restoreTemplates(spec, wl)
	}
	if k.prepare != nil {
		k.prepare(spec, wl)
	}
	return spec
}
