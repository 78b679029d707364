package harness

import (
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// Version is an object at one moment.
type Version struct {
	*unstructured.Unstructured
	// Gone marks the last version of a deleted object.
	Gone bool
}

// History watches the objects of the same kind and namespace for the rest of the spec. The function
// that it returns lists every version so far, from those that existed at the call.
func History(cluster *sandbox.Cluster, like client.Object) func() []Version {
	GinkgoHelper()
	kind, err := cluster.GroupVersionKindFor(like)
	Expect(err).NotTo(HaveOccurred())
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	watcher, err := cluster.Watch(Ctx, list, client.InNamespace(like.GetNamespace()))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(watcher.Stop)

	var mu sync.Mutex
	var versions []Version
	watching := true
	go func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok {
				mu.Lock()
				versions = append(versions, Version{object, event.Type == watch.Deleted})
				mu.Unlock()
			}
		}
		mu.Lock()
		defer mu.Unlock()
		watching = false
	}()
	return func() []Version {
		GinkgoHelper()
		mu.Lock()
		defer mu.Unlock()
		Expect(watching).To(BeTrue(), "the watch of %s on %s has ended, so its history has a gap", kind.Kind, cluster)
		return slices.Clone(versions)
	}
}
