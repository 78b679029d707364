// Package jobs has the commands of those who submit jobs. They need rights in one namespace of
// the management cluster, and none on a worker.
package jobs

import (
	"github.com/spf13/cobra"

	"github.com/multikueue-dev/dispatcher/cli/management"
)

// Commands returns them.
func Commands(cluster *management.Cluster) []*cobra.Command {
	return []*cobra.Command{
		listCommand(cluster),
		takesJob(cluster, whyCommand(cluster)),
		takesJob(cluster, logsCommand(cluster)),
		takesJob(cluster, podsCommand(cluster)),
		takesJob(cluster, eventsCommand(cluster)),
	}
}

func takesJob(cluster *management.Cluster, cmd *cobra.Command) *cobra.Command {
	cmd.Args = management.OneArgument("the job as KIND/NAME, such as job/train")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if namespace, err := cluster.Namespace(); err == nil && len(args) == 0 {
			if list, err := fetchJobs(cmd.Context(), cluster, namespace); err == nil {
				for _, d := range list.Items {
					names = append(names, d.Job.String())
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}
