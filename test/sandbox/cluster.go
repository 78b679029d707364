package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	mpi "github.com/kubeflow/mpi-operator/pkg/apis/kubeflow/v2beta1"
	ray "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Scheme has the types that a Cluster's client knows. Other kinds go as unstructured objects.
var Scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, kueue.AddToScheme, mpi.AddToScheme, ray.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}()

// ClusterOptions describe a cluster. The zero value is an API server with Kueue, for batch Jobs.
type ClusterOptions struct {
	// Frameworks are Kueue's integrations beside batch/job. Their CRDs are installed.
	Frameworks []string
	Components []Component
	Kueue      KueueOptions
	// AuditedUsers are the users whose Requests are recorded, beside DispatcherUser.
	AuditedUsers []string
	// APIServerBinary takes the place of the pinned kube-apiserver, for a test of another version.
	APIServerBinary string
}

// Cluster is one control plane. As a client it acts as the cluster's admin, and bypasses Link.
type Cluster struct {
	client.WithWatch

	Name string
	// Config is the admin's, without a rate limit.
	Config *rest.Config
	// Link is the way by which dispatchers reach this cluster.
	Link *Relay
	// APIServer and Kueue keep their addresses when they are killed and started again.
	APIServer, Kueue *Process

	fleet      *Fleet
	management bool
	audit      auditLog
	// restarting is set while the API server's process runs again, but does not serve yet.
	restarting atomic.Bool
	// tokens are by user name. Each server has its own, so that its requests can be told apart.
	tokens                    map[string]string
	kueueWebhook, kueueHealth port

	// mu is held while the cluster gains a component or a framework.
	mu           sync.Mutex
	frameworks   []string
	kueueOptions KueueOptions
	components   map[Component]*Process
}

// AddManagement starts one more management cluster. It does not become f.Management.
func (f *Fleet) AddManagement(ctx context.Context, name string, options ClusterOptions) (*Cluster, error) {
	return f.add(ctx, &Cluster{Name: name, management: true}, options)
}

// AddWorker starts one more worker. It does not join f.Workers.
func (f *Fleet) AddWorker(ctx context.Context, name string, options ClusterOptions) (*Cluster, error) {
	return f.add(ctx, &Cluster{Name: name}, options)
}

func (f *Fleet) add(ctx context.Context, c *Cluster, options ClusterOptions) (*Cluster, error) {
	c.fleet, c.components, c.audit.byUser = f, map[Component]*Process{}, map[string][]Request{}
	c.frameworks, c.kueueOptions = append([]string{"batch/job"}, options.Frameworks...), options.Kueue
	c.APIServer, c.Kueue = c.newProcess("kube-apiserver"), c.newProcess(KueueUser)
	c.tokens = map[string]string{AdminUser: rand.Text(), KueueUser: rand.Text()}
	for component := range components {
		c.tokens[string(component)] = rand.Text()
	}

	if err := c.start(ctx, options); err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.Name, err)
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options ClusterOptions) error {
	if err := c.startAPIServer(ctx, options); err != nil {
		return err
	}
	if err := c.CreateNamespace(ctx, Namespace); err != nil {
		return err
	}
	if err := c.installKueue(ctx); err != nil {
		return err
	}
	if err := c.InstallCRDs(ctx, c.frameworks...); err != nil {
		return err
	}
	return each([]func() error{
		func() error { return c.startKueue(ctx) },
		func() error { return c.Run(ctx, options.Components...) },
	}, func(step func() error) error { return step() })
}

// Stop ends the processes of this cluster alone.
func (c *Cluster) Stop() {
	for _, p := range c.fleet.Processes() {
		if filepath.Dir(p.LogPath) == c.path("") {
			p.Kill()
		}
	}
}

// Reachable reports whether a dispatcher can talk to the cluster.
func (c *Cluster) Reachable() bool {
	return c.Link.Open() && c.APIServer.Running() && !c.restarting.Load()
}

// CreateNamespace makes a namespace in which Pods can be created at once, also on a cluster
// without a controller manager.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}},
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}},
	} {
		if err := client.IgnoreAlreadyExists(c.Create(ctx, object)); err != nil {
			return err
		}
	}
	return nil
}

// String keeps tokens out of test output.
func (c *Cluster) String() string { return c.Name }

// GomegaString does the same for Gomega, which prints fields unless told otherwise.
func (c *Cluster) GomegaString() string { return c.Name }

func (c *Cluster) path(name string) string { return filepath.Join(c.fleet.Dir, c.Name, name) }

func (c *Cluster) newProcess(name string) *Process { return c.fleet.newProcess(c.path(name + ".log")) }
