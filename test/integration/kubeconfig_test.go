package integration

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
)

var _ = Describe("A worker's kubeconfig", func() {
	var secret *corev1.Secret
	store := func(kubeconfig []byte) {
		GinkgoHelper()
		Edit(Management, secret, func(s *corev1.Secret) { s.Data[kueue.MultiKueueConfigSecretKey] = kubeconfig })
	}
	expectInactive := func(reason string, phrases ...string) {
		GinkgoHelper()
		Eventually(ClusterCondition(Worker1, kueue.MultiKueueClusterActive)).Should(And(
			HaveField("Status", metav1.ConditionFalse), HaveField("Reason", reason), HaveField("Message", Says(phrases...))))
	}
	// expectUntouched restores the kubeconfig, and has the same copy of the job give the result.
	expectUntouched := func(job *batchv1.Job, copyUID types.UID) {
		GinkgoHelper()
		Expect(Dispatcher.Join(Ctx, Worker1)).To(Succeed())
		ExpectActive(Worker1)
		LetSucceed(job)
		ExpectSucceeded(job)
		Expect(Get(Worker1, job).UID).To(Equal(copyUID))
	}
	BeforeEach(func() {
		secret = Get(Management, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "kueue-system", Name: Worker1.Name}})
		DeferCleanup(func() {
			Expect(Dispatcher.Join(Ctx, Worker1)).To(Succeed())
			ExpectActive(Worker1)
		})
	})

	It("may be broken, removed and replaced while a job runs on untouched", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		job := Submit(tenant.Job("train", KeepRunning))
		running := Get(ExpectRunning(job), job)

		insecure, err := clientcmd.Load(secret.Data[kueue.MultiKueueConfigSecretKey])
		Expect(err).NotTo(HaveOccurred())
		for _, cluster := range insecure.Clusters {
			cluster.InsecureSkipTLSVerify = true
		}
		data, err := clientcmd.Write(*insecure)
		Expect(err).NotTo(HaveOccurred())
		store(data)
		expectInactive("InsecureKubeConfig", "insecure-skip-tls-verify")
		Eventually(Live(Management, tenant.Check())).Should(HaveField("Status.Conditions",
			ContainElement(And(HaveField("Type", kueue.AdmissionCheckActive), HaveField("Status", metav1.ConditionFalse)))))

		data, err = Worker1.LinkKubeconfig("expired")
		Expect(err).NotTo(HaveOccurred())
		store(data)
		expectInactive("ClientConnectionFailed", "rejects the credentials")

		Delete(Management, secret)
		expectInactive("BadKubeConfig", "Secret kueue-system/"+Worker1.Name, "not found")

		expectUntouched(job, running.UID)
	})

	It("is refused under a second name, also when only that one reaches it after a restart, and the worker's job runs on untouched", func() {
		job := Submit(NewTenant(On(Worker1, Plenty)).Job("train", KeepRunning))
		running := Get(ExpectRunning(job), job)

		twin := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: "a-twin"}}
		Expect(Management.Register(Ctx, twin.Name, secret.Data[kueue.MultiKueueConfigSecretKey])).To(Succeed())
		DeferCleanup(func() {
			Delete(Management, twin)
			ExpectGone(Management, twin)
			Delete(Management, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: twin.Name}})
		})
		refused := HaveField("Status.Conditions", ContainElement(And(
			HaveField("Type", kueue.MultiKueueClusterActive), HaveField("Reason", "AlreadyRegistered"), HaveField("Message", Says(Worker1.Name)))))
		Eventually(Live(Management, twin)).Should(refused)

		Dispatcher.Kill()
		Delete(Management, secret)
		Expect(Dispatcher.Start(Ctx)).To(Succeed())
		ExpectEvent(job, "WorkerUnreachable")
		Consistently(Live(Management, twin)).Should(refused)

		expectUntouched(job, running.UID)
	})

	It("may be a file, which is read again when it changes", func() {
		tenant := NewTenant(On(Worker1, Plenty))
		path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		cluster := &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: Worker1.Name}}
		locate := func(where kueue.KubeConfig) {
			Edit(Management, cluster, func(c *kueue.MultiKueueCluster) { c.Spec.ClusterSource.KubeConfig = &where })
		}
		// The file goes before the harness removes the job's copy.
		defer locate(*Get(Management, cluster).Spec.ClusterSource.KubeConfig)
		locate(kueue.KubeConfig{LocationType: kueue.PathLocationType, Location: path})
		expectInactive("BadKubeConfig", path)

		Expect(os.WriteFile(path, secret.Data[kueue.MultiKueueConfigSecretKey], 0o600)).To(Succeed())
		ExpectActive(Worker1)
		ExpectSucceeded(Submit(tenant.Job("train")))
	})
})
