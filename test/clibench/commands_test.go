// Package clibench times each command of the CLI, as a process, on a small set-up and on a large one.
package clibench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
)

const (
	runs = 5
	// limit holds for the reads, but not for logs, which may be of any length.
	limit = time.Second
)

func TestCommands(t *testing.T) {
	binary := os.Getenv("E2E_CLI")
	if binary == "" {
		t.Skip("run make bench-cli")
	}
	b := &bench{fleet: startFleet(t, binary), took: map[string]map[string][]time.Duration{}}
	defer b.print()
	for _, b.size = range sizes {
		b.grow(b.size)
		b.timeReads()
		b.timeLogs()
		b.timeChanges()
	}
}

type bench struct {
	*fleet
	size size
	// took is by command, then by size.
	took     map[string]map[string][]time.Duration
	commands []string
}

func (b *bench) timeReads() {
	s := b.size
	for _, c := range []struct {
		command string
		says    types.GomegaMatcher
	}{
		{"--version", HavePrefix("kubectl-multikueue ")},
		{"completion bash", ContainSubstring("__complete")},
		{"__complete why job/", times(s.queued, "/queued-")},
		{"jobs", times(s.queued, "Queued")},
		{"jobs -A -o wide", times(s.queued, "ClusterQueue held")},
		{"jobs -o json", times(s.queued, `"Queued"`)},
		{"jobs -o yaml", times(s.queued, "state: Queued")},
		{"why JOB", ContainSubstring("Running on worker-2")},
		{"pods JOB", times(s.pods, "Running")},
		{"events JOB", ContainSubstring("SuccessfulCreate")},
		{"clusters", And(times(2, "Active"), ContainSubstring(" %d queued", s.queued))},
		{"doctor", And(times(2, "ok    worker"), ContainSubstring("with %d LocalQueues", s.queues+1))},
	} {
		b.await(b.forJob(c.command), c.says)
		for range runs {
			b.time(c.command, c.says)
		}
		if median(b.took[c.command][s.name]) > limit {
			b.t.Errorf("%s takes longer than %s on the %s set-up", c.command, limit, s.name)
		}
	}
}

func (b *bench) timeLogs() {
	s := b.size
	b.await(b.forJob("logs JOB"), times(s.logLines, logLine))
	for range runs {
		b.time("logs JOB", times(s.logLines, logLine))
	}
	for range s.slowRuns {
		b.time("logs JOB --all-pods", times(s.pods-1+s.logLines, "[pod/"))
	}
}

func (b *bench) timeChanges() {
	for range runs {
		b.time("cordon worker-1", Equal("worker-1 cordoned\n"))
		b.time("uncordon worker-1", Equal("worker-1 uncordoned\n"))
	}
	for range b.size.slowRuns {
		b.awaitRunning(b.size)
		b.time("drain worker-1", HaveSuffix("worker-1 drained\n"))
		b.Expect(b.cli("jobs --worker worker-1")).NotTo(ContainSubstring("Running"))
		b.Expect(b.cli("uncordon worker-1")).To(Equal("worker-1 uncordoned\n"))
		b.awaitRunning(b.size)
		b.time("leave worker-1 --worker-context worker-1", HaveSuffix("worker-1 has left\n"))
		b.time("join worker-1 --worker-context worker-1", HaveSuffix("worker-1 is Active\n"))
	}
}

func (b *bench) forJob(command string) string {
	return strings.Replace(command, "JOB", "job/"+b.size.name, 1)
}

func (b *bench) time(command string, says types.GomegaMatcher) {
	began := time.Now()
	out, err := b.cli(b.forJob(command))
	took := time.Since(began)
	b.Expect(err).NotTo(HaveOccurred(), out)
	b.Expect(out).To(says, command)
	if b.took[command] == nil {
		b.took[command] = map[string][]time.Duration{}
		b.commands = append(b.commands, command)
	}
	b.took[command][b.size.name] = append(b.took[command][b.size.name], took)
}

func times(n int, text string) types.GomegaMatcher {
	return WithTransform(func(out string) int { return strings.Count(out, text) }, Equal(n))
}

func median(took []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(took))[len(took)/2]
}

// print writes the table of docs/cli.md, as far as the run got.
func (b *bench) print() {
	fmt.Println("| command | small, median | slowest | large, median | slowest |\n| --- | --- | --- | --- | --- |")
	for _, command := range b.commands {
		fmt.Printf("| `%s` |", command)
		for _, s := range sizes {
			if took := b.took[command][s.name]; len(took) > 0 {
				fmt.Printf(" %d ms | %d ms |", median(took).Milliseconds(), slices.Max(took).Milliseconds())
			}
		}
		fmt.Println()
	}
}
