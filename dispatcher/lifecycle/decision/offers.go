package decision

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
)

// replacesAnnotation names, as namespace/name, the slice that an elastic job's new slice replaces.
const replacesAnnotation = "kueue.x-k8s.io/workload-slice-replacement-for"

// outdated reports whether the offer is of a Workload that has been edited since. One that
// is on a worker cannot be edited, so a release that hashes differently stops no running job.
func outdated(wl Workload, offer *kueue.Workload) bool {
	shape := offer.Annotations[api.SpecHashAnnotation]
	return wl.cluster() == "" && shape != "" && shape != adapters.ShapeOf(wl.Workload)
}

// keepOffered gives the worker a copy of the Workload, or keeps that up to date. It reports whether it is.
func (d *decision) keepOffered(wl Workload, s *site) bool {
	if offer := s.offer(wl.Name); offer != nil {
		if useless(wl, offer) {
			return false
		}
		patch := d.offerPatch(wl, s, offer)
		if patch != nil {
			d.send(s, RemoteStep{Verb: Patch, Offer: true, Object: offer, Patch: patch})
		}
		return patch == nil
	}
	nameTaken := slices.ContainsFunc(s.Offers, func(o *kueue.Workload) bool { return o.Name == wl.Name })
	if !nameTaken && s.Refusal == nil {
		d.send(s, RemoteStep{Verb: Create, Offer: true, Object: d.newOffer(wl, s)})
	}
	return false
}

func (d *decision) newOffer(wl Workload, s *site) *api.Object {
	offer := adapters.CopyWorkload(wl.Workload, wl.RawSpec, d.Origin)
	if siblings := adapters.Siblings(d.jobs[0]); siblings != "" {
		offer.Annotations[api.SiblingsAnnotation] = siblings
	}
	// The worker may never have admitted the slice that this one replaced on the management cluster.
	if slice := d.runningSlice(s); slice != "" && slice != wl.Name {
		offer.Annotations[replacesAnnotation] = wl.Namespace + "/" + slice
	}
	return offer
}

// runningSlice names the Workload that an elastic job's copy runs under.
func (d *decision) runningSlice(s *site) string {
	if c := s.copies[d.jobs[0].Name]; c != nil && adapters.Elastic(c) {
		return adapters.PrebuiltWorkload(c)
	}
	return ""
}

// offerPatch follows a change of priority and a scale-down, and marks an inherited offer as ours.
func (d *decision) offerPatch(wl Workload, s *site, offer *kueue.Workload) []byte {
	var patch struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Labels          map[string]string `json:"labels,omitempty"`
			Annotations     map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Priority         *int32                  `json:"priority,omitempty"`
			PriorityClassRef *kueue.PriorityClassRef `json:"priorityClassRef,omitempty"`
			PodSets          []kueue.PodSet          `json:"podSets,omitempty"`
		} `json:"spec"`
	}
	inherited := offer.Labels[api.MainWorkloadUIDLabel] == ""
	reprioritised := wl.Spec.Priority != nil && !equality.Semantic.DeepEqual(wl.Spec.Priority, offer.Spec.Priority)
	shrunk := adapters.Elastic(wl) && !slices.EqualFunc(wl.Spec.PodSets, offer.Spec.PodSets, func(a, b kueue.PodSet) bool { return a.Count >= b.Count })
	if !inherited && !reprioritised && !shrunk {
		return nil
	}
	fresh := d.newOffer(wl, s)
	patch.Metadata.ResourceVersion = offer.ResourceVersion
	patch.Metadata.Labels, patch.Metadata.Annotations = fresh.Labels, fresh.Annotations
	patch.Spec.Priority, patch.Spec.PriorityClassRef = wl.Spec.Priority, wl.Spec.PriorityClassRef
	if shrunk {
		patch.Spec.PodSets = wl.Spec.PodSets
		// The job's copy shrinks a moment later. The worker bears that only for a replacement
		// slice, and would finish the first slice as out of sync.
		if fresh.Annotations[replacesAnnotation] == "" {
			fresh.Annotations[replacesAnnotation] = wl.Namespace + "/" + wl.Name + "-before-scale-down"
		}
	}
	body, _ := json.Marshal(patch) // API types always encode
	return body
}
