package integration

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("Cluster API discovery", Ordered, ContinueOnFailure, func() {
	var capi capiFleet
	BeforeAll(func() { Expect(Management.CreateNamespace(Ctx, capiNamespace)).To(Succeed()) })
	BeforeEach(func() {
		Reconfigure("config: {clusterAPI: {enable: true, namespaces: [" + capiNamespace + "], selector: {matchLabels: {batch: 'yes'}}}}")
	})
	dispatcherLog := func() (string, error) {
		log, err := os.ReadFile(Dispatcher.Replicas[0].LogPath)
		return string(log), err
	}

	It("runs as usual without Cluster API, says so, and begins when its CRD arrives", func() {
		ExpectSucceeded(Submit(NewTenant(On(Worker4, Plenty)).Job("as-usual")))
		Eventually(dispatcherLog).Should(ContainSubstring("Cluster API is not installed"))

		Expect(Management.InstallClusterAPI(Ctx)).To(Succeed())
		capi.expect(capi.create("early"), "WaitingForControlPlane")
	})

	Context("with its CRD", func() {
		BeforeEach(func() { Expect(Management.InstallClusterAPI(Ctx)).To(Succeed()) })

		It("runs jobs on a labelled Cluster under the narrow identity, renews its token, and moves the work when it is deleted", func() {
			capi.unregister(Worker3)
			tenant := CreateTenant(On(Worker3, Plenty), On(Worker4, "cpu=0"))
			Edit(Management, tenant.Config(), func(c *kueue.MultiKueueConfig) {
				c.Spec.Clusters = []string{Worker4.Name}
				c.Annotations = map[string]string{api.ClusterSelectorAnnotation: "batch=yes"}
			})
			began := time.Now()

			By("creating the Cluster and its Secret")
			capi.setAdminKubeconfig(Worker3.Name, capi.adminKubeconfig(Worker3))
			cluster := capi.create(Worker3.Name)
			capi.expect(cluster, "WaitingForControlPlane")
			ExpectGone(Management, capi.worker(cluster))
			capi.setAvailable(cluster)
			capi.expect(cluster, "Registered")
			job := Submit(tenant.Job("train", KeepRunning))
			ExpectRunning(job, Worker3)
			Expect(RequestsSince(began, Worker3)).To(ContainElement(And(HaveField("Verb", "create"), HaveField("Resource", "jobs"))))

			By("looking at what the dispatcher holds")
			kubeconfig := capi.kubeconfig(cluster)
			Expect(kubeconfig).NotTo(ContainSubstring(Worker3.Config.BearerToken))
			narrow, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
			Expect(err).NotTo(HaveOccurred())
			asDispatcher, err := client.New(narrow, client.Options{})
			Expect(err).NotTo(HaveOccurred())
			review := &authenticationv1.SelfSubjectReview{}
			Expect(asDispatcher.Create(Ctx, review)).To(Succeed())
			Expect(review.Status.UserInfo.Username).To(Equal(sandbox.DispatcherUser))
			Expect(asDispatcher.List(Ctx, &corev1.SecretList{})).To(MatchError(apierrors.IsForbidden, "forbidden"))
			payload, err := base64.RawURLEncoding.DecodeString(strings.Split(narrow.BearerToken, ".")[1])
			Expect(err).NotTo(HaveOccurred())
			var claims struct{ Iat, Exp int64 }
			Expect(json.Unmarshal(payload, &claims)).To(Succeed())
			Expect(claims.Exp - claims.Iat).To(BeEquivalentTo(3600))

			By("renewing the token under the running job")
			pod, renewing := PodsOf(Worker3, job)[0].UID, time.Now()
			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Annotations = map[string]string{api.TokenRenewalAnnotation: "1s"} })
			capi.expectRenewal(cluster)
			capi.expectRenewal(cluster)
			ExpectSucceeded(Submit(tenant.Job("after-renewal")))
			Expect(RunningPodsOf(Worker3, job)).To(ConsistOf(HaveField("UID", pod)))
			Expect(RequestsSince(renewing, Worker3)).NotTo(ContainElement(And(HaveField("Verb", "list"), HaveField("Resource", "clusterqueues"))), "it should not reconnect")

			By("deleting the Cluster")
			tenant.SetQuota(Worker4, Plenty)
			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Finalizers = []string{clusterv1.ClusterFinalizer} })
			Delete(Management, cluster)
			ExpectRunning(job, Worker4)
			ExpectNoCopy(job, Worker3)
			ExpectGone(Management, capi.worker(cluster))
			ExpectGone(Management, capi.tokenSecret(cluster))

			By("finding no token in the log or the Events")
			Expect(dispatcherLog()).NotTo(Or(ContainSubstring(narrow.BearerToken), ContainSubstring(Worker3.Config.BearerToken)))
			Expect(EventsOf(cluster)).To(HaveEach(Not(Or(ContainSubstring(narrow.BearerToken), ContainSubstring(Worker3.Config.BearerToken)))))
		})

		It("follows labels, stands still while paused, and removes its identity from a Cluster that is no longer selected", func() {
			capi.unregister(Worker3)
			cluster := capi.provision(Worker3.Name, capi.adminKubeconfig(Worker3))
			capi.expect(cluster, "Registered")
			worker := capi.worker(cluster)

			Edit(Management, worker, func(w *kueue.MultiKueueCluster) { w.Labels["by-hand"] = "kept" })
			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Labels = map[string]string{"batch": "yes", "region": "eu"} })
			Eventually(Live(Management, worker)).Should(HaveField("Labels", HaveKey("region")))
			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Labels = map[string]string{"batch": "yes", "gpu": "h100"} })
			labels := map[string]string{"batch": "yes", "gpu": "h100", "by-hand": "kept"}
			Eventually(Live(Management, worker)).Should(HaveField("Labels", labels))

			By("pausing it and taking its labels off, which leaves only the renewals")
			Edit(Management, cluster, func(c *clusterv1.Cluster) {
				c.Spec.Paused, c.Labels, c.Annotations = new(true), nil, map[string]string{api.TokenRenewalAnnotation: "1s"}
			})
			capi.expectRenewal(cluster)
			capi.expectRenewal(cluster)
			Expect(Get(Management, worker)).To(And(HaveField("Labels", labels), HaveField("DeletionTimestamp", BeNil())))

			Edit(Management, cluster, func(c *clusterv1.Cluster) { c.Spec.Paused = new(false) })
			ExpectGone(Management, worker)
			for _, object := range capi.identity() {
				ExpectGone(Worker3, object)
			}
			capi.expect(cluster, "")
		})

		It("follows a worker to a new address, and drains a Cluster that went while the dispatcher was down", func() {
			capi.unregister(Worker3)
			cluster := capi.provision(Worker3.Name, capi.adminKubeconfig(Worker3))
			ExpectActive(Worker3)

			direct, err := Worker3.Kubeconfig(Worker3.Config.BearerToken)
			Expect(err).NotTo(HaveOccurred())
			capi.setAdminKubeconfig(cluster.Name, direct)
			Worker3.Link.Cut()
			Eventually(capi.kubeconfig).WithArguments(cluster).Should(ContainSubstring(Worker3.Config.Host))
			ExpectActive(Worker3)

			Expect(Dispatcher.Stop()).To(Succeed())
			Delete(Management, cluster)
			Expect(Dispatcher.Start(Ctx)).To(Succeed())
			ExpectGone(Management, capi.worker(cluster))
		})

		It("takes nothing over, and names what is wrong with each Cluster without harming another", func() {
			capi.unregister(Worker3)
			byHand := Get(Management, &kueue.MultiKueueCluster{ObjectMeta: metav1.ObjectMeta{Name: Worker4.Name}})
			const token = "not-for-any-status"
			rejected, err := Worker3.LinkKubeconfig(token)
			Expect(err).NotTo(HaveOccurred())
			noSecret := capi.create("no-secret")
			capi.setAvailable(noSecret)
			unselected := capi.provision("unselected", rejected, func(c *clusterv1.Cluster) { c.Labels = nil })
			paused := capi.provision("paused", rejected, func(c *clusterv1.Cluster) { c.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} })
			namesake := capi.provision(Worker4.Name, capi.adminKubeconfig(Worker4))
			garbled := capi.provision("garbled", []byte("users: [{token: "+token))

			capi.expect(capi.provision("rejected", rejected), "WorkerRequestFailed", "Unauthorized")
			capi.expect(capi.provision("second-name", capi.adminKubeconfig(Worker4)), "AlreadyRegistered", Worker4.Name)
			capi.expect(namesake, "NameTaken", Worker4.Name)
			capi.expect(noSecret, "BadAdminKubeconfig", capiNamespace+"/no-secret-kubeconfig", "not found")
			capi.expect(garbled, "BadAdminKubeconfig", capiNamespace+"/garbled-kubeconfig", "does not parse")
			capi.expect(unselected, "")
			capi.expect(paused, "")
			var all clusterv1.ClusterList
			Expect(Management.List(Ctx, &all)).To(Succeed())
			Expect(json.Marshal(all)).NotTo(ContainSubstring(token))
			Expect(dispatcherLog()).NotTo(ContainSubstring(token))

			By("deleting the namesake, and mending a Secret")
			Delete(Management, namesake)
			capi.setAdminKubeconfig(garbled.Name, capi.adminKubeconfig(Worker3))
			capi.expect(garbled, "Registered")
			Expect(Get(Management, byHand)).To(And(
				HaveField("Spec", byHand.Spec), HaveField("Labels", byHand.Labels), HaveField("Annotations", byHand.Annotations), HaveField("DeletionTimestamp", BeNil())))
			ExpectActive(Worker4)
		})

		It("writes neither a worker nor a quota while the built-in controller runs", func() {
			capi.unregister(Worker3)
			tenant := NewTenant(On(Worker4, "cpu=4"))
			DeferCleanup(func() { ExpectActive(Worker4) })
			setBuiltIn := func(on bool, reason string) {
				Expect(Management.RestartKueue(Ctx, sandbox.KueueOptions{BuiltInMultiKueue: on})).To(Succeed())
				Eventually(Live(Management, tenant.Check())).Should(HaveField("Status.Conditions", ContainElement(HaveField("Reason", reason))))
			}
			builtIn := true
			DeferCleanup(func() {
				if builtIn {
					setBuiltIn(false, api.SoleDispatcher)
				}
			})
			setBuiltIn(true, api.BuiltInControllerRunning)

			cluster := capi.provision(Worker3.Name, capi.adminKubeconfig(Worker3))
			automateQuota(tenant, kueue.QuotaManagementAutomated)
			Consistently(func(g Gomega) {
				g.Expect(Get(Management, cluster).Status.Conditions).To(HaveLen(1))
				g.Expect(Get(Management, tenant.ClusterQueue()).Generation).To(BeEquivalentTo(1))
			}).Should(Succeed())
			ExpectGone(Management, capi.worker(cluster))

			setBuiltIn(false, api.SoleDispatcher)
			builtIn = false
			capi.expect(cluster, "Registered")
			Eventually(nominalCPU(tenant)).Should(Equal("4"))
		})
	})
})
