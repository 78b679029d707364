package sandbox

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// Namespace holds Kueue, the dispatcher and the workers' kubeconfigs.
const Namespace = "kueue-system"

// serverEnv trades memory for CPU, which is what a fleet on one machine runs out of.
var serverEnv = []string{"GOGC=300"}

// Options describe a fleet.
type Options struct {
	Management ClusterOptions
	// Workers are named worker-1, worker-2 and so on.
	Workers []ClusterOptions
	// Progress receives a line for each slow step. The default is standard error.
	Progress io.Writer
}

// Fleet is a management cluster and its workers.
type Fleet struct {
	// Dir holds a folder for each cluster, with the log and the configuration of each process.
	Dir        string
	Management *Cluster
	Workers    []*Cluster

	progress io.Writer
	pki      map[string][]byte
	prober   *http.Client
	etcdURL  string

	mu        sync.Mutex
	processes []*Process
	closers   []func()
}

// Start builds what the cache lacks, and returns when every cluster serves. On an error it
// leaves nothing running, and keeps the logs unless it was interrupted.
func Start(ctx context.Context, options Options) (*Fleet, error) {
	f := &Fleet{progress: options.Progress}
	if f.progress == nil {
		f.progress = os.Stderr
	}
	if err := Build(ctx, options, f.progress); err != nil {
		return nil, err
	}
	var err error
	if f.Dir, err = os.MkdirTemp("", "multikueue-sandbox-"); err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintf(f.progress, "Starting a management cluster and %d workers; logs are in %s\n", len(options.Workers), f.Dir)
	if err := f.start(ctx, options); err != nil {
		return nil, errors.Join(err, f.Stop(!errors.Is(ctx.Err(), context.Canceled)))
	}
	return f, nil
}

// Build fills the cache with the programs that such a fleet runs.
func Build(ctx context.Context, options Options, progress io.Writer) error {
	needed := []tools.Tool{tools.APIServer, tools.Etcd, tools.Kueue, tools.Kubectl, tools.Helm}
	for _, cluster := range append([]ClusterOptions{options.Management}, options.Workers...) {
		for _, component := range cluster.Components {
			needed = append(needed, component.tool())
		}
	}
	for _, tool := range needed {
		if _, err := tool.Path(ctx, progress); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) start(ctx context.Context, options Options) error {
	if err := f.writePKI(); err != nil {
		return err
	}
	if err := f.startEtcd(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	// An API server that is starved while it starts gives up.
	group.SetLimit(3 * runtime.GOMAXPROCS(0))
	group.Go(func() (err error) {
		f.Management, err = f.AddManagement(ctx, "management", options.Management)
		return err
	})
	f.Workers = make([]*Cluster, len(options.Workers))
	for i, worker := range options.Workers {
		group.Go(func() (err error) {
			f.Workers[i], err = f.AddWorker(ctx, fmt.Sprintf("worker-%d", i+1), worker)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return f.writeKubeconfig()
}

func (f *Fleet) writePKI() (err error) {
	if f.pki, err = newPKI(); err != nil {
		return err
	}
	for name, content := range f.pki {
		if err := writeFile(f.pkiPath(name), content); err != nil {
			return err
		}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(f.CA())
	f.prober = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return nil
}

func (f *Fleet) pkiPath(name string) string { return filepath.Join(f.Dir, "pki", name) }

// CA is the certificate, in PEM, that signs every server of the fleet.
func (f *Fleet) CA() []byte { return f.pki["ca.crt"] }

// CertDir holds a tls.crt and tls.key for a server on loopback, signed by CA.
func (f *Fleet) CertDir() string { return f.pkiPath("") }

func (f *Fleet) startEtcd(ctx context.Context) error {
	binary, err := tools.Etcd.Path(ctx, f.progress)
	if err != nil {
		return err
	}
	f.etcdURL = "http://" + freePort().address()
	peerURL := "http://" + freePort().address()
	return f.newProcess(filepath.Join(f.Dir, "etcd.log")).replace(ctx, command{binary: binary, env: serverEnv, readyURL: f.etcdURL + "/health", args: []string{
		"--data-dir=" + filepath.Join(f.Dir, "etcd"), "--unsafe-no-fsync", "--log-level=error", "--quota-backend-bytes=8000000000",
		"--listen-client-urls=" + f.etcdURL, "--advertise-client-urls=" + f.etcdURL,
		"--listen-peer-urls=" + peerURL, "--initial-advertise-peer-urls=" + peerURL, "--initial-cluster=default=" + peerURL,
	}})
}

// Clusters lists the management cluster, then the workers.
func (f *Fleet) Clusters() []*Cluster { return append([]*Cluster{f.Management}, f.Workers...) }

// Processes lists every program that the fleet has run.
func (f *Fleet) Processes() []*Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.processes)
}

// Stop ends every process and removes Dir, or with keepLogs only etcd's data.
func (f *Fleet) Stop(keepLogs bool) error {
	for _, p := range slices.Backward(f.Processes()) {
		p.Kill()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, closeListener := range f.closers {
		closeListener()
	}
	if keepLogs {
		_, _ = fmt.Fprintf(f.progress, "The fleet's logs are kept in %s\n", f.Dir)
		return os.RemoveAll(filepath.Join(f.Dir, "etcd"))
	}
	return os.RemoveAll(f.Dir)
}

func (f *Fleet) newProcess(logPath string) *Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &Process{LogPath: logPath, fleet: f}
	f.processes = append(f.processes, p)
	return p
}

func (f *Fleet) onStop(closeListener func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closers = append(f.closers, closeListener)
}

func poll(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// each calls do for all items at once, and returns the first error.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}
