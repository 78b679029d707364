package adapters

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/util/podset"

	"github.com/multikueue-dev/dispatcher/api"
)

// Excess says how a job whose spec changes in place has outgrown wl. It is empty when the job fits.
func (k *Kind) Excess(job *api.Object, wl *kueue.Workload) string {
	if k.forwarder(job) == nil {
		return ""
	}
	for _, ps := range k.podSets(parse(job.Spec)) {
		admitted := podset.FindPodSetByName(wl.Spec.PodSets, ps.name)
		if admitted == nil {
			return fmt.Sprintf("the Pods %q were not admitted", ps.name)
		}
		if ps.count > int64(admitted.Count) {
			return fmt.Sprintf("it has %d Pods %q, and %d were admitted", ps.count, ps.name, admitted.Count)
		}
		var template corev1.PodTemplateSpec
		if err := json.Unmarshal(ps.template.json(), &template); err != nil {
			return fmt.Sprintf("the template of the Pods %q cannot be read: %v", ps.name, err)
		}
		allowed := requests(&admitted.Template.Spec)
		for name, asked := range requests(&template.Spec) {
			if limit := allowed[name]; asked.Cmp(limit) > 0 {
				return fmt.Sprintf("each of the Pods %q asks for %s %s, and %s was admitted", ps.name, asked.String(), name, limit.String())
			}
		}
	}
	return ""
}

// requests is what one Pod asks for, once the API server has defaulted requests from limits.
func requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			resources := &containers[i].Resources
			if resources.Requests == nil {
				resources.Requests = corev1.ResourceList{}
			}
			for name, limit := range resources.Limits {
				if _, set := resources.Requests[name]; !set {
					resources.Requests[name] = limit
				}
			}
		}
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
