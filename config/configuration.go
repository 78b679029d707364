// Package config reads the service's configuration file. The file has the shape of Kueue's own
// Configuration, so that an admin can paste sections of theirs; keys in those sections that
// only concern Kueue are accepted and have no effect.
package config

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
)

// Name is what the service's own objects are called: its Lease, Service, ServiceAccount and
// webhook configurations. It is fixed, since a cluster has one dispatcher.
const Name = "multikueue-dispatcher"

// Configuration is the content of the file given by --config, with defaults filled in.
type Configuration struct {
	metav1.TypeMeta `json:",inline"`

	// Namespace holds the workers' kubeconfig Secrets.
	Namespace    string       `json:"namespace"`
	Integrations Integrations `json:"integrations"`
	MultiKueue   MultiKueue   `json:"multiKueue"`

	ServiceAdoption ServiceAdoption `json:"serviceAdoption"`
	LeaderWorkerSet LeaderWorkerSet `json:"leaderWorkerSet"`
	ClusterAPI      ClusterAPI      `json:"clusterAPI"`

	Webhook                Webhook                       `json:"webhook"`
	InternalCertManagement InternalCertManagement        `json:"internalCertManagement"`
	LeaderElection         LeaderElection                `json:"leaderElection"`
	Metrics                kueueconfig.ControllerMetrics `json:"metrics"`
	Health                 kueueconfig.ControllerHealth  `json:"health"`
}

// Integrations names the job kinds that are dispatched, by Kueue's framework names.
type Integrations = kueueconfig.Integrations

// MultiKueue is Kueue's section of that name, and our keys beside its own.
type MultiKueue struct {
	// Origin tells this management cluster's copies from another's.
	Origin string `json:"origin"`
	// GCInterval is the time between searches for orphaned copies. Zero turns them off.
	GCInterval metav1.Duration `json:"gcInterval"`
	// WorkerLostTimeout is how long a job stays with a worker that does not answer.
	WorkerLostTimeout metav1.Duration `json:"workerLostTimeout"`
	// FinishedCopyRetention is how long a finished copy, and so its logs, stays on its worker.
	FinishedCopyRetention metav1.Duration `json:"finishedCopyRetention"`
	// RejectUnplaceableAfter is how long a job that no worker could ever admit waits. Zero is for ever.
	RejectUnplaceableAfter metav1.Duration `json:"rejectUnplaceableAfter"`
	// DispatcherName selects the placement mode.
	DispatcherName              string                      `json:"dispatcherName"`
	IncrementalDispatcherConfig IncrementalDispatcherConfig `json:"incrementalDispatcherConfig"`
	ExternalFrameworks          []ExternalFramework         `json:"externalFrameworks,omitempty"`
	ClusterProfile              *kueueconfig.ClusterProfile `json:"clusterProfile,omitempty"`
	// DrainJobsPerSecond bounds the rate at which a draining worker hands its jobs back.
	DrainJobsPerSecond float64 `json:"drainJobsPerSecond"`
}

// IncrementalDispatcherConfig tunes the incremental mode.
type IncrementalDispatcherConfig struct {
	// StepSize is how many workers a round adds.
	StepSize int `json:"stepSize"`
}

// ExternalFramework is a custom job kind that has spec.managedBy.
type ExternalFramework struct {
	// Name is "Kind.version.group".
	Name string `json:"name"`
	// Resource is the kind's plural. The chart needs it for RBAC before any server can be asked.
	Resource string `json:"resource,omitempty"`
}

// GroupVersionKind parses Name. It is empty if Name is malformed, which Load refuses.
func (f ExternalFramework) GroupVersionKind() schema.GroupVersionKind {
	parts := strings.SplitN(f.Name, ".", 3)
	if len(parts) < 3 {
		return schema.GroupVersionKind{}
	}
	return schema.GroupVersionKind{Kind: parts[0], Version: parts[1], Group: parts[2]}
}

// GroupVersionResource is the kind's resource, with the plural guessed unless Resource is set.
func (f ExternalFramework) GroupVersionResource() schema.GroupVersionResource {
	gvr, _ := meta.UnsafeGuessKindToResource(f.GroupVersionKind())
	if f.Resource != "" {
		gvr.Resource = f.Resource
	}
	return gvr
}

