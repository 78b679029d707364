package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	climanagement "github.com/multikueue-dev/dispatcher/cli/management"
)

// cluster is reached as its admin.
type cluster struct {
	client.Client
	clientset                kubernetes.Interface
	name, kubeconfig, server string
}

func connect(name, kubeconfig string) *cluster {
	GinkgoHelper()
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	kube, err := climanagement.NewClient(cfg)
	Expect(err).NotTo(HaveOccurred())
	return &cluster{Client: kube, clientset: kubernetes.NewForConfigOrDie(cfg), name: name, kubeconfig: kubeconfig}
}

// GomegaString keeps credentials out of a failure's message.
func (c *cluster) GomegaString() string { return c.name }

func (c *cluster) join(more ...string) []string {
	return append([]string{"join", c.name, "--worker-kubeconfig", c.kubeconfig, "--worker-server", c.server}, more...)
}

func (c *cluster) leave(more ...string) []string {
	return append([]string{"leave", c.name, "--worker-kubeconfig", c.kubeconfig, "--timeout=2m"}, more...)
}

// create takes a format for YAML documents, in which RUN stands for this run's name.
// Its objects go when the spec, or the suite, ends.
func (c *cluster) create(format string, args ...any) {
	GinkgoHelper()
	for document := range strings.SplitSeq(strings.ReplaceAll(fmt.Sprintf(format, args...), "RUN", run), "\n---\n") {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(document), object)).To(Succeed())
		Expect(c.Create(ctx, object)).To(Succeed())
		DeferCleanup(func() {
			Expect(client.IgnoreNotFound(c.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)))).To(Succeed())
		})
	}
}

func (c *cluster) has(object client.Object) error {
	return c.Get(ctx, client.ObjectKeyFromObject(object), object)
}

func (c *cluster) pods(namespace string) []corev1.Pod {
	GinkgoHelper()
	var list corev1.PodList
	Expect(c.List(ctx, &list, client.InNamespace(namespace))).To(Succeed())
	return list.Items
}

func (c *cluster) createQueues(spec string) {
	GinkgoHelper()
	c.create(clusterQueue, spec)
	for _, t := range []tenant{alice, bob} {
		c.create(namespace, t.namespace)
		c.create(localQueue, t.namespace, "queue")
		Eventually(c.has).WithArguments(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: "default"}}).Should(Succeed())
	}
}

// A worker has 2 CPUs to give, and the management cluster 50.
const (
	workerQueue = `preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: RUN, resources: [{name: cpu, nominalQuota: 2}, {name: memory, nominalQuota: 8Gi}]}]}]`
	managementQueue = `admissionChecksStrategy: {admissionChecks: [{name: RUN}]}
  resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: RUN, resources: [{name: cpu, nominalQuota: 50}, {name: memory, nominalQuota: 1Ti}]}]}]`
)

const clusterQueue = `apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: RUN}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: RUN-urgent}
value: 1000
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: RUN}
spec:
  namespaceSelector: {}
  %s`

const admissionCheck = `apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata: {name: RUN}
spec: {clusters: [%s]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: RUN}
spec:
  controllerName: kueue.x-k8s.io/multikueue
  parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: RUN}`

const namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`

const localQueue = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {namespace: %s, name: %s}, spec: {clusterQueue: RUN}}`

const roleBinding = `apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: %s, name: %[2]s-%[3]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[3]s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %[2]s}]`
