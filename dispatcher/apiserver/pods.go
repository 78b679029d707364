package apiserver

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/flushwriter"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// logParameters go to the worker, which validates them. insecureSkipTLSVerifyBackend is not among them.
var logParameters = []string{"container", "follow", "previous", "sinceSeconds", "sinceTime", "timestamps", "tailLines", "limitBytes"}

func (s *server) listPods(r *http.Request) (*v1alpha1.PodList, error) {
	f, err := s.family(r.Context(), r.PathValue("namespace"), r.PathValue("name"), "")
	if err != nil {
		return nil, err
	}
	list := &v1alpha1.PodList{TypeMeta: typeMeta("PodList"), Cluster: f.worker.name, Items: make([]v1alpha1.Pod, len(f.pods))}
	for i := range f.pods {
		list.Items[i] = describePod(&f.pods[i])
		list.Items[i].Leads = leads(f.job, &f.pods[i])
	}
	return list, nil
}

func describePod(pod *corev1.Pod) v1alpha1.Pod {
	p := v1alpha1.Pod{
		Name: pod.Name, UID: pod.UID, Created: pod.CreationTimestamp, Node: pod.Spec.NodeName,
		Phase: string(pod.Status.Phase), Status: cmp.Or(podReason(pod), string(pod.Status.Phase)),
	}
	for _, c := range pod.Spec.Containers {
		if c.Name == pod.Annotations[defaultContainerAnnotation] {
			p.Containers = slices.Insert(p.Containers, 0, c.Name)
		} else {
			p.Containers = append(p.Containers, c.Name)
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		p.Restarts += c.RestartCount
		if c.Ready {
			p.Ready++
		}
	}
	return p
}

// leads knows that an MPIJob's launcher and a RayJob's submitter are batch Jobs.
func leads(job v1alpha1.Job, pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "Job" && job.Kind != "Job" ||
		pod.Labels["training.kubeflow.org/job-role"] == "master" || pod.Labels["ray.io/node-type"] == "head" && job.Kind != "RayJob"
}

// podReason is what tells more than the phase, if anything does.
func podReason(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		return "Terminating"
	}
	if pod.Status.Reason != "" {
		return pod.Status.Reason
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil {
			return c.State.Waiting.Reason
		}
		if c.State.Terminated != nil && c.State.Terminated.ExitCode != 0 && pod.Status.Phase != corev1.PodSucceeded {
			return c.State.Terminated.Reason
		}
	}
	return ""
}

func (s *server) listEvents(r *http.Request) (*v1alpha1.EventList, error) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	f, err := s.family(ctx, r.PathValue("namespace"), r.PathValue("name"), "")
	if err != nil {
		return nil, err
	}
	events, err := f.worker.CoreV1().Events(r.PathValue("namespace")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, f.worker.failed(ctx, err)
	}
	list := &v1alpha1.EventList{TypeMeta: typeMeta("EventList"), Cluster: f.worker.name, Items: []v1alpha1.Event{}}
	for i := range events.Items {
		if e := &events.Items[i]; f.members.Has(e.InvolvedObject.UID) {
			list.Items = append(list.Items, v1alpha1.EventOf(e))
		}
	}
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.Event) int { return a.Time.Compare(b.Time.Time) })
	return list, nil
}

func (s *server) streamLog(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	pod := query.Get("pod")
	if pod == "" {
		return apierrors.NewBadRequest("the parameter pod is required")
	}
	f, err := s.family(r.Context(), r.PathValue("namespace"), r.PathValue("name"), pod)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(f.pods, func(p corev1.Pod) bool { return p.Name == pod }) {
		return notFound("%s has no Pod %q on %s", f.job, pod, f.worker.name)
	}
	request := f.worker.CoreV1().Pods(r.PathValue("namespace")).GetLogs(pod, &corev1.PodLogOptions{})
	for _, name := range logParameters {
		if query.Has(name) {
			request.Param(name, query.Get(name))
		}
	}
	// The answer has a deadline, and the stream that follows has none.
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	deadline := time.AfterFunc(readTimeout, func() { cancel(context.DeadlineExceeded) })
	stream, err := request.Stream(ctx)
	deadline.Stop()
	if err != nil {
		return f.worker.failed(ctx, err)
	}
	defer func() { _ = stream.Close() }()

	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(http.StatusOK)
	_ = http.NewResponseController(w).Flush() // a caller that has gone fails the copy as well
	if _, err := io.Copy(flushwriter.Wrap(w), stream); err != nil {
		// A log that was cut must not end like one that is complete.
		panic(http.ErrAbortHandler)
	}
	return nil
}
