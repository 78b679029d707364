package adapters

import (
	"maps"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/constants"
	"sigs.k8s.io/kueue/pkg/util/podset"
)

// restoreTemplates undoes what Kueue injects when it unsuspends a job.
func (k *Kind) restoreTemplates(spec tree, wl *kueue.Workload) {
	if k.podSets == nil {
		return
	}
	for _, ps := range k.podSets(spec) {
		if original := podset.FindPodSetByName(wl.Spec.PodSets, ps.name); original != nil && ps.template != nil {
			ps.template.take(parse(encode(original.Template)), "spec.nodeSelector", "spec.tolerations", "spec.schedulingGates")
			removeInjectedMetadata(ps.template, original, wl)
		}
	}
}

// removeInjectedMetadata goes by name, as the Workload is no witness here: an elastic job's later
// slices have the injected labels too, and a prebuilt one may lack the user's own.
func removeInjectedMetadata(template tree, original *kueue.PodSet, wl *kueue.Workload) {
	template.dropKeys("metadata.labels", constants.PodSetLabel, constants.LocalQueueLabel, constants.ClusterQueueLabel)
	template.dropKeys("metadata.annotations", kueue.WorkloadAnnotation, kueue.WorkloadSliceNameAnnotation)
	for _, check := range wl.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name == original.Name {
				template.dropKeys("metadata.labels", added(update.Labels, original.Template.Labels)...)
				template.dropKeys("metadata.annotations", added(update.Annotations, original.Template.Annotations)...)
			}
		}
	}
}

func added(update, original map[string]string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(update)), func(key string) bool {
		_, had := original[key]
		return had
	})
}
