package clusters

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	inventory "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"
	"sigs.k8s.io/cluster-inventory-api/pkg/access"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/clusters/cache"
	"github.com/multikueue-dev/dispatcher/config"
)

// badProfile is the reason that the built-in controller gives.
const badProfile = "BadClusterProfile"

// Profiles is the Source for a ClusterProfile, whose access provider is a program that the
// configuration names. A profile chooses among those programs, and cannot change how they are run.
type Profiles struct {
	namespace string
	providers []access.Provider
	client    rest.Interface
	store     *cache.Store[inventory.ClusterProfile, *inventory.ClusterProfile]
}

// SetupProfiles returns the source, which works on every replica. Without providers it watches nothing.
func SetupProfiles(mgr manager.Manager, cfg *config.Configuration) (*Profiles, error) {
	providers, err := accessProviders(cfg.MultiKueue.ClusterProfile)
	if err != nil {
		return nil, fmt.Errorf("multiKueue.clusterProfile: %w", err)
	}
	p := &Profiles{namespace: cfg.Namespace, providers: providers}
	if len(providers) == 0 {
		return p, nil
	}
	if p.client, err = cache.NewClient(mgr.GetConfig(), mgr.GetHTTPClient()); err != nil {
		return nil, err
	}
	p.store = cache.New(cache.Options[inventory.ClusterProfile]{Resource: inventory.GroupVersion.WithResource("clusterprofiles")})
	return p, mgr.Add(p)
}

func accessProviders(cfg *kueueconfig.ClusterProfile) ([]access.Provider, error) {
	if cfg == nil {
		return nil, nil
	}
	older := cfg.CredentialsProviders //nolint:staticcheck // A pasted section may have the older key.
	if len(older) > 0 && len(cfg.AccessProviders) > 0 {
		return nil, errors.New("give accessProviders or credentialsProviders, not both")
	}
	var providers []access.Provider
	for i, p := range slices.Concat(cfg.AccessProviders, older) {
		if p.Name == "" || p.ExecConfig.Command == "" || p.ExecConfig.APIVersion == "" {
			return nil, fmt.Errorf("provider %d needs name, execConfig.command and execConfig.apiVersion", i+1)
		}
		providers = append(providers, access.Provider{Name: p.Name, ExecConfig: &p.ExecConfig})
	}
	return providers, nil
}

// Start implements manager.Runnable.
func (p *Profiles) Start(ctx context.Context) error {
	p.store.Run(ctx, cache.InNamespace(p.client, p.namespace))
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Profiles) NeedLeaderElection() bool { return false }

// Credentials implements Source.
func (p *Profiles) Credentials(ctx context.Context, cluster *kueue.MultiKueueCluster) (*Credentials, error) {
	ref := cluster.Spec.ClusterSource.ClusterProfileRef
	if ref == nil {
		return nil, nil
	}
	key := types.NamespacedName{Namespace: p.namespace, Name: ref.Name}
	var credentials *Credentials
	profile, err := p.find(ctx, key)
	if err == nil {
		credentials, err = profileCredentials(p.providers, profile)
	}
	if err != nil {
		return nil, &Fault{badProfile, fmt.Errorf("ClusterProfile %s %w", key, err)}
	}
	return credentials, nil
}

func (p *Profiles) find(ctx context.Context, key types.NamespacedName) (*inventory.ClusterProfile, error) {
	if p.store == nil {
		return nil, errors.New("needs an access provider; set multiKueue.clusterProfile.accessProviders in the dispatcher's configuration")
	}
	// A start must not call the worker inactive just because the first list is still on its way.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, connectTimeout, true, func(context.Context) (bool, error) {
		state, _ := p.store.State()
		return state != cache.Syncing, nil
	})
	// What was last seen holds while the management cluster does not answer.
	if profile := p.store.Lookup(key); profile != nil {
		return profile, nil
	}
	switch state, err := p.store.State(); state {
	case cache.Missing:
		return nil, fmt.Errorf("cannot be read; install the CRD clusterprofiles.%s", inventory.GroupVersion.Group)
	case cache.Unreadable:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case cache.Syncing:
		return nil, errors.New("has not been read yet")
	default:
		return nil, errors.New("does not exist; create it, or correct spec.clusterSource.clusterProfileRef")
	}
}

func profileCredentials(providers []access.Provider, profile *inventory.ClusterProfile) (*Credentials, error) {
	offered := slices.Concat(profile.Status.AccessProviders, profile.Status.CredentialProviders)
	var names []string
	for _, provider := range providers {
		if i := slices.IndexFunc(offered, func(o inventory.AccessProvider) bool { return o.Name == provider.Name }); i >= 0 {
			return providerCredentials(provider, offered[i])
		}
		names = append(names, provider.Name)
	}
	return nil, fmt.Errorf("has none of the configured providers (%s) in status.accessProviders", strings.Join(names, ", "))
}

// providerCredentials sees only the entry in use, so the rest of a profile may change without a reconnect.
func providerCredentials(provider access.Provider, entry inventory.AccessProvider) (*Credentials, error) {
	if setting := badAddress(entry.Cluster.Server, entry.Cluster.ProxyURL); setting != "" {
		return nil, fmt.Errorf("has, for provider %q, %s", entry.Name, setting)
	}
	if !strings.HasPrefix(entry.Cluster.Server, "https://") {
		return nil, fmt.Errorf("has, for provider %q, a server that is not https, which must not be sent a token", entry.Name)
	}
	cfg, err := access.New([]access.Provider{provider}).BuildConfigFromCP(&inventory.ClusterProfile{
		Status: inventory.ClusterProfileStatus{AccessProviders: []inventory.AccessProvider{entry}},
	})
	if err != nil {
		return nil, fmt.Errorf("is not usable: %w", err)
	}
	cfg.ServerName = entry.Cluster.TLSServerName
	content, err := json.Marshal(entry)
	if err != nil {
		return nil, fmt.Errorf("is not usable: %w", err)
	}
	return &Credentials{Config: cfg, Fingerprint: fmt.Sprintf("%x", sha256.Sum256(content))}, nil
}
