package harness

import (
	"reflect"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// Create creates an object on a cluster, and returns it as stored.
func Create[T client.Object](cluster *sandbox.Cluster, object T) T {
	GinkgoHelper()
	Expect(cluster.Create(Ctx, object)).To(Succeed())
	return object
}

// Live returns a function, for Eventually, that reads the object of the same kind and name on a
// cluster. On a worker that is the job's copy.
func Live[T client.Object](cluster *sandbox.Cluster, like T) func() (T, error) {
	return func() (T, error) {
		// Decoding into a used object would keep the fields that the server has since dropped.
		fresh := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
		fresh.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
		return fresh, cluster.Get(Ctx, client.ObjectKeyFromObject(like), fresh)
	}
}

// Get waits until a cluster has an object of the same kind and name, and returns it.
func Get[T client.Object](cluster *sandbox.Cluster, like T) (object T) {
	GinkgoHelper()
	Eventually(func() (err error) {
		object, err = Live(cluster, like)()
		return err
	}).Should(Succeed(), "on %s", cluster)
	return object
}

// Edit changes the object of the same kind and name on a cluster.
func Edit[T client.Object](cluster *sandbox.Cluster, like T, change func(T)) {
	GinkgoHelper()
	Expect(edit(cluster, like, change, func(object T, patch client.Patch) error { return cluster.Patch(Ctx, object, patch) })).To(Succeed())
}

// EditStatus is Edit for the status.
func EditStatus[T client.Object](cluster *sandbox.Cluster, like T, change func(T)) {
	GinkgoHelper()
	Expect(edit(cluster, like, change, func(object T, patch client.Patch) error { return cluster.Status().Patch(Ctx, object, patch) })).To(Succeed())
}

func edit[T client.Object](cluster *sandbox.Cluster, like T, change func(T), write func(T, client.Patch) error) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		object, err := Live(cluster, like)()
		if err != nil {
			return err
		}
		patch := client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
		change(object)
		return write(object, patch)
	})
}

// Delete deletes an object and, as kubectl does, what it owns.
func Delete(cluster *sandbox.Cluster, object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(cluster.Delete(Ctx, object, background))).To(Succeed())
}

var background = client.PropagationPolicy("Background")

// ExpectGone waits until a cluster has no object of the same kind and name.
func ExpectGone(cluster *sandbox.Cluster, like client.Object) {
	GinkgoHelper()
	Eventually(func() error {
		_, err := Live(cluster, like)()
		return err
	}).Should(MatchError(func(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }, "not found"), "%s should be gone from %s", like.GetName(), cluster)
}
