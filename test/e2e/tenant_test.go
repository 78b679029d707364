package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
)

// tenant is who runs the CLI, and in which namespace.
type tenant struct{ user, namespace string }

var admin tenant

// in returns the same user in another's namespace.
func (t tenant) in(other tenant) tenant { return tenant{t.user, other.namespace} }

func (t tenant) starts(args ...string) *gexec.Session {
	GinkgoHelper()
	args = append([]string{"--kubeconfig", management.kubeconfig, "--as", t.user, "--namespace", t.namespace}, args...)
	session, err := gexec.Start(exec.Command(cmp.Or(os.Getenv("E2E_CLI"), "kubectl-multikueue"), args...), nil, nil)
	Expect(err).NotTo(HaveOccurred())
	return session
}

// tries returns the standard output, and the rest as an error if the exit code is not 0.
func (t tenant) tries(args ...string) (string, error) {
	GinkgoHelper()
	session := t.starts(args...)
	defer session.Kill()
	Eventually(session.Exited).WithPolling(10*time.Millisecond).Should(BeClosed(), func() string { return string(session.Out.Contents()) })
	out := string(session.Out.Contents())
	if code := session.ExitCode(); code != 0 {
		return out, fmt.Errorf("%q ended with %d: %s%s", args, code, out, session.Err.Contents())
	}
	return out, nil
}

func (t tenant) runs(args ...string) string {
	GinkgoHelper()
	out, err := t.tries(args...)
	Expect(err).NotTo(HaveOccurred())
	return out
}

func (t tenant) isRefused(args ...string) string {
	GinkgoHelper()
	out, err := t.tries(args...)
	Expect(err).To(MatchError(ContainSubstring("ended with 1")), out)
	return err.Error()
}

func (t tenant) why(job string) (d v1alpha1.Dispatch, err error) {
	out, err := t.tries("why", job, "-o", "json")
	if err == nil {
		err = json.NewDecoder(strings.NewReader(out)).Decode(&d)
	}
	return d, err
}

// awaits returns the job's worker, if it has one, once the job is in that state.
func (t tenant) awaits(job string, state v1alpha1.State) *cluster {
	GinkgoHelper()
	var d v1alpha1.Dispatch
	Eventually(func() (_ string, err error) {
		d, err = t.why(job)
		return fmt.Sprintf("%s: %s", d.State, d.Message), err
	}).Should(HavePrefix(string(state)), job)
	return workerNamed(d.Cluster)
}

func workerNamed(name string) *cluster {
	for _, worker := range workers {
		if worker.name == name {
			return worker
		}
	}
	return nil
}

// row matches a line of a table by its first cells, which are regular expressions.
func row(cells ...string) string { return `(?m)^ *` + strings.Join(cells, ` +`) + `( |$)` }
