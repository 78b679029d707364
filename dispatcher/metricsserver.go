package dispatcher

import (
	"crypto/tls"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/multikueue-dev/dispatcher/config"
)

// metricsServer serves the webhooks' certificate, so that a scraper can verify whom it hands its token.
func metricsServer(cfg *config.Configuration) server.Options {
	return server.Options{
		BindAddress:    cfg.Metrics.BindAddress,
		SecureServing:  true,
		FilterProvider: filters.WithAuthenticationAndAuthorization,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			// HTTP/2 would let an anonymous caller flood it with resets.
			c.NextProtos = []string{"http/1.1"}
			// The files are read for each connection: they rotate, and at a first start are yet to be issued.
			c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				pair, err := tls.LoadX509KeyPair(filepath.Join(cfg.Webhook.CertDir, "tls.crt"), filepath.Join(cfg.Webhook.CertDir, "tls.key"))
				return &pair, err
			}
		}},
	}
}
