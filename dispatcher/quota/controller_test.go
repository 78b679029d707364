package quota

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestADeletedQueuesFailureIsForgotten(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := kueue.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	c := &controller{
		client:  fake.NewClientBuilder().WithScheme(scheme).Build(),
		retryAt: map[types.UID]time.Time{"long ago": time.Now().Add(-time.Hour), "just now": time.Now().Add(time.Hour)},
	}
	if err := c.pass(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, kept := c.retryAt["just now"]; !kept || len(c.retryAt) != 1 {
		t.Errorf("got %v, want only the wait that still runs", c.retryAt)
	}
}
