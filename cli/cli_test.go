package cli

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "absent"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, c := range []struct {
		line string
		code int
		says string
	}{
		{"kubectl-multikueue", 0, "kubectl multikueue [command]"},
		{"kubectl-multikueue --version", 0, "kubectl-multikueue "},
		{"kubectl-multikueue job", 1, "Did you mean this?\n  jobs"},
		{"kubectl-multikueue jobs -o table", 1, "the formats are json, yaml, wide; see kubectl multikueue jobs --help"},
		{"kubectl-multikueue why", 1, "takes one argument, the job as KIND/NAME"},
		{"kubectl-multikueue why train", 1, `"train" is not of the form KIND/NAME`},
		{"kubectl-multikueue logs job/a/../b", 1, "is not of the form KIND/NAME"},
		{"kubectl-multikueue logs job/a --tail=-2", 1, "--tail must be -1 or more"},
		{"kubectl-multikueue join GPU_1 --worker-context a", 1, `"GPU_1" cannot name a worker`},
		{"kubectl-multikueue join gpu", 1, "with --worker-context or --worker-kubeconfig"},
		{"kubectl-multikueue jobs --\x1b[2J", 1, `--\x1b[2J`},
		{"/usr/bin/kubectl_complete-multikueue dr", 0, "drain\t"},
		{"/usr/bin/kubectl_complete-multikueue jobs -o y", 0, "yaml\n"},
	} {
		var out bytes.Buffer
		code := Run(t.Context(), strings.Fields(c.line), genericiooptions.IOStreams{Out: &out, ErrOut: &out})
		if code != c.code || !strings.Contains(out.String(), c.says) {
			t.Errorf("%q ends with %d and says %q; want %d and %q", c.line, code, &out, c.code, c.says)
		}
	}
}
