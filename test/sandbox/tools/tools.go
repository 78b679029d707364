// Package tools builds the programs pinned under test/tools. They come from Go modules, so Go
// is all that a machine needs, and go to a cache outside the checkout, so clones share them.
package tools

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"
)

// Tool is the name of a pinned program.
type Tool string

// The pinned programs.
const (
	Etcd              Tool = "etcd"
	APIServer         Tool = "kube-apiserver"
	ControllerManager Tool = "kube-controller-manager"
	Scheduler         Tool = "kube-scheduler"
	Kubectl           Tool = "kubectl"
	Kueue             Tool = "kueue"
	KWOK              Tool = "kwok"
	MPIOperator       Tool = "mpi-operator"
	KubeRay           Tool = "kuberay"
	JobSet            Tool = "jobset"
	LeaderWorkerSet   Tool = "lws"
	Helm              Tool = "helm"
	GolangciLint      Tool = "golangci-lint"
	Actionlint        Tool = "actionlint"
	Kind              Tool = "kind"
)

// sources gives each tool's package, and the folder under test/tools whose go.mod pins it.
// A tool whose dependencies clash with the servers' has a module of its own.
var sources = map[Tool]struct{ module, pkg string }{
	Etcd:              {".", "go.etcd.io/etcd/server/v3"},
	APIServer:         {".", "k8s.io/kubernetes/cmd/kube-apiserver"},
	ControllerManager: {".", "k8s.io/kubernetes/cmd/kube-controller-manager"},
	Scheduler:         {".", "k8s.io/kubernetes/cmd/kube-scheduler"},
	Kubectl:           {".", "k8s.io/kubernetes/cmd/kubectl"},
	Kueue:             {".", "sigs.k8s.io/kueue/cmd/kueue"},
	KWOK:              {".", "sigs.k8s.io/kwok/cmd/kwok"},
	MPIOperator:       {".", "./mpi-operator"},
	JobSet:            {".", "sigs.k8s.io/jobset"},
	LeaderWorkerSet:   {".", "sigs.k8s.io/lws/cmd"},
	KubeRay:           {"kuberay", "github.com/ray-project/kuberay/ray-operator"},
	Helm:              {"helm", "helm.sh/helm/v4/cmd/helm"},
	GolangciLint:      {"lint", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint"},
	Actionlint:        {"actionlint", "github.com/rhysd/actionlint/cmd/actionlint"},
	Kind:              {"kind", "sigs.k8s.io/kind"},
}

// Kueue does not start against an API server that reports no version.
const ldflags = "-s -w -X k8s.io/component-base/version.gitVersion=v1.36.3"

const progressInterval = 20 * time.Second

// building admits one build at a time: each uses every core, and they share most packages.
var building sync.Mutex

// Checkout is the root of the source tree.
func Checkout() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Path returns the tool's binary, after building it if the cache has none for today's pins.
func (t Tool) Path(ctx context.Context, progress io.Writer) (string, error) {
	source, ok := sources[t]
	if !ok {
		return "", fmt.Errorf("no tool %q is pinned in test/tools", t)
	}
	module := filepath.Join(Checkout(), "test", "tools", source.module)
	path, err := t.cachePath(module, source.pkg)
	if err != nil {
		return "", err
	}
	building.Lock()
	defer building.Unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	defer report(progress, fmt.Sprintf("Building %s, once, into %s", t, filepath.Dir(path)))()
	// The rename keeps a half-written binary from another process that shares the cache.
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	if _, err := Go(ctx, module, "build", "-ldflags", ldflags, "-o", partial, source.pkg); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

func (t Tool) cachePath(module, pkg string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	inputs := []string{"go.mod"}
	if strings.HasPrefix(pkg, "./") {
		inputs = append(inputs, filepath.Join(pkg, "main.go"))
	}
	pins := []byte(ldflags)
	for _, input := range inputs {
		content, err := os.ReadFile(filepath.Join(module, input))
		if err != nil {
			return "", err
		}
		pins = append(pins, content...)
	}
	return filepath.Join(cache, "multikueue-dispatcher", fmt.Sprintf("%.6x", sha256.Sum256(pins)), string(t)), nil
}

// report prints what has begun, and signs of life until the returned function is called.
func report(w io.Writer, what string) (done func()) {
	_, _ = fmt.Fprintln(w, what)
	start, ticker, stop := time.Now(), time.NewTicker(progressInterval), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				_, _ = fmt.Fprintf(w, "  still building after %s\n", time.Since(start).Round(time.Second))
			case <-stop:
				return
			}
		}
	}()
	return func() { stop <- struct{}{} }
}

var moduleDirs sync.Map

// ModuleDir returns the source of a module that test/tools pins, for its CRDs and manifests.
func ModuleDir(ctx context.Context, module string) (string, error) {
	lookup, _ := moduleDirs.LoadOrStore(module, sync.OnceValues(func() (string, error) {
		out, err := Go(ctx, filepath.Join(Checkout(), "test", "tools"), "mod", "download", "-json", module)
		if err != nil {
			return "", err
		}
		var download struct{ Dir string }
		err = json.Unmarshal(out, &download)
		return download.Dir, err
	}))
	return lookup.(func() (string, error))()
}

// Go runs the go command in dir, and returns its standard output.
func Go(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return Output(cmd)
}

// Output runs cmd and returns its standard output. An error holds its standard error.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return out, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return out, nil
}
