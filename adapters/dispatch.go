package adapters

import "github.com/multikueue-dev/dispatcher/api/v1alpha1"

// Job is the unit as the dispatcher's API names it.
func (k Key) Job() v1alpha1.Job {
	if k.PodGroup {
		return v1alpha1.Job{Kind: v1alpha1.PodGroup, Name: k.Name}
	}
	return v1alpha1.Job{Group: k.Kind.Group, Kind: k.Kind.Kind, Name: k.Name}
}
