// Package workers has the commands of those who look after the fleet.
package workers

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/cli/management"
)

// Commands returns them.
func Commands(cluster *management.Cluster) []*cobra.Command {
	commands := []*cobra.Command{listCommand(cluster), joinCommand(cluster)}
	complete := cluster.CompleteNames(&kueue.MultiKueueClusterList{})
	for _, cmd := range []*cobra.Command{leaveCommand(cluster), cordonCommand(cluster), uncordonCommand(cluster), drainCommand(cluster)} {
		cmd.Args, cmd.ValidArgsFunction = oneWorker, complete
		commands = append(commands, cmd)
	}
	return commands
}

var oneWorker = management.OneArgument("the name of the worker's MultiKueueCluster")

func get(ctx context.Context, kube client.Client, name string) (*kueue.MultiKueueCluster, error) {
	worker := &kueue.MultiKueueCluster{}
	err := kube.Get(ctx, client.ObjectKey{Name: name}, worker)
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w; kubectl multikueue clusters lists the workers", err)
	}
	return worker, err
}
