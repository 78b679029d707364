package v1alpha1

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EventOf abridges an Event, whichever of the two Event APIs it was recorded through.
func EventOf(e *corev1.Event) Event {
	last := e.CreationTimestamp
	switch {
	case e.Series != nil:
		last = metav1.Time(e.Series.LastObservedTime)
	case !e.LastTimestamp.IsZero():
		last = e.LastTimestamp
	case !e.EventTime.IsZero():
		last = metav1.Time(e.EventTime)
	}
	return Event{
		Time: last, Type: e.Type, Reason: e.Reason, Message: e.Message,
		Object: strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name,
	}
}
