package apiserver

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

const (
	readTimeout = 20 * time.Second
	// Each read lists a namespace on a worker, in the process that also dispatches.
	readsAtOnce = 8
)

// family is our copy of a job on its worker, and all that descends from it. Nothing else there
// is shown: names and labels prove nothing, since the worker has users of its own.
type family struct {
	worker  *remote
	job     v1alpha1.Job
	members sets.Set[types.UID]
	pods    []corev1.Pod
}

// family reads it from the worker. With onlyPod, other Pods may be left out.
func (s *server) family(ctx context.Context, namespace, name, onlyPod string) (*family, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return nil, apierrors.NewTooManyRequests("the dispatcher is busy reading workers for others", 1)
	}
	defer s.reads.Release(1)
	j, err := s.jobs.get(namespace, name)
	if err != nil {
		return nil, err
	}
	d, key := j.summary(), j[0].key
	kind := s.kinds.For(key.Kind)
	switch {
	case d.Cluster == "":
		return nil, notFound("%s is %s, and is on no worker; see kubectl multikueue why %[1]s", d.Job, d.State)
	case kind == nil:
		return nil, notFound("%s", s.kinds.Disabled(key, nil))
	}
	originals, err := s.originals(ctx, j, kind)
	if err != nil {
		return nil, err
	}
	cluster, err := s.cluster(ctx, d.Cluster)
	if err != nil {
		return nil, err
	}
	w, err := s.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	candidates, others, pods, err := s.readNamespace(ctx, w, key, kind, onlyPod)
	if err != nil {
		return nil, w.failed(ctx, err)
	}

	f := &family{worker: w, job: d.Job, members: j.copies(candidates, originals, s.config.MultiKueue.Origin)}
	if len(f.members) == 0 && onlyPod == "" {
		if d.State == v1alpha1.Succeeded || d.State == v1alpha1.Failed {
			return nil, notFound("%s has ended, and its copy is gone from %s, which keeps it for %s", d.Job, w.name, s.config.MultiKueue.FinishedCopyRetention.Duration)
		}
		return nil, notFound("%s is %s, and has no copy on %s at this moment", d.Job, d.State, w.name)
	}
	addDescendants(f.members, others)
	f.pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !f.members.Has(pod.UID) })
	return f, nil
}

// originals returns the UIDs of the management job's objects, by name.
func (s *server) originals(ctx context.Context, j job, kind *adapters.Kind) (map[string]types.UID, error) {
	key, uids := j[0].key, map[string]types.UID{}
	if key.PodGroup {
		for _, owner := range j.lead().OwnerReferences {
			uids[owner.Name] = owner.UID
		}
		return uids, nil
	}
	// A Workload outlives its job for a moment, and must not open a namesake's logs to the next.
	var original metav1.PartialObjectMetadata
	original.SetGroupVersionKind(kind.GVK)
	err := s.live.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, &original)
	uids[key.Name] = original.UID
	return uids, err
}

// readNamespace returns what may be the copy, and what may descend from it. It takes a request
// for each kind, however many jobs the namespace has.
func (s *server) readNamespace(ctx context.Context, w *remote, key adapters.Key, kind *adapters.Kind, onlyPod string) (candidates, others []*metav1.ObjectMeta, pods []corev1.Pod, err error) {
	var options metav1.ListOptions
	if kind == adapters.Pod && !key.PodGroup {
		onlyPod = key.Name
	}
	// A LeaderWorkerSet's workers descend from their leader Pod.
	if onlyPod != "" && !kind.Divisible {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", onlyPod).String()
	}
	list, err := w.CoreV1().Pods(key.Namespace).List(ctx, options)
	if err != nil {
		return nil, nil, nil, err
	}
	for i := range list.Items {
		others = append(others, &list.Items[i].ObjectMeta)
	}
	if kind == adapters.Pod {
		return others, nil, list.Items, nil
	}
	top, err := w.metadata.Resource(kind.GVR()).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, nil, client.IgnoreNotFound(err)
	}
	for _, resource := range s.children[kind.Framework] {
		children, err := w.metadata.Resource(resource).Namespace(key.Namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, nil, nil, err
		}
		for i := range children.Items {
			others = append(others, &children.Items[i].ObjectMeta)
		}
	}
	return []*metav1.ObjectMeta{&top.ObjectMeta}, others, list.Items, nil
}

// copies picks our copies of this very job.
func (j job) copies(candidates []*metav1.ObjectMeta, originals map[string]types.UID, origin string) sets.Set[types.UID] {
	workloads := map[string]types.UID{}
	for _, wl := range j {
		if slices.ContainsFunc(wl.OwnerReferences, func(owner metav1.OwnerReference) bool { return originals[owner.Name] == owner.UID }) {
			workloads[wl.Name] = wl.UID
		}
	}
	copies := sets.New[types.UID]()
	for _, c := range candidates {
		original, ok := originals[c.Name]
		if ok && c.Labels[kueue.MultiKueueOriginLabel] == origin && adapters.IsCopyOf(&api.Object{ObjectMeta: *c}, original, workloads) {
			copies.Insert(c.UID)
		}
	}
	return copies
}

func addDescendants(members sets.Set[types.UID], objects []*metav1.ObjectMeta) {
	owned := map[types.UID][]types.UID{}
	for _, o := range objects {
		for _, owner := range o.OwnerReferences {
			owned[owner.UID] = append(owned[owner.UID], o.UID)
		}
	}
	for queue := members.UnsortedList(); len(queue) > 0; queue = queue[1:] {
		for _, child := range owned[queue[0]] {
			if !members.Has(child) {
				members.Insert(child)
				queue = append(queue, child)
			}
		}
	}
}
