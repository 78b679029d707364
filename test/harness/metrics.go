package harness

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
)

// ScrapeMetrics asks the first replica. It verifies the certificate, as the ServiceMonitor does.
func ScrapeMetrics(token string) (*http.Response, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(Fleet.CA())
	request, err := http.NewRequestWithContext(Ctx, http.MethodGet, "https://"+Dispatcher.Replicas[0].MetricsAddress+"/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
}

// MetricSamples returns each sample's value, by its name and labels as they are served.
func MetricSamples(token string) (map[string]float64, error) {
	response, err := ScrapeMetrics(token)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %w", response.Status, body, err)
	}
	samples := map[string]float64{}
	for _, line := range regexp.MustCompile(`(?m)^([^#].*) (\S+)$`).FindAllStringSubmatch(string(body), -1) {
		if samples[line[1]], err = strconv.ParseFloat(line[2], 64); err != nil {
			return nil, err
		}
	}
	return samples, nil
}
