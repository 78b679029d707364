package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/multikueue-dev/dispatcher/test/sandbox/tools"
)

// buildUnlimitedKueue builds Kueue without its limit of 5 requests a second to each worker,
// from a temporary copy of its module. The binary is kept beside the released one.
func buildUnlimitedKueue(ctx context.Context) (string, error) {
	stock, err := tools.Kueue.Path(ctx, os.Stderr)
	if err != nil {
		return "", err
	}
	binary := stock + "-unlimited"
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	progress("Building Kueue without its rate limit, once")
	source, err := tools.ModuleDir(ctx, "sigs.k8s.io/kueue")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "kueue-unlimited-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	module := filepath.Join(dir, "kueue")
	if err := os.CopyFS(module, os.DirFS(source)); err != nil {
		return "", err
	}

	file := filepath.Join(module, "pkg/controller/admissionchecks/multikueue/multikueuecluster.go")
	code, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	anchor := []byte("\tdirectClient, err := client.NewWithWatch(")
	if bytes.Count(code, anchor) != 1 {
		return "", errors.New("newClientWithWatch has changed in the pinned Kueue; update test/bench/peer.go")
	}
	if err := os.WriteFile(file, bytes.Replace(code, anchor, append([]byte("\trestConfig.QPS = -1\n"), anchor...), 1), 0o600); err != nil {
		return "", err
	}

	// The servers' own pins, so that the limit is the only difference.
	for _, name := range []string{"go.mod", "go.sum"} {
		pins, err := os.ReadFile(filepath.Join(tools.Checkout(), "test", "tools", name))
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(dir, name), pins, 0o600); err != nil {
			return "", err
		}
	}
	if _, err := tools.Go(ctx, dir, "mod", "edit", "-replace=sigs.k8s.io/kueue=./kueue"); err != nil {
		return "", err
	}
	_, err = tools.Go(ctx, dir, "build", "-ldflags=-s -w", "-o", binary, "sigs.k8s.io/kueue/cmd/kueue")
	return binary, err
}
