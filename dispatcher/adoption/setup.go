package adoption

import (
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/multikueue-dev/dispatcher/adapters"
	"github.com/multikueue-dev/dispatcher/config"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
	"github.com/multikueue-dev/dispatcher/dispatcher/webhooks"
)

// Setup turns adoption on or, if the configuration has it off, undoes what it changed in Kueue's
// webhooks. The namespace is that of our ServiceAccount.
func Setup(mgr manager.Manager, server webhook.Server, cfg config.ServiceAdoption, kinds *adapters.Set, namespace string) error {
	if err := setupKueueWebhooks(mgr, cfg, namespace); err != nil || !cfg.Enable {
		return err
	}
	router := checks.Router{Cache: mgr.GetCache(), Live: mgr.GetAPIReader()}
	webhooks.Register(server, "/adopt", validator{kinds: kinds, router: router}.handle)
	webhooks.Register(server, "/hold-rollout", holdRollout)
	webhooks.Register(server, "/hold-pod", podHolder{router: router}.handle)
	return setupRelease(mgr, router)
}
