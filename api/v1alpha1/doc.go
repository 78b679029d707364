// Package v1alpha1 is the read-only API that the dispatcher serves through the management
// cluster's aggregation layer. Nothing in it is stored.
package v1alpha1

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/multikueue-dev/dispatcher/api"
)

// GroupVersion is where the API is served.
var GroupVersion = schema.GroupVersion{Group: api.Group, Version: "v1alpha1"}

// APIService names the object that registers the API.
const APIService = "v1alpha1." + api.Group

// The resources, and their subresources.
const (
	Dispatches = "dispatches"
	// Pods returns a PodList.
	Pods = "pods"
	// Events returns an EventList.
	Events = "events"
	// Log takes the parameter "pod", and those of a Pod's own log. The API server exempts a
	// subresource of this name from its request timeout.
	Log = "log"

	Workers = "workers"
	// Inspection returns a WorkerInspection.
	Inspection = "inspection"
)
