package workers

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

func TestAStoredClaimHoldsByItsID(t *testing.T) {
	for _, c := range []struct {
		message, id string
		sole        bool
		holder      string
	}{
		{`It stands for the cluster with the ID "a1"`, "a1", true, "first"},
		{`Other words for "a1"`, "a1", true, "first"},
		{`It stands for the cluster with the ID "a \"1\""`, `a "1"`, true, "first"},
		{`It stands for the cluster with the ID "a12"`, "a1", true, "second"},
		{`It stands for the cluster with the ID "a1"`, "a1", false, "second"},
		{"a1", "a1", true, "second"},
	} {
		first := kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: "first"}}
		set(&first, api.SoleNameCondition, c.sole, "SoleName", c.message)
		fleet := &Fleet{claims: map[string]string{}}
		NewWithT(t).Expect(fleet.claim("second", c.id, []kueue.MultiKueueCluster{first})).To(Equal(c.holder), c.message)
	}
}
