package dispatcher

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/apiserver"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

// lateServer starts a webhook server once the caches are filled and the certificate is there.
// The manager would start a webhook.Server before either.
type lateServer struct {
	server webhook.Server
	// awaited is the certificate's file, if it is yet to be issued.
	awaited string
}

func (lateServer) NeedLeaderElection() bool { return false }

func (s lateServer) Start(ctx context.Context) error {
	if s.awaited != "" {
		log.Log.Info("Waiting for the webhook certificate to be mounted", "file", s.awaited)
		// The poll ends only with the file or with the context.
		_ = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(context.Context) (bool, error) {
			_, err := os.Stat(s.awaited)
			return err == nil, nil
		})
	}
	if err := s.server.Start(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serving webhooks, which needs webhook.port free, and tls.crt and tls.key in webhook.certDir: %w", err)
	}
	return nil
}

func addWebhookServer(mgr manager.Manager, o Options) (webhook.Server, error) {
	cfg := o.Config.Webhook
	late := lateServer{server: webhook.NewServer(webhook.Options{
		Host: cfg.Host, Port: cfg.Port, CertDir: cfg.CertDir, TLSOpts: []func(*tls.Config){apiserver.AskForClientCertificate},
	})}
	if o.Config.InternalCertManagement.Enable {
		late.awaited = filepath.Join(cfg.CertDir, "tls.crt")
		if err := rotator.AddRotator(mgr, &rotator.CertRotator{
			SecretKey:      client.ObjectKey{Namespace: o.Namespace, Name: config.Name + "-webhook-cert"},
			CertDir:        cfg.CertDir,
			CAName:         config.Name + "-ca",
			CAOrganization: config.Name,
			DNSName:        config.Name + "." + o.Namespace + ".svc",
			IsReady:        make(chan struct{}),
			Webhooks:       webhookConfigurations(o),
			FieldOwner:     config.Name,
		}); err != nil {
			return nil, err
		}
	}
	return late.server, mgr.Add(late)
}

// webhookConfigurations lists those that the chart renders for this configuration.
func webhookConfigurations(o Options) []rotator.WebhookInfo {
	hooks := []rotator.WebhookInfo{{Name: config.Name, Type: rotator.Mutating}, {Name: v1alpha1.APIService, Type: rotator.APIService}}
	if slices.Contains(o.Kinds.Watched(), adapters.Pod) {
		hooks = append(hooks, rotator.WebhookInfo{Name: webhooks.PodGateConfiguration, Type: rotator.Mutating})
	}
	if o.Config.ServiceAdoption.Enable || o.Kinds.Enabled("leaderworkerset.x-k8s.io/leaderworkerset") && !o.Config.LeaderWorkerSet.AllowSizeChange {
		hooks = append(hooks, rotator.WebhookInfo{Name: config.Name, Type: rotator.Validating})
	}
	return hooks
}
