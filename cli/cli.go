// Package cli is kubectl multikueue. It talks to the management cluster as the caller; only
// join and leave also talk to a worker.
package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/doctor"
	"github.com/multikueue-dev/dispatcher/cli/jobs"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/cli/workers"
)

// completer is the program that kubectl runs to complete the plugin's arguments. A link to the plugin will do.
const completer = "kubectl_complete-multikueue"

// Run takes the program's name and arguments, and returns its exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	args := argv[1:]
	if strings.TrimSuffix(filepath.Base(argv[0]), ".exe") == completer {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(streams.ErrOut, "error:", display.EscapeLines(strings.TrimSpace(err.Error())))
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-multikueue",
		Short:         "See and run a fleet of Kueue clusters from its management cluster",
		Version:       api.Version(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl multikueue"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	cluster := management.New(root)
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	add("Jobs:", jobs.Commands(cluster)...)
	add("The fleet:", append(workers.Commands(cluster), doctor.Command(cluster))...)
	return root
}
