package workers

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/cli/display"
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

func TestJoinWaitsOnlyForADispatcherThatIsUnavailable(t *testing.T) {
	unavailable, forbidden := apierrors.NewServiceUnavailable("not yet"), errors.New("forbidden")
	for name, c := range map[string]struct {
		timeout, faultLasts, took time.Duration
		fault, want               error
	}{
		"answers at once":   {timeout: time.Minute},
		"answers in time":   {timeout: time.Minute, faultLasts: 30 * time.Second, took: 30 * time.Second, fault: unavailable},
		"answers too late":  {timeout: time.Minute, faultLasts: time.Hour, took: time.Minute, fault: unavailable, want: unavailable},
		"is not waited for": {faultLasts: time.Second, fault: unavailable, want: unavailable},
		"refuses":           {timeout: time.Minute, faultLasts: time.Second, fault: forbidden, want: forbidden},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, start := NewWithT(t), time.Now()
				j := joining{membership: membership{out: display.New(io.Discard), timeout: c.timeout}}
				err := j.awaitDispatcher(t.Context(), func(context.Context) (map[string]string, error) {
					if time.Since(start) < c.faultLasts {
						return nil, c.fault
					}
					return map[string]string{"gpu": "id"}, nil
				})
				g.Expect(errors.Is(err, c.want)).To(BeTrue(), "got %v", err)
				if c.want == nil {
					g.Expect(j.seen).To(HaveKeyWithValue("gpu", "id"))
				}
				g.Expect(time.Since(start)).To(BeNumerically("~", c.took, pollInterval))
			})
		})
	}
}
