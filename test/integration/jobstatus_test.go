package integration

import (
	"bufio"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"regexp"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

var _ = Describe("A Job's mirrored status", Label("resilience"), func() {
	expectAllAccepted := func(since time.Time) {
		GinkgoHelper()
		Expect(RequestsSince(since, Management)).NotTo(ContainElement(HaveField("Code", BeEquivalentTo(http.StatusUnprocessableEntity))))
	}

	It("is accepted across a move, though the second run counts from zero", func() {
		tenant, began := NewTenant(), time.Now()
		var jobs []*batchv1.Job
		for name, mode := range map[string]batchv1.CompletionMode{"plain": batchv1.NonIndexedCompletion, "indexed": batchv1.IndexedCompletion} {
			job := tenant.Job(name, KeepRunning, firstTrying(Worker1))
			job.Spec.CompletionMode, job.Spec.Completions, job.Spec.BackoffLimit = &mode, new(int32(2)), new(int32(3))
			jobs = append(jobs, Submit(job))
		}
		expectCounts := func(job *batchv1.Job, active, succeeded, failed int32) {
			GinkgoHelper()
			Eventually(Live(Management, job)).Should(HaveField("Status", And(
				HaveField("Active", active), HaveField("Succeeded", succeeded), HaveField("Failed", failed))))
		}
		for _, job := range jobs {
			EndPods(Worker1, job, sandbox.PodSucceeded)
			expectCounts(job, 1, 1, 0)
			EndPods(Worker1, job, sandbox.PodFailed)
			Eventually(Live(Management, job)).Should(HaveField("Status.Failed", BeEquivalentTo(1)))
		}

		Edit(Worker1, tenant.ClusterQueue(), func(q *kueue.ClusterQueue) { q.Spec.StopPolicy = new(kueue.HoldAndDrain) })
		for _, job := range jobs {
			ExpectRunning(job, Worker2)
			expectCounts(job, 1, 1, 1)
			EndPods(Worker2, job, sandbox.PodSucceeded)
			EndPods(Worker2, job, sandbox.PodSucceeded)
			ExpectSucceeded(job)
			expectCounts(job, 0, 2, 1)
		}
		expectAllAccepted(began)
	})

	It("is accepted from a worker that ends Jobs as Kubernetes 1.30 did", func() {
		tenant, began := NewTenant(On(Worker3, Plenty)), time.Now()
		dropped := dropInterimConditions(Worker3)

		good, bad := Submit(tenant.Job("good")), Submit(tenant.Job("bad", Failing))
		ExpectSucceeded(good)
		ExpectFailed(bad)
		Expect(dropped.Load()).To(BeNumerically(">=", 2))
		expectAllAccepted(began)
	})
})

// interimCondition matches the conditions that must precede a Job's end since Kubernetes 1.31, with one comma.
var interimCondition = regexp.MustCompile(`,\{"type":"(SuccessCriteriaMet|FailureTarget)"[^}]*}|\{"type":"(SuccessCriteriaMet|FailureTarget)"[^}]*},?`)

// dropInterimConditions puts a proxy between the dispatcher and a worker, since the worker's own
// API server would not store such a status. It returns the number of answers that were changed.
func dropInterimConditions(worker *sandbox.Cluster) *atomic.Int32 {
	GinkgoHelper()
	target, err := url.Parse(worker.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(worker.Config))
	Expect(err).NotTo(HaveOccurred())

	var dropped, watches atomic.Int32
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(GinkgoWriter, "proxy: ", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
			if path.Base(r.In.URL.Path) == "jobs" && r.In.URL.Query().Has("watch") {
				watches.Add(1)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			body := response.Body
			out, in := io.Pipe()
			response.Body, response.ContentLength = out, -1
			response.Header.Del("Content-Length")
			go func() {
				// Each answer, and each event of a watch, is one line.
				for lines := bufio.NewReader(body); ; {
					line, readErr := lines.ReadBytes('\n')
					if interimCondition.Match(line) {
						dropped.Add(1)
					}
					if _, err := in.Write(interimCondition.ReplaceAll(line, nil)); err != nil || readErr != nil {
						_, _ = in.CloseWithError(readErr), body.Close()
						return
					}
				}
			}()
			return nil
		},
	})
	DeferCleanup(func() {
		Expect(Dispatcher.Join(Ctx, worker)).To(Succeed())
		proxy.CloseClientConnections()
		proxy.Close()
	})

	token, err := worker.Token(Ctx, sandbox.Namespace, sandbox.Release)
	Expect(err).NotTo(HaveOccurred())
	direct, err := worker.Kubeconfig(token)
	Expect(err).NotTo(HaveOccurred())
	kubeconfig, err := clientcmd.Load(direct)
	Expect(err).NotTo(HaveOccurred())
	kubeconfig.Clusters[worker.Name].Server = proxy.URL
	kubeconfig.Clusters[worker.Name].CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	proxied, err := clientcmd.Write(*kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	Expect(Management.Register(Ctx, worker.Name, proxied)).To(Succeed())
	Eventually(watches.Load).ShouldNot(BeZero())
	return &dropped
}
