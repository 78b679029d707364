package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	. "github.com/multikueue-dev/dispatcher/test/harness"
	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const metricsReader = sandbox.Release + "-metrics-reader"

// queriesIn finds the PromQL in a decoded rule file or dashboard.
func queriesIn(document any) (queries []string) {
	switch document := document.(type) {
	case []any:
		for _, item := range document {
			queries = append(queries, queriesIn(item)...)
		}
	case map[string]any:
		for key, value := range document {
			if query, ok := value.(string); ok && key == "expr" {
				queries = append(queries, query)
			}
			queries = append(queries, queriesIn(value)...)
		}
	}
	return queries
}

var (
	promGrouping = regexp.MustCompile(`\w+ by \((\w+)\)|\[[^]]*]`)
	promSelector = regexp.MustCompile(`\b([a-z]\w*)(\(|\{[^}]*})?`)
	promMatcher  = regexp.MustCompile(`(\w+)(=~?)("[^"]*")`)
)

// seriesNeededBy returns a matcher of a sample's name and labels for each selector in the query.
func seriesNeededBy(query string) (needed []OmegaMatcher) {
	var grouped []OmegaMatcher
	for _, by := range promGrouping.FindAllStringSubmatch(query, -1) {
		if by[1] != "" {
			grouped = append(grouped, MatchRegexp(`[{,]%s=`, by[1]))
		}
	}
	for _, selector := range promSelector.FindAllStringSubmatch(promGrouping.ReplaceAllString(query, " "), -1) {
		if selector[2] == "(" {
			continue
		}
		all := append([]OmegaMatcher{MatchRegexp(`^%s(\{|$)`, selector[1])}, grouped...)
		for _, m := range promMatcher.FindAllStringSubmatch(selector[2], -1) {
			switch label, operator, value := m[1], m[2], m[3]; {
			case label == "job":
				Expect(value).To(Equal(strconv.Quote(sandbox.Release)), "the Prometheus Operator names a job after the Service")
			case operator == "=":
				all = append(all, MatchRegexp(`[{,]%s=%s`, label, value))
			default:
				all = append(all, MatchRegexp(`[{,]%s=`, label))
			}
		}
		needed = append(needed, And(all...))
	}
	return needed
}

var _ = Describe("Metrics", func() {
	var (
		release []*unstructured.Unstructured
		token   string
	)
	BeforeEach(func() {
		release = renderRelease("monitoring: {serviceMonitor: true, alerts: true, dashboard: true}")
		for _, kind := range []string{"ServiceAccount", "ClusterRoleBinding"} {
			object := renderedObject[unstructured.Unstructured](release, kind, metricsReader)
			DeferCleanup(Delete, Management, Create(Management, object))
		}
		var err error
		token, err = Management.Token(Ctx, sandbox.Namespace, metricsReader)
		Expect(err).NotTo(HaveOccurred())
	})

	It("are served to the chart's reader alone", func() {
		Eventually(ScrapeMetrics).WithArguments(token).Should(HaveHTTPStatus(http.StatusOK))
		Expect(ScrapeMetrics("")).To(HaveHTTPStatus(http.StatusUnauthorized))

		bystander := Create(Management, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "bystander"}})
		DeferCleanup(Delete, Management, bystander)
		other, err := Management.Token(Ctx, bystander.Namespace, bystander.Name)
		Expect(err).NotTo(HaveOccurred())
		Expect(ScrapeMetrics(other)).To(HaveHTTPStatus(http.StatusForbidden))
	})

	It("count what happens, name no job, and hold every series that the alerts and the dashboard use", func() {
		tenant := NewTenant(On(Worker1, "cpu=1"))
		var before map[string]float64
		Eventually(func() (err error) { before, err = MetricSamples(token); return err }).Should(Succeed())
		ExpectRunning(Submit(tenant.Job("victim", Priority(Low), KeepRunning)), Worker1)
		ExpectRunning(Submit(tenant.Job("urgent", Priority(Urgent), KeepRunning)), Worker1)
		Submit(tenant.Job("oversized", Requests("cpu=8")))

		worker := fmt.Sprintf("worker=%q", Worker1.Name)
		risenBy := func(sample string, rise float64) OmegaMatcher { return HaveKeyWithValue(sample, before[sample]+rise) }
		Eventually(MetricSamples).WithArguments(token).Should(And(
			HaveKeyWithValue("multikueue_dispatching", 1.0),
			HaveKeyWithValue("multikueue_worker_up{"+worker+"}", 1.0),
			HaveKeyWithValue(`multikueue_waiting_jobs{reason="NoRoom"}`, 1.0),
			HaveKeyWithValue(`multikueue_waiting_jobs{reason="Unplaceable"}`, 1.0),
			risenBy("multikueue_dispatch_duration_seconds_count", 2),
			risenBy(`multikueue_offers_total{outcome="admitted",`+worker+"}", 2),
			risenBy("multikueue_preemptions_total{"+worker+"}", 1),
		))
		samples, err := MetricSamples(token)
		Expect(err).NotTo(HaveOccurred())
		Expect(samples).NotTo(HaveKey(Or(ContainSubstring(tenant.Namespace), ContainSubstring("victim"))))

		var dashboard any
		file := renderedObject[corev1.ConfigMap](release, "ConfigMap", sandbox.Release+"-dashboard").Data[sandbox.Release+".json"]
		Expect(yaml.Unmarshal([]byte(file), &dashboard)).To(Succeed())
		for _, document := range []any{dashboard, renderedObject[unstructured.Unstructured](release, "PrometheusRule", sandbox.Release).Object} {
			Expect(queriesIn(document)).NotTo(BeEmpty())
			for _, query := range queriesIn(document) {
				Expect(seriesNeededBy(query)).NotTo(BeEmpty(), query)
				for _, series := range seriesNeededBy(query) {
					served, err := HaveKey(series).Match(samples)
					Expect(served, err).To(BeTrue(), "no series is served for %s", strings.TrimSpace(query))
				}
			}
		}
	})

	It("have a ServiceMonitor that names the release's own port and Secrets", func() {
		type secretKey struct{ Name, Key string }
		monitor := renderedObject[struct {
			Spec struct {
				Selector  metav1.LabelSelector
				Endpoints []struct {
					Port          string
					Authorization struct{ Credentials secretKey }
					TLSConfig     struct{ CA struct{ Secret secretKey } }
				}
			}
		}](release, "ServiceMonitor", sandbox.Release)
		service := renderedObject[corev1.Service](release, "Service", sandbox.Release)
		Expect(monitor.Spec.Selector.MatchLabels).NotTo(BeEmpty())
		for key, value := range monitor.Spec.Selector.MatchLabels {
			Expect(service.Labels).To(HaveKeyWithValue(key, value))
		}
		endpoint := monitor.Spec.Endpoints[0]
		Expect(service.Spec.Ports).To(ContainElement(HaveField("Name", endpoint.Port)))
		credentials := renderedObject[corev1.Secret](release, "Secret", endpoint.Authorization.Credentials.Name)
		Expect(credentials.Annotations).To(HaveKeyWithValue(corev1.ServiceAccountNameKey, metricsReader))
		pod := renderedObject[appsv1.Deployment](release, "Deployment", sandbox.Release).Spec.Template.Spec
		Expect(pod.Volumes).To(ContainElement(HaveField("Secret", HaveValue(HaveField("SecretName", endpoint.TLSConfig.CA.Secret.Name)))))
	})
})
