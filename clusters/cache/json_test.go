package cache

import (
	"encoding/json"
	"reflect"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/randfill"
)

// API types are written for encoding/json, whose rules for tags differ from those of json/v2.
func TestMirroredTypesDecodeAsWithTheStandardLibrary(t *testing.T) {
	g := NewWithT(t)
	filler := randfill.NewWithSeed(1).NumElements(1, 1).NilChance(0.1).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(1000), resource.DecimalSI)
		},
		func(*metav1.FieldsV1, randfill.Continue) {},
		func(*runtime.RawExtension, randfill.Continue) {},
		func(*apiextensionsv1.JSON, randfill.Continue) {},
	)
	for _, of := range []any{
		kueue.Workload{}, kueue.ClusterQueue{}, kueue.LocalQueue{}, kueue.Cohort{}, kueue.ResourceFlavor{},
		corev1.Namespace{}, clusterv1.Cluster{}, inventory.ClusterProfile{},
	} {
		fresh := func() any { return reflect.New(reflect.TypeOf(of)).Interface() }
		for range 20 {
			object, want, got := fresh(), fresh(), fresh()
			filler.Fill(object)
			data, err := json.Marshal(object)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(json.Unmarshal(data, want)).To(Succeed())
			g.Expect(Unmarshal(data, got)).To(Succeed())
			g.Expect(got).To(Equal(want))
		}
	}
}
