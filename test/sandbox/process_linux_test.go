package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// parentEnv makes the test act as a fleet with one process, in the folder that it names.
const parentEnv = "SANDBOX_TEST_PARENT"

func TestAProcessDiesWithAKilledParent(t *testing.T) {
	g := NewWithT(t)
	if dir := os.Getenv(parentEnv); dir != "" {
		child := (&Fleet{Dir: dir}).newProcess(filepath.Join(dir, "child.log"))
		g.Expect(child.replace(t.Context(), command{binary: "sleep", args: []string{"600"}})).To(Succeed())
		fmt.Println(child.PID())
		<-child.current.exited
		return
	}

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), parentEnv+"="+t.TempDir())
	stdout, err := parent.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(parent.Start()).To(Succeed())
	var pid int
	g.Expect(fmt.Fscan(stdout, &pid)).To(Equal(1))
	// A dead process has no command line, whether or not it has been reaped.
	commandLine := func() string {
		content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return string(content)
	}
	g.Eventually(commandLine, time.Minute).Should(HavePrefix("sleep"))

	g.Expect(parent.Process.Kill()).To(Succeed())
	g.Expect(parent.Wait()).To(MatchError(ContainSubstring("killed")))
	g.Eventually(commandLine, time.Minute).Should(BeEmpty())
}
