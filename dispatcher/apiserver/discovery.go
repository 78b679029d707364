package apiserver

import (
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// addDiscovery serves the documents that are the same for everybody. With neither watch nor
// delete among the verbs, garbage collection, quota and namespace deletion pass the resources by.
func addDiscovery(mux *http.ServeMux) {
	get, list := metav1.Verbs{"get"}, metav1.Verbs{"get", "list"}
	for path, document := range map[string]any{
		root: metav1.APIResourceList{
			TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
			GroupVersion: v1alpha1.GroupVersion.String(),
			APIResources: []metav1.APIResource{
				{Name: v1alpha1.Dispatches, SingularName: "dispatch", Kind: "Dispatch", Namespaced: true, Verbs: list},
				{Name: v1alpha1.Dispatches + "/" + v1alpha1.Pods, Kind: "PodList", Namespaced: true, Verbs: get},
				{Name: v1alpha1.Dispatches + "/" + v1alpha1.Events, Kind: "EventList", Namespaced: true, Verbs: get},
				{Name: v1alpha1.Dispatches + "/" + v1alpha1.Log, Kind: "Dispatch", Namespaced: true, Verbs: get},
				{Name: v1alpha1.Workers, SingularName: "worker", Kind: "Worker", Verbs: list},
				{Name: v1alpha1.Workers + "/" + v1alpha1.Inspection, Kind: "WorkerInspection", Verbs: get},
			},
		},
		// Nothing can be written, so no schema is needed. Without these the aggregator keeps logging errors.
		"/openapi/v2": json.RawMessage(`{"swagger":"2.0","info":{"title":"multikueue.dev","version":"v1alpha1"},"paths":{}}`),
		"/openapi/v3": json.RawMessage(`{"paths":{}}`),
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, document) })
	}
}
