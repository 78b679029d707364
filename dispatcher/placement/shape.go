package placement

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// part is one pod set of a request.
type part struct {
	workload int
	spec     *corev1.PodSpec
	// first and end delimit its entries in a demand.
	first, end int
}

// demand is how much a job needs of each resource of each part.
type demand struct {
	full []int64
	// least is full, unless the job accepts partial admission.
	least []int64
}

func (d demand) partial() bool { return !slices.Equal(d.full, d.least) }

// covers tells whether d is at least as hard to place as other.
func (d demand) covers(other demand) bool {
	for i, amount := range d.least {
		if amount < other.least[i] {
			return false
		}
	}
	return true
}

// shape is a request without its identity.
type shape struct {
	// profileKey holds all that decides where the job may run, apart from the amounts.
	profileKey string
	parts      []part
	resources  []corev1.ResourceName
	demand
}

func shapeOf(r Request) shape {
	var s shape
	var key strings.Builder
	fmt.Fprintf(&key, "%q %q %s %s", r.Pool, r.Framework, r.Workloads[0].Namespace, r.Workloads[0].Spec.QueueName)
	for _, name := range constraintAnnotations {
		if value, set := r.Annotations[name]; set {
			fmt.Fprintf(&key, " %s=%q", name, value)
		}
	}
	for i, wl := range r.Workloads {
		for k := range wl.Spec.PodSets {
			ps := &wl.Spec.PodSets[k]
			p := part{workload: i, spec: &ps.Template.Spec, first: len(s.resources)}
			s.addPodSet(ps, podsLeft(wl, ps))
			p.end = len(s.resources)
			s.parts = append(s.parts, p)
			fmt.Fprint(&key, "|", i, s.resources[p.first:], p.spec.NodeSelector, requiredAffinity(p.spec).String())
			for _, t := range p.spec.Tolerations {
				fmt.Fprintf(&key, "%q", []string{t.Key, string(t.Operator), t.Value, string(t.Effect)})
			}
		}
	}
	s.profileKey = key.String()
	return s
}

func (s *shape) addPodSet(ps *kueue.PodSet, pods int64) {
	fewest := pods
	if ps.MinCount != nil {
		fewest = min(pods, int64(*ps.MinCount))
	}
	add := func(name corev1.ResourceName, each int64) {
		if each > 0 && pods > 0 {
			each = min(each, maxAmount/pods)
			s.resources = append(s.resources, name)
			s.full, s.least = append(s.full, each*pods), append(s.least, each*fewest)
		}
	}
	requests := podRequests(&ps.Template.Spec)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		add(name, amountOf(name, requests[name]))
	}
	add(corev1.ResourcePods, 1)
}

func podsLeft(wl *kueue.Workload, ps *kueue.PodSet) int64 {
	for _, r := range wl.Status.ReclaimablePods {
		if r.Name == ps.Name {
			return int64(max(0, ps.Count-r.Count))
		}
	}
	return int64(ps.Count)
}

// podRequests is what one Pod requests, where a limit stands in for a missing request.
func podRequests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := corev1.Pod{Spec: corev1.PodSpec{
		Containers: withDefaults(spec.Containers), InitContainers: withDefaults(spec.InitContainers), Overhead: spec.Overhead,
	}}
	if spec.Resources != nil {
		pod.Spec.Resources = new(defaulted(*spec.Resources))
	}
	return resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
}

func withDefaults(containers []corev1.Container) []corev1.Container {
	out := slices.Clone(containers)
	for i := range out {
		out[i].Resources = defaulted(out[i].Resources)
	}
	return out
}

func defaulted(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	if len(r.Limits) > 0 {
		requests := maps.Clone(r.Limits)
		maps.Copy(requests, r.Requests)
		r.Requests = requests
	}
	return r
}

func requiredAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func siblingsKey(namespace, siblings string) string {
	if siblings == "" {
		return ""
	}
	return namespace + "/" + siblings
}
