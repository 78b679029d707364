package integration

import (
	"encoding/json"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/adapters"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// futureField is added to the CRDs' spec and status, as an operator newer than this build would.
const futureField = "futureField"

var everyKindServed bool

// useEveryKind gives the management cluster, Worker1 and Worker2 every kind, and enables them in the dispatcher.
func useEveryKind(values ...string) {
	GinkgoHelper()
	if !everyKindServed {
		serveEveryKind(Management, Worker1, Worker2)
		everyKindServed = true
	}
	frameworks, err := json.Marshal(adapters.Frameworks())
	Expect(err).NotTo(HaveOccurred())
	Reconfigure(append(values, fmt.Sprintf(
		"config: {integrations: {frameworks: %s}, multiKueue: {externalFrameworks: [{name: Widget.v1.example.com}]}}", frameworks))...)
}

func serveEveryKind(clusters ...*sandbox.Cluster) {
	crds, err := sandbox.CRDs(Ctx, adapters.Frameworks()...)
	Expect(err).NotTo(HaveOccurred())
	crds = slices.DeleteFunc(append(crds, widgetCRD()), func(crd *sandbox.CRD) bool { return crd.Spec.Versions[0].Subresources == nil })
	for _, cluster := range clusters {
		for _, crd := range crds {
			addFutureField(crd)
			if _, err := Live(cluster, crd)(); err == nil {
				Edit(cluster, crd, addFutureField)
			}
		}
	}
	var group errgroup.Group
	for _, cluster := range clusters {
		group.Go(func() error {
			if err := cluster.CreateCRDs(Ctx, crds...); err != nil {
				return err
			}
			if err := cluster.Serve(Ctx, adapters.Frameworks()...); err != nil {
				return err
			}
			return cluster.Run(Ctx, sandbox.JobSet, sandbox.LeaderWorkerSet)
		})
	}
	Expect(group.Wait()).To(Succeed())
}

func addFutureField(crd *sandbox.CRD) {
	for _, part := range []string{"spec", "status"} {
		if known := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part].Properties; known != nil {
			known[futureField] = apiextensionsv1.JSONSchemaProps{Type: "string"}
		}
	}
}

// allowJAXJobCopies does for one spec what docs/kinds.md tells the admin of a worker to do.
func allowJAXJobCopies(worker *sandbox.Cluster) {
	validate := func(selector *metav1.LabelSelector) {
		webhooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "kueue-validating-webhook-configuration"}}
		Edit(worker, webhooks, func(c *admissionv1.ValidatingWebhookConfiguration) {
			i := slices.IndexFunc(c.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == "vjaxjob.kb.io" })
			c.Webhooks[i].ObjectSelector = selector
		})
	}
	validate(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: kueue.MultiKueueOriginLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}})
	DeferCleanup(validate, &metav1.LabelSelector{})
}

// widgetCRD is a kind that only multiKueue.externalFrameworks tells the dispatcher of.
func widgetCRD() *sandbox.CRD {
	return &sandbox.CRD{ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"}, Spec: apiextensionsv1.CustomResourceDefinitionSpec{
		Group: "example.com", Scope: apiextensionsv1.NamespaceScoped,
		Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: "v1", Served: true, Storage: true,
			Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}},
		}},
	}}
}
