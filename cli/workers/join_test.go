package workers

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestJoinDoesNotTakeTheOldKubeconfigsWordForTheNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, scheme := NewWithT(t), runtime.NewScheme()
		g.Expect(kueue.AddToScheme(scheme)).To(Succeed())
		kube := fake.NewClientBuilder().WithScheme(scheme).WithObjects(&kueue.MultiKueueCluster{
			ObjectMeta: metav1.ObjectMeta{Name: "gpu"},
			Status:     kueue.MultiKueueClusterStatus{Conditions: []metav1.Condition{{Type: kueue.MultiKueueClusterActive, Status: metav1.ConditionTrue}}},
		}).Build()
		await := func(replaced bool, reached string) error {
			j := joining{membership: membership{name: "gpu", kube: kube, timeout: time.Minute}, replaced: replaced}
			return j.awaitActive(t.Context(), "id", "https://gpu.example", func(context.Context) (map[string]string, error) {
				return map[string]string{"gpu": reached}, nil
			})
		}
		g.Expect(await(true, "")).To(MatchError(HavePrefix("gpu is not Active after 1m0s: the new kubeconfig does not lead to it")))
		g.Expect(await(true, "id")).To(Succeed())
		g.Expect(await(false, "")).To(Succeed())
	})
}
