package apiserver

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/dispatcher/mirror"
)

// workload is a management Workload, and the unit that it belongs to.
type workload struct {
	*kueue.Workload
	key adapters.Key
}

func workloadOf(wl *kueue.Workload) *workload {
	return &workload{Workload: wl, key: adapters.KeyOfWorkload(wl)}
}

// job is the Workloads of one unit of dispatch. It is never empty, and never changed.
type job []*workload

// jobIndex has every job of the management cluster, by the name of its Dispatch.
type jobIndex struct {
	mirror *mirror.Workloads

	mu    sync.RWMutex
	jobs  map[types.NamespacedName]job
	byUID map[types.UID]*workload
}

func newJobIndex(workloads *mirror.Workloads) *jobIndex {
	return &jobIndex{mirror: workloads, jobs: map[types.NamespacedName]job{}, byUID: map[types.UID]*workload{}}
}

func (wl *workload) dispatchName() types.NamespacedName {
	return types.NamespacedName{Namespace: wl.Namespace, Name: wl.key.Job().DispatchName()}
}

func (x *jobIndex) file(before, after *mirror.Workload) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if before != nil {
		name := workloadOf(&before.Workload).dispatchName()
		delete(x.byUID, before.UID)
		x.jobs[name] = slices.DeleteFunc(slices.Clone(x.jobs[name]), func(wl *workload) bool { return wl.UID == before.UID })
		if len(x.jobs[name]) == 0 {
			delete(x.jobs, name)
		}
	}
	if after != nil {
		wl := workloadOf(&after.Workload)
		name := wl.dispatchName()
		x.byUID[wl.UID] = wl
		x.jobs[name] = append(slices.Clip(x.jobs[name]), wl)
	}
}

// ready keeps a mirror that is still filling from passing for an empty cluster.
func (x *jobIndex) ready() error {
	if !x.mirror.Ready() {
		return apierrors.NewTooManyRequests("the dispatcher has not read the management cluster's Workloads yet", 1)
	}
	return nil
}

// list returns the jobs of a namespace, or all, in order.
func (x *jobIndex) list(namespace string) []job {
	x.mu.RLock()
	defer x.mu.RUnlock()
	var names []types.NamespacedName
	for name := range x.jobs {
		if namespace == "" || namespace == name.Namespace {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b types.NamespacedName) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	jobs := make([]job, len(names))
	for i, name := range names {
		jobs[i] = x.jobs[name]
	}
	return jobs
}

func (x *jobIndex) get(namespace, name string) (job, error) {
	if err := x.ready(); err != nil {
		return nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if j := x.jobs[types.NamespacedName{Namespace: namespace, Name: name}]; j != nil {
		return j, nil
	}
	kind, name, _ := strings.Cut(name, ":")
	return nil, notFound("Kueue has no %s %q in the namespace %q; check that it exists and has the label kueue.x-k8s.io/queue-name", kind, name, namespace)
}

func (x *jobIndex) workload(uid types.UID) *workload {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.byUID[uid]
}
