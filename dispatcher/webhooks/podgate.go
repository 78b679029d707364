package webhooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/kueue/pkg/controller/constants"
	podconstants "sigs.k8s.io/kueue/pkg/controller/jobs/pod/constants"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

// podGate keeps Kueue's scheduling gate on the Pods that run on workers. With its MultiKueue
// feature gate off, Kueue removes it on admission, as if the Pod were to run here.
type podGate struct {
	kinds  *adapters.Set
	router checks.Router
	away   awayFunc
}

// startFields is what Kueue writes when it starts a Pod. All of it is taken back: the injected
// selectors could never be removed again, and an update that changes nothing is not stored.
type startFields struct {
	Metadata struct {
		metadata
		ManagedFields json.RawMessage `json:"managedFields,omitempty"`
	} `json:"metadata"`
	Spec struct {
		SchedulingGates []corev1.PodSchedulingGate `json:"schedulingGates,omitempty"`
		NodeSelector    json.RawMessage            `json:"nodeSelector,omitempty"`
		Tolerations     json.RawMessage            `json:"tolerations,omitempty"`
	} `json:"spec"`
}

func (f *startFields) gated() bool {
	return slices.Contains(f.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: podconstants.SchedulingGateName})
}

func (h podGate) handle(ctx context.Context, req admission.Request) (admission.Response, error) {
	pod, old, err := Decode[startFields](req)
	if err != nil || old == nil || !old.gated() {
		return admission.Allowed(""), err
	}
	var stored metav1.PartialObjectMetadata
	if err := json.Unmarshal(req.OldObject.Raw, &stored); err != nil {
		return admission.Response{}, err
	}
	key, shadow := adapters.Pod.KeyOf(&api.Object{ObjectMeta: stored.ObjectMeta})
	// The queue may have become a local one since the Pod was sent to a worker.
	away, err := h.away(ctx, key.String())
	if err != nil {
		return admission.Response{}, err
	}
	oldQueue, queue := old.Metadata.Labels[constants.QueueLabel], pod.Metadata.Labels[constants.QueueLabel]
	if pod.gated() {
		// Under a local queue's name, the Pod would be exempt from this webhook.
		if away && oldQueue != "" && queue != oldQueue {
			return admission.Denied(fmt.Sprintf("the Pod runs on a worker, so its label %s cannot change; delete it and create it in the other queue", constants.QueueLabel)), nil
		}
		return admission.Allowed(""), nil
	}
	if !away {
		if queue = cmp.Or(oldQueue, queue); queue == "" && shadow {
			if queue, err = h.queueOfService(ctx, key); err != nil {
				return admission.Response{}, err
			}
		}
		route, err := h.router.RouteOf(ctx, req.Namespace, queue)
		if err != nil || route != checks.MultiCluster {
			return admission.Allowed(""), err
		}
	}
	response, err := Patch(pod, old)
	// Kueue would log the warning on each of its reconciles.
	if !strings.HasPrefix(req.UserInfo.Username, "system:") {
		response = response.WithWarnings("the Pod belongs to a multi-cluster queue, so it keeps its scheduling gate, labels and annotations")
	}
	return response, err
}

// queueOfService is for a service's Pod that Kueue has not labelled yet.
func (h podGate) queueOfService(ctx context.Context, key adapters.Key) (string, error) {
	kind := h.kinds.For(key.Kind)
	if kind == nil || key.Name == "" {
		return "", nil
	}
	service := &metav1.PartialObjectMetadata{}
	service.SetGroupVersionKind(kind.GVK)
	err := h.router.Live.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, service)
	return service.Labels[constants.QueueLabel], client.IgnoreNotFound(err)
}
