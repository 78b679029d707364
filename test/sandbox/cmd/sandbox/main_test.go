package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
)

// asCommandEnv makes the test binary act as the command.
const asCommandEnv = "SANDBOX_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommandEnv) != "" {
		main()
		return
	}
	m.Run()
}

func TestTheTourAsANewUserSeesIt(t *testing.T) {
	g, bin := NewWithT(t), t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "--bin", bin)
	cmd.Env = append(os.Environ(), asCommandEnv+"=1")
	session, err := gexec.Start(cmd, t.Output(), t.Output())
	g.Expect(err).NotTo(HaveOccurred())
	g.Eventually(session, 20*time.Minute, 100*time.Millisecond).Should(gbytes.Say("Press Ctrl-C"))

	output := string(session.Out.Contents())
	for _, line := range []string{"Job hello +Succeeded", "MPIJob pi +Succeeded", "RayJob tune +Succeeded", "RayCluster notebook +Running", "Job deadline +Succeeded"} {
		g.Expect(output).To(MatchRegexp(line + " +on worker-[12]"))
	}
	kubectl := func(args ...string) string {
		out, err := exec.Command(filepath.Join(bin, "kubectl"), append(args, "--kubeconfig", filepath.Join(bin, "kubeconfig"), "--cache-dir", bin)...).CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s", out)
		return string(out)
	}
	preemptor := regexp.MustCompile(`JobUID: ([\w-]+)`).FindStringSubmatch(output)
	g.Expect(preemptor).To(HaveLen(2))
	g.Expect(kubectl("get", "workloads", "-A", "-l", "kueue.x-k8s.io/job-uid="+preemptor[1])).To(ContainSubstring("job-deadline"))
	g.Expect(kubectl("get", "job", "hello")).To(ContainSubstring("Complete"))
	g.Expect(kubectl("get", "pods", "-o", "name")).To(BeEmpty())
	g.Expect(kubectl("get", "pods", "-o", "name", "--context", "worker-1")).NotTo(BeEmpty())

	dir := regexp.MustCompile(`logs are in (.+)`).FindStringSubmatch(output)[1]
	g.Expect(processesIn(dir)).NotTo(BeEmpty())
	g.Eventually(session.Interrupt(), time.Minute).Should(gexec.Exit(0))
	g.Expect(processesIn(dir)).To(BeEmpty())
	g.Expect(dir).NotTo(BeADirectory())
}

// processesIn finds a fleet's processes by its folder, which each has among its arguments.
func processesIn(dir string) ([]string, error) {
	out, err := exec.Command("ps", "-A", "-ww", "-o", "args").Output()
	return regexp.MustCompile(".*"+regexp.QuoteMeta(dir)+".*").FindAllString(string(out), -1), err
}
