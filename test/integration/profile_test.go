package integration

import (
	"fmt"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("ClusterProfile", Ordered, ContinueOnFailure, func() {
	const leaked = "not-for-any-status"
	// Each provider prints the file of its name.
	output := func(provider string) string { return filepath.Join(Fleet.Dir, provider+".credential") }
	configure := func() {
		provider := func(name string) string {
			return fmt.Sprintf("{name: %s, execConfig: {apiVersion: client.authentication.k8s.io/v1, command: cat, args: [%q], interactiveMode: Never}}", name, output(name))
		}
		Reconfigure(fmt.Sprintf("config: {multiKueue: {clusterProfile: {accessProviders: [%s, %s, %s]}}}", provider("vault"), provider("garbled"), provider("failing")))
	}
	useProfile := func(worker *sandbox.Cluster) {
		DeferCleanup(func() { Expect(Dispatcher.Join(Ctx, worker)).To(Succeed()) })
		Edit(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: worker.Name}}, func(c *kueue.MultiKueueCluster) {
			c.Spec.ClusterSource = kueue.ClusterSource{ClusterProfileRef: &kueue.ClusterProfileReference{Name: worker.Name}}
		})
	}
	createProfile := func(worker *sandbox.Cluster) *inventory.ClusterProfile {
		profile := Create(Management, &inventory.ClusterProfile{
			ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: worker.Name},
			Spec:       inventory.ClusterProfileSpec{ClusterManager: inventory.ClusterManager{Name: "sandbox"}},
		})
		DeferCleanup(func() { Delete(Management, profile) })
		return profile
	}
	offer := func(profile *inventory.ClusterProfile, worker *sandbox.Cluster, provider string) {
		EditStatus(Management, profile, func(p *inventory.ClusterProfile) {
			p.Status.AccessProviders = []inventory.AccessProvider{{
				Name: provider, Cluster: clientcmdv1.Cluster{Server: "https://" + worker.Link.Address(), CertificateAuthorityData: Fleet.CA()},
			}}
		})
	}
	expectFault := func(worker *sandbox.Cluster, phrases ...string) {
		GinkgoHelper()
		Eventually(ClusterCondition(worker, kueue.MultiKueueClusterActive)).Should(And(
			HaveField("Status", metav1.ConditionFalse), HaveField("Reason", "BadClusterProfile"), HaveField("Message", And(Says(phrases...), Not(ContainSubstring(leaked))))))
	}

	It("asks for an access provider when none is configured", func() {
		useProfile(Worker3)
		expectFault(Worker3, "multiKueue.clusterProfile.accessProviders")
	})

	Context("with access providers", func() {
		BeforeEach(configure)

		It("waits for the CRD and the profile, and then runs jobs with the provider's token", func() {
			token, err := Worker3.Token(Ctx, sandbox.Namespace, sandbox.Release)
			Expect(err).NotTo(HaveOccurred())
			credential := fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": %q}}`, token)
			Expect(os.WriteFile(output("vault"), []byte(credential), 0o600)).To(Succeed())

			useProfile(Worker3)
			expectFault(Worker3, "install the CRD clusterprofiles.multicluster.x-k8s.io")
			Expect(Management.InstallClusterProfiles(Ctx)).To(Succeed())
			expectFault(Worker3, "kueue-system/"+Worker3.Name, "does not exist")
			offer(createProfile(Worker3), Worker3, "vault")

			ExpectSucceeded(Submit(NewTenant(On(Worker3, Plenty)).Job("train")))
		})

		It("names what is wrong with a profile or its provider, and harms no other worker", func() {
			Expect(Management.InstallClusterProfiles(Ctx)).To(Succeed())
			Expect(os.WriteFile(output("garbled"), fmt.Appendf(nil, `{"kind": "Token", "status": {"token": %q}}`, leaked), 0o600)).To(Succeed())
			tenant := NewTenant(On(Worker3, Plenty), On(Worker4, Plenty))
			profile := createProfile(Worker3)
			useProfile(Worker3)

			offer(profile, Worker3, "unheard-of")
			expectFault(Worker3, "none of the configured providers (vault, garbled, failing)")
			offer(profile, Worker3, "failing")
			expectFault(Worker3, "gave no credentials", "exit code 1")
			offer(profile, Worker3, "garbled")
			expectFault(Worker3, "not a valid ExecCredential")

			ExpectRunning(Submit(tenant.Job("train", KeepRunning)), Worker4)
			Expect(os.ReadFile(Dispatcher.Replicas[0].LogPath)).NotTo(ContainSubstring(leaked))
		})
	})
})
