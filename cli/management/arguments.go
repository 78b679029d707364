package management

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CompleteNames offers the names of the objects of that list's kind, and nothing if they cannot be read.
func (c *Cluster) CompleteNames(list client.ObjectList) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if kube, err := c.Client(); err == nil && kube.List(cmd.Context(), list) == nil {
			_ = meta.EachListItem(list, func(object runtime.Object) error {
				names = append(names, object.(client.Object).GetName())
				return nil
			})
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// CompleteContexts offers the kubeconfig's contexts.
func (c *Cluster) CompleteContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	kubeconfig, _ := c.Flags.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(kubeconfig.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// OneArgument takes exactly one, and says which is meant.
func OneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s", cmd.CommandPath(), what)
		}
		return nil
	}
}
