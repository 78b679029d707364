package integration

import (
	"encoding/json"
	"net"
	"net/http"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/config"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

func renderRelease(values ...string) []*unstructured.Unstructured {
	GinkgoHelper()
	release, err := sandbox.RenderChart(Ctx, values...)
	Expect(err).NotTo(HaveOccurred())
	return release
}

func renderedObject[T any](release []*unstructured.Unstructured, kind, name string) *T {
	GinkgoHelper()
	for _, object := range release {
		if object.GetKind() == kind && object.GetName() == name {
			content, err := object.MarshalJSON()
			Expect(err).NotTo(HaveOccurred())
			typed := new(T)
			Expect(json.Unmarshal(content, typed)).To(Succeed())
			return typed
		}
	}
	Fail("the chart renders no " + kind + " " + name)
	return nil
}

// No Pod of the dispatcher runs in these suites, so what a kubelet would find out is checked here.
var _ = Describe("The packaged chart", func() {
	It("installs, upgrades and uninstalls with Helm where the restricted Pod Security level is enforced", func() {
		// A cluster of its own, since the release's webhooks and API lead nowhere.
		lone, err := sandbox.Start(Ctx, sandbox.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(lone.Stop, false)
		cluster := lone.Management
		namespace := Create(cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: "dispatch", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
		}}).Name

		dir := GinkgoT().TempDir()
		binary, err := tools.Helm.Path(Ctx, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		helm := func(args ...string) {
			GinkgoHelper()
			cmd := exec.CommandContext(Ctx, binary, args...)
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "KUBECONFIG=" + lone.KubeconfigPath(), "HELM_NAMESPACE=" + namespace}
			Expect(tools.Output(cmd)).Error().NotTo(HaveOccurred())
		}
		helm("package", filepath.Join(tools.Checkout(), "config", "chart"), "--version=1.0.0")
		archive := sandbox.Release + "-1.0.0.tgz"
		helm("install", sandbox.Release, archive)
		helm("upgrade", sandbox.Release, archive, "--set=monitoring.dashboard=true", "--set=config.integrations.frameworks={batch/job,deployment}")

		deployment := Get(cluster, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: sandbox.Release}})
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "replica"}, Spec: deployment.Spec.Template.Spec}
		Expect(cluster.Create(Ctx, pod.DeepCopy(), client.DryRunAll)).To(Succeed())
		pod.Spec.SecurityContext = nil
		Expect(cluster.Create(Ctx, pod, client.DryRunAll)).To(MatchError(Says("violates PodSecurity")), "the level is in force")

		helm("uninstall", sandbox.Release)
		ExpectGone(cluster, deployment)

		By("applying the plain manifests that make dist renders")
		for _, role := range []string{"management", "worker"} {
			helm("template", sandbox.Release, archive, "--set=role="+role, "--output-dir="+role)
			Expect(lone.Kubectl(Ctx, "apply", "--server-side", "--recursive", "--filename", filepath.Join(dir, role))).To(ContainSubstring("serviceaccount/"))
		}
	})

	DescribeTable("has a Pod whose flags, mounts, ports and probes are the binary's", func(values string) {
		release := renderRelease(values)
		pod := renderedObject[appsv1.Deployment](release, "Deployment", sandbox.Release).Spec.Template.Spec
		container := pod.Containers[0]

		By("having the binary parse the flags")
		binary, err := Fleet.DispatcherBinary(Ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(tools.Output(exec.CommandContext(Ctx, binary, append(container.Args, "--version")...))).To(HavePrefix(config.Name))

		By("following --config through the mounts")
		mounted := func(dir string) (volume corev1.Volume) {
			GinkgoHelper()
			var mount corev1.VolumeMount
			Expect(container.VolumeMounts).To(ContainElement(HaveField("MountPath", dir), &mount))
			Expect(pod.Volumes).To(ContainElement(HaveField("Name", mount.Name), &volume))
			return volume
		}
		var flag string
		Expect(container.Args).To(ContainElement(HavePrefix("--config="), &flag))
		file := strings.TrimPrefix(flag, "--config=")
		files := renderedObject[corev1.ConfigMap](release, "ConfigMap", mounted(path.Dir(file)).ConfigMap.Name).Data
		Expect(files).To(HaveKey(path.Base(file)))
		cfg, err := config.Parse([]byte(files[path.Base(file)]))
		Expect(err).NotTo(HaveOccurred())
		renderedObject[corev1.Secret](release, "Secret", mounted(cfg.Webhook.CertDir).Secret.SecretName)

		By("comparing the ports with those that this file has the binary listen on")
		address := map[string]string{}
		for _, port := range container.Ports {
			address[port.Name] = net.JoinHostPort("", strconv.Itoa(int(port.ContainerPort)))
		}
		target := map[int32]string{}
		for _, port := range renderedObject[corev1.Service](release, "Service", sandbox.Release).Spec.Ports {
			target[port.Port] = address[port.TargetPort.StrVal]
		}
		Expect(target).To(Equal(map[int32]string{
			443:  net.JoinHostPort(cfg.Webhook.Host, strconv.Itoa(cfg.Webhook.Port)),
			8443: cfg.Metrics.BindAddress,
		}))

		By("sending the probes to the running binary")
		for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
			Expect(address[probe.HTTPGet.Port.StrVal]).To(Equal(cfg.Health.HealthProbeBindAddress))
			Expect(http.Get("http://" + Dispatcher.Replicas[0].HealthAddress + probe.HTTPGet.Path)).To(HaveHTTPStatus(http.StatusOK))
		}
	},
		Entry("by default", "{}"),
		Entry("when they are changed", `{logLevel: 3, config: {webhook: {port: 7443, certDir: /certs}, metrics: {bindAddress: ":7444"}, health: {healthProbeBindAddress: ":7081"}}}`),
	)
})
