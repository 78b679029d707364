package integration

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/multikueue-dev/dispatcher/config"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("The service's process", func() {
	// rewriteConfig changes the file of the stopped dispatcher behind the chart's back, for this spec.
	rewriteConfig := func(change func(*config.Configuration)) {
		GinkgoHelper()
		path := Dispatcher.Replicas[0].ConfigPath
		cfg, err := config.Load(path)
		Expect(err).NotTo(HaveOccurred())
		change(cfg)
		content, err := yaml.Marshal(cfg)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(path, content, 0o600)).To(Succeed())
	}
	restoreAfterwards := func() { DeferCleanup(Dispatcher.Restart, Ctx, Dispatcher.Options) }

	It("does not start with an unknown framework, and lists the known ones", func() {
		restoreAfterwards()
		Expect(Dispatcher.Stop()).To(Succeed())
		rewriteConfig(func(c *config.Configuration) { c.Integrations.Frameworks = []string{"batch/jobs"} })
		Expect(Dispatcher.Start(Ctx)).To(MatchError(Says(`unknown framework "batch/jobs"`, "ray.io/rayjob")))
	})

	It("issues a webhook certificate that the API server trusts under the Service's name", func() {
		t := NewTenant()
		hooks := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: config.Name}}
		restoreAfterwards()
		DeferCleanup(Delete, Management, hooks)
		Expect(Dispatcher.Configure(Ctx, sandbox.DispatcherOptions{Values: []string{"config: {internalCertManagement: {enable: true}}"}})).To(Succeed())
		volume := GinkgoT().TempDir()
		rewriteConfig(func(c *config.Configuration) { c.Webhook.CertDir = volume })
		port := int32(netip.MustParseAddrPort(Dispatcher.Webhooks.Address()).Port())
		Edit(Management, hooks, func(c *admissionv1.MutatingWebhookConfiguration) {
			c.Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: sandbox.Namespace, Name: config.Name, Path: new("/jobs"), Port: &port},
			}
		})
		ready := make(chan error, 1)
		go func() { ready <- Dispatcher.Start(Ctx) }()

		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: config.Name + "-webhook-cert"}}
		Eventually(Live(Management, secret)).Should(HaveField("Data", HaveKey("tls.crt")))
		Expect(ready).NotTo(Receive(), "it must not be ready before it can serve")

		By("mounting the Secret, as the kubelet would")
		for name, content := range Get(Management, secret).Data {
			Expect(os.WriteFile(filepath.Join(volume, name+".new"), content, 0o600)).To(Succeed())
		}
		for _, name := range []string{"tls.key", "tls.crt"} {
			Expect(os.Rename(filepath.Join(volume, name+".new"), filepath.Join(volume, name))).To(Succeed())
		}
		Eventually(ready).Should(Receive(Succeed()))

		job := t.Job("trusted")
		Eventually(func() error { return Management.Create(Ctx, job) }).Should(Succeed())
		ExpectSucceeded(job)
	})

	Context("with two replicas", func() {
		BeforeEach(func() {
			// The pasted name must not make us take Kueue's Lease.
			ReconfigureReplicas(2, "config: {leaderElection: {resourceName: c1f6bfd2.kueue.x-k8s.io}}")
		})

		It("admits jobs through either, and goes on when the leader is killed or shut down", Timed, func() {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: config.Name}}
			first, second := Dispatcher.Replicas[0], Dispatcher.Replicas[1]
			Expect(second.Stop()).To(Succeed())
			t := NewTenant()
			before := Submit(t.Job("before", KeepRunning))
			worker := ExpectRunning(before)
			copyUID := Get(worker, before).UID
			holder := *Get(Management, lease).Spec.HolderIdentity
			started := time.Now()
			Expect(second.Start(Ctx)).To(Succeed())

			first.Kill()
			killed := time.Now()
			during := t.Job("during")
			// A call may still meet a connection to the dead replica.
			Eventually(func() error { return Management.Create(Ctx, during) }).Should(Succeed())
			Expect(Get(Management, lease).Spec.HolderIdentity).To(HaveValue(Equal(holder)), "the standby should admit the job before it leads")
			ExpectAdmitted(during)
			Took("from the leader's death to a job dispatched by the standby", time.Since(killed), 20*time.Second)
			Expect(Get(worker, before).UID).To(Equal(copyUID))
			Expect(slices.DeleteFunc(RequestsSince(started, Management), func(r sandbox.Request) bool {
				return r.Resource != "admissionchecks" || r.Verb != "create"
			})).To(BeEmpty(), "a new leader needs no probe")

			Expect(second.Stop()).To(Succeed())
			Expect(Get(Management, lease).Spec.HolderIdentity).To(HaveValue(BeEmpty()), "a leader that is shut down gives up its Lease")
			Expect(first.Start(Ctx)).To(Succeed())
			LetSucceed(before)
			ExpectSucceeded(before)
		})
	})
})