// ServiceAdoption lets a running Deployment or StatefulSet be given its first queue name.
type ServiceAdoption struct {
	Enable bool `json:"enable"`
	// KueueWebhookConfiguration names Kueue's ValidatingWebhookConfiguration, which adoption narrows.
	KueueWebhookConfiguration string `json:"kueueWebhookConfiguration"`
}

// LeaderWorkerSet holds the rules for that kind.
type LeaderWorkerSet struct {
	// AllowSizeChange lifts our webhook's refusal of a new spec.leaderWorkerTemplate.size.
	AllowSizeChange bool `json:"allowSizeChange"`
}

// ClusterAPI turns Cluster API's Clusters into workers.
type ClusterAPI struct {
	Enable bool `json:"enable"`
	// Namespaces are searched for Clusters. At least one is required.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector narrows the Clusters. Nil selects all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// Webhook says where admission webhooks are served.
type Webhook struct {
	Host string `json:"host,omitempty"`
	Port int    `json:"port"`
	// CertDir holds tls.crt and tls.key.
	CertDir string `json:"certDir"`
}

// InternalCertManagement lets the service issue and rotate its webhook certificate.
type InternalCertManagement struct {
	Enable bool `json:"enable"`

	// A pasted section names Kueue's Service and Secret, which must never be taken for ours.
	KueueServiceName string `json:"webhookServiceName,omitempty"`
	KueueSecretName  string `json:"webhookSecretName,omitempty"`
}

// LeaderElection lets several replicas run, of which one dispatches.
type LeaderElection struct {
	LeaderElect   bool            `json:"leaderElect"`
	LeaseDuration metav1.Duration `json:"leaseDuration"`
	RenewDeadline metav1.Duration `json:"renewDeadline"`
	RetryPeriod   metav1.Duration `json:"retryPeriod"`

	// A pasted section names Kueue's Lease, which must never be taken for ours.
	KueueLock      string `json:"resourceLock,omitempty"`
	KueueName      string `json:"resourceName,omitempty"`
	KueueNamespace string `json:"resourceNamespace,omitempty"`
}

// Default returns the configuration of an empty file.
func Default() *Configuration {
	return &Configuration{
		Namespace:    kueueconfig.DefaultNamespace,
		Integrations: Integrations{Frameworks: []string{"batch/job"}},
		MultiKueue: MultiKueue{
			Origin:                      kueueconfig.DefaultMultiKueueOrigin,
			GCInterval:                  metav1.Duration{Duration: kueueconfig.DefaultMultiKueueGCInterval},
			WorkerLostTimeout:           metav1.Duration{Duration: kueueconfig.DefaultMultiKueueWorkerLostTimeout},
			FinishedCopyRetention:       metav1.Duration{Duration: time.Hour},
			DispatcherName:              api.CapacityDispatcher,
			IncrementalDispatcherConfig: IncrementalDispatcherConfig{StepSize: 3},
			DrainJobsPerSecond:          5,
		},
		ServiceAdoption:        ServiceAdoption{KueueWebhookConfiguration: "kueue-validating-webhook-configuration"},
		Webhook:                Webhook{Port: kueueconfig.DefaultWebhookPort, CertDir: kueueconfig.DefaultWebhookCertDir},
		InternalCertManagement: InternalCertManagement{Enable: true},
		// A standby polls with jitter, so it leads at most 12 s + 2 × 2.2 s after the leader died.
		LeaderElection: LeaderElection{
			LeaderElect:   true,
			LeaseDuration: metav1.Duration{Duration: 12 * time.Second},
			RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
			RetryPeriod:   metav1.Duration{Duration: time.Second},
		},
		Metrics: kueueconfig.ControllerMetrics{BindAddress: kueueconfig.DefaultMetricsBindAddress},
		Health:  kueueconfig.ControllerHealth{HealthProbeBindAddress: kueueconfig.DefaultHealthProbeBindAddress},
	}
}
