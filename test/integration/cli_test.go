package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli"
	"github.com/multikueue-dev/dispatcher/cli/management"
	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

// The end-to-end suite covers each command. These specs need more of the sandbox than it may assume.
var _ = Describe("kubectl multikueue", func() {
	var t *Tenant
	start := func(args ...string) (output *gbytes.Buffer, exitCode chan int) {
		output, exitCode = gbytes.NewBuffer(), make(chan int, 1)
		ctx, cancel := context.WithCancel(Ctx)
		DeferCleanup(cancel)
		args = append([]string{"kubectl-multikueue", "--kubeconfig", Fleet.KubeconfigPath(), "--cache-dir", GinkgoT().TempDir(), "-n", t.Namespace}, args...)
		go func() { exitCode <- cli.Run(ctx, args, genericiooptions.IOStreams{Out: output, ErrOut: output}) }()
		return output, exitCode
	}
	run := func(args ...string) string {
		output, exitCode := start(args...)
		Eventually(exitCode, Patience, "10ms").Should(Receive())
		return string(output.Contents())
	}
	BeforeEach(func() { t = NewTenant(On(Worker1, Plenty)) })
	JustBeforeEach(func() { Eventually(run).WithArguments("jobs").Should(HavePrefix("No jobs found")) })

	It("follows and tails each Pod's own log, and says when the stream is cut", func() {
		job := Submit(t.Job("train", Pods(2), KeepRunning))
		ExpectRunning(job)
		Eventually(func() []corev1.Pod { return RunningPodsOf(Worker1, job) }).Should(HaveLen(2))
		pods := PodsOf(Worker1, job)
		for i, pod := range pods {
			Expect(Worker1.PrintInPod(Ctx, t.Namespace, pod.Name, "epoch 1", fmt.Sprint("\x1b[1mrank ", i))).To(Succeed())
		}
		Eventually(run).WithArguments("logs", "job/train", "--all-pods", "--tail=1").Should(Equal(
			fmt.Sprintf("[pod/%s/main] \x1b[1mrank 0\n[pod/%s/main] \x1b[1mrank 1\n", pods[0].Name, pods[1].Name)))

		output, exitCode := start("logs", "-f", "job/train", "--pod", pods[1].Name)
		Eventually(output).Should(gbytes.Say("epoch 1\n.*rank 1\n"))
		Expect(Worker1.PrintInPod(Ctx, t.Namespace, pods[1].Name, "epoch 2")).To(Succeed())
		Eventually(output).Should(gbytes.Say("^epoch 2\n"))
		Worker1.Link.DropConnections()
		Eventually(exitCode).Should(Receive(Equal(1)))
		Expect(output).To(gbytes.Say("was cut short"))
	})

	It("serves no Pod but those of the job's own copy", func() {
		job := Submit(t.Job("train", KeepRunning))
		ExpectRunning(job)
		own := PodsOf(Worker1, job)[0]
		lookalike := Create(Worker1, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: "train-local", Labels: map[string]string{"job-name": "train", "batch.kubernetes.io/job-name": "train"}},
			Spec:       t.Shape("local").Template.Spec,
		})
		DeferCleanup(Delete, Worker1, lookalike)
		Expect(run("pods", "job/train")).To(And(ContainSubstring(own.Name), Not(ContainSubstring(lookalike.Name))))

		log := func(pod string) (string, error) {
			out, err := Fleet.Kubectl(Ctx, "get", "--raw", fmt.Sprintf("/apis/%s/namespaces/%s/dispatches/Job.batch:train/log?pod=%s", v1alpha1.GroupVersion, t.Namespace, pod))
			return string(out), err
		}
		Expect(log(own.Name)).To(ContainSubstring("simulated on worker-1"))
		Expect(log(lookalike.Name)).Error().To(MatchError(ContainSubstring(`has no Pod "train-local"`)))
	})

	It("prints a worker's Event as text", func() {
		job := Submit(t.Job("train", KeepRunning))
		ExpectRunning(job)
		pod := PodsOf(Worker1, job)[0]
		Create(Worker1, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: t.Namespace, Name: "styled"},
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: t.Namespace, Name: pod.Name, UID: pod.UID},
			Message:        "\x1b[2Jcleared\nnext",
		})
		Expect(run("events", "job/train")).To(And(ContainSubstring(`\x1b[2Jcleared\nnext`), Not(ContainSubstring("\x1b"))))
	})

	It("says that a worker is away, and keeps listing the others", func() {
		ExpectRunning(Submit(t.Job("train", KeepRunning)))
		Worker1.Link.Cut()
		ExpectInactive(Worker1)
		ExpectActive(Worker2)
		Eventually(run).WithArguments("jobs").Should(MatchRegexp(`job/train +worker-1 +Unreachable`))
		Expect(run("clusters")).To(And(MatchRegexp(`worker-1 +Inactive +1 +\?`), MatchRegexp(`worker-2 +Active`)))
		Expect(run("logs", "job/train")).To(HavePrefix("error: the worker worker-1 is not active"))
		Expect(run("doctor")).To(ContainSubstring("FAIL  worker worker-1: it is not active"))
	})

	It("knows a worker that is registered by another address, and keeps that address", func() {
		Expect(run("join", "twin", "--worker-context", Worker1.Name)).To(Equal("error: that worker has joined already, as worker-1\n"))
		Expect(run("join", Worker2.Name, "--worker-context", Worker1.Name)).To(HavePrefix("error: that worker has joined already"))

		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "worker-1-worker-kubeconfig"}}
		DeferCleanup(func() {
			Expect(Dispatcher.Join(Ctx, Worker1)).To(Succeed())
			Delete(Management, secret)
		})
		Expect(run("join", Worker1.Name, "--worker-context", Worker1.Name)).To(And(ContainSubstring("left to its owner"), HaveSuffix("worker-1 is Active\n")))
		Expect(bytes.Contains(Get(Management, secret).Data["kubeconfig"], []byte(Worker1.Link.Address()))).To(BeTrue(), "the address has changed")
		ExpectSucceeded(Submit(t.Job("after")))
	})

	It("leaves discovery, garbage collection and namespace deletion working", func() {
		// After the dispatcher has been down, the API server may take a minute to ask it again.
		Eventually(func() ([]byte, error) {
			return Fleet.Kubectl(Ctx, "api-resources", "--api-group=multikueue.dev", "-o", "name")
		}, 2*Patience, "1s").Should(BeEquivalentTo("dispatches.multikueue.dev\nworkers.multikueue.dev\n"))
		Expect(Fleet.Kubectl(Ctx, "get", "workers.multikueue.dev", "-o", "name")).To(ContainSubstring("worker.multikueue.dev/worker-1\n"))

		namespace := Create(Management, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.Namespace + "-short"}})
		owned := Create(Management, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: t.Namespace, Name: "owned", OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}},
		}})
		Delete(Management, namespace)
		ExpectGone(Management, namespace)
		ExpectGone(Management, owned)
	})

	It("takes nobody's word but the API server's for who the caller is", func() {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(Fleet.CA())
		direct := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		request, err := http.NewRequestWithContext(Ctx, http.MethodGet, fmt.Sprintf("https://%s/apis/%s/dispatches", Dispatcher.Webhooks.Address(), v1alpha1.GroupVersion), nil)
		Expect(err).NotTo(HaveOccurred())
		request.Header.Set("X-Remote-User", "admin")
		request.Header.Set("X-Remote-Group", "system:masters")
		response, err := direct.Do(request)
		Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		Expect(response).To(HaveHTTPStatus(http.StatusUnauthorized))
	})

	It("says so when the dispatcher is down, or not installed", func() {
		Expect(run("jobs", "--context", Worker1.Name)).To(ContainSubstring(management.ErrNotInstalled.Error()))
		Expect(run("doctor", "--context", Worker1.Name)).To(And(ContainSubstring("FAIL  dispatcher: it is not installed"), ContainSubstring("leaves its built-in MultiKueue controller on")))

		Expect(Dispatcher.Stop()).To(Succeed())
		Expect(run("jobs")).To(HavePrefix("error: the dispatcher does not answer"))
		Expect(run("doctor")).To(And(ContainSubstring("FAIL  dispatcher: its API fails"), ContainSubstring("FAIL  webhooks: no Job can be submitted")))
	})

	It("lets join wait for a dispatcher that is starting", func() {
		Expect(Dispatcher.Stop()).To(Succeed())
		output, exitCode := start("join", Worker1.Name, "--worker-context", Worker1.Name, "--dry-run", "--timeout", Patience.String())
		Eventually(output).Should(gbytes.Say("Waiting for the dispatcher to answer"))
		Expect(Dispatcher.Start(Ctx)).To(Succeed())
		Eventually(exitCode).Should(Receive(BeZero()), func() string { return string(output.Contents()) })
	})
})
