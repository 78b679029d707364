package api

import kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

// Draining reports whether the cluster hands its jobs back.
func Draining(c *kueue.MultiKueueCluster) bool {
	return c.Annotations[DrainAnnotation] == "true" || c.DeletionTimestamp != nil
}

// Cordoned reports whether the cluster takes no new jobs.
func Cordoned(c *kueue.MultiKueueCluster) bool {
	return c.Annotations[CordonAnnotation] == "true" || Draining(c)
}
