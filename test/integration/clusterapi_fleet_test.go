package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const capiNamespace = "fleet"

// capiFleet does what Cluster API's controllers would, and reads what discovery makes of it.
type capiFleet struct{}

// unregister leaves a worker as Cluster API would deliver it, until the spec ends.
func (f capiFleet) unregister(worker *sandbox.Cluster) {
	GinkgoHelper()
	strip := func() {
		for _, object := range f.identity() {
			Delete(worker, object)
		}
	}
	byHand := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}}
	DeferCleanup(func() {
		strip()
		Expect(Dispatcher.Join(Ctx, worker)).To(Succeed())
	})
	Delete(Management, byHand)
	ExpectGone(Management, byHand)
	strip()
}

func (capiFleet) identity() []client.Object {
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: sandbox.Release}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: sandbox.Release + "-worker"}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: sandbox.Release + "-worker"}},
	}
}

// create makes a selected Cluster whose control plane is not available yet.
func (f capiFleet) create(name string, changes ...func(*clusterv1.Cluster)) *clusterv1.Cluster {
	GinkgoHelper()
	cluster := &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: capiNamespace, Name: name, Labels: map[string]string{"batch": "yes"}},
		Spec:       clusterv1.ClusterSpec{Paused: new(false)},
	}
	for _, change := range changes {
		change(cluster)
	}
	Create(Management, cluster)
	DeferCleanup(func() {
		if _, err := Live(Management, cluster)(); err == nil {
			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Finalizers = nil })
		}
		Delete(Management, cluster)
		Eventually(func() map[string]string {
			worker, _ := Live(Management, f.worker(cluster))()
			return worker.Annotations
		}).ShouldNot(HaveKey(api.ClusterAPIClusterAnnotation))
	})
	return cluster
}

// provision makes a Cluster that is ready to be discovered.
func (f capiFleet) provision(name string, adminKubeconfig []byte, changes ...func(*clusterv1.Cluster)) *clusterv1.Cluster {
	GinkgoHelper()
	f.setAdminKubeconfig(name, adminKubeconfig)
	cluster := f.create(name, changes...)
	f.setAvailable(cluster)
	return cluster
}

func (capiFleet) setAvailable(cluster *clusterv1.Cluster) {
	GinkgoHelper()
	EditStatus(Management, cluster, func(c *clusterv1.Cluster) {
		meta.SetStatusCondition(&c.Status.Conditions, metav1.Condition{Type: clusterv1.ClusterControlPlaneAvailableCondition, Status: metav1.ConditionTrue, Reason: "Available"})
	})
}

func (capiFleet) adminKubeconfig(worker *sandbox.Cluster) []byte {
	GinkgoHelper()
	kubeconfig, err := worker.LinkKubeconfig(worker.Config.BearerToken)
	Expect(err).NotTo(HaveOccurred())
	return kubeconfig
}

func (capiFleet) setAdminKubeconfig(name string, kubeconfig []byte) {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: capiNamespace, Name: name + "-kubeconfig"}, Type: clusterv1.ClusterSecretType}
	Expect(controllerutil.CreateOrUpdate(Ctx, Management, secret, func() error {
		secret.Data = map[string][]byte{"value": kubeconfig}
		return nil
	})).Error().NotTo(HaveOccurred())
	DeferCleanup(func() { Delete(Management, secret) })
}

// expect waits for the reason of the Cluster's condition, which is empty while it has none.
func (capiFleet) expect(cluster *clusterv1.Cluster, reason string, phrases ...string) {
	GinkgoHelper()
	Eventually(func() metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(Get(Management, cluster).Status.Conditions, api.RegisteredCondition), metav1.Condition{})
	}).Should(And(HaveField("Reason", reason), HaveField("Message", Says(phrases...))), "Cluster %s", cluster.Name)
}

func (capiFleet) worker(cluster *clusterv1.Cluster) *kueue.MultiKueueCluster {
	return &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name}}
}

func (capiFleet) tokenSecret(cluster *clusterv1.Cluster) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: sandbox.Release + "-cluster-api-" + cluster.Name}}
}

func (f capiFleet) kubeconfig(cluster *clusterv1.Cluster) string {
	GinkgoHelper()
	return string(Get(Management, f.tokenSecret(cluster)).Data[kueue.MultiKueueConfigSecretKey])
}

func (f capiFleet) expectRenewal(cluster *clusterv1.Cluster) {
	GinkgoHelper()
	Eventually(f.kubeconfig).WithArguments(cluster).ShouldNot(Equal(f.kubeconfig(cluster)))
}
