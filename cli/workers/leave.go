package workers

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
)

type leaving struct{ membership }

func leaveCommand(cluster *management.Cluster) *cobra.Command {
	var l leaving
	cmd := &cobra.Command{
		Use:   "leave NAME [--worker-context CONTEXT]",
		Short: "Drain a worker, and undo join",
		Long: "Delete a worker's MultiKueueCluster, wait until its jobs have moved, and delete the Secret that join made. With\n" +
			"--worker-context, also remove the dispatcher's identity from the worker. If it is interrupted, run it again.",
		RunE: func(cmd *cobra.Command, args []string) error { return l.run(cmd, cluster, args[0]) },
	}
	l.addFlags(cmd, cluster)
	cmd.Flags().DurationVar(&l.timeout, "timeout", 0, "How long to wait for its jobs to move; zero is for ever")
	return cmd
}

func (l *leaving) run(cmd *cobra.Command, cluster *management.Cluster, name string) error {
	ctx := cmd.Context()
	if err := l.read(cmd, cluster, name); err != nil {
		return err
	}
	ownsSecret := l.secret.Annotations[api.JoinedAnnotation] != ""
	var admin client.Client
	if l.access.given() {
		var err error
		if admin, err = l.connect(ctx, cluster); err != nil {
			return err
		}
	} else if !exists(l.worker) && !ownsSecret {
		return fmt.Errorf("there is no worker %q; kubectl multikueue clusters lists them", name)
	}

	// The dispatcher needs its credentials until it has taken its copies off the worker.
	if err := l.removeWorker(ctx); err != nil {
		return err
	}
	if admin != nil {
		changes, err := l.identity.Remove(ctx, admin)
		if l.report(name, changes...); err != nil {
			return fmt.Errorf("on the worker: %w", err)
		}
	}
	if ownsSecret {
		if err := l.writer().Delete(ctx, l.secret, client.Preconditions{UID: &l.secret.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
		l.reportSecret(identity.Deleted)
	}
	switch {
	case l.dryRun:
	case admin == nil:
		l.out.Linef("%s has left. The dispatcher's identity there still works; remove it by running this again with --worker-context", name)
	default:
		l.out.Linef("%s has left", name)
	}
	return nil
}

// connect makes sure of the worker: on any other, removing the identity would cut off a working member of the fleet.
func (l *leaving) connect(ctx context.Context, cluster *management.Cluster) (client.Client, error) {
	access, err := l.access.load(*cluster.Flags.KubeConfig)
	if err != nil {
		return nil, err
	}
	admin, id, err := access.connect(ctx)
	if err != nil {
		return nil, err
	}
	if l.seen, err = cluster.ClusterIDs(ctx); err != nil {
		return nil, err
	}
	other, err := l.otherName(ctx, id, access.server.Server)
	switch {
	case err != nil:
		return nil, err
	case other != "":
		return nil, fmt.Errorf("that context leads to the worker %s, and not to %s", other, l.name)
	case l.knownID() != "" && l.knownID() != id:
		return nil, fmt.Errorf("that context leads to another cluster than the one that joined as %s", l.name)
	}
	return admin, nil
}

func (l *leaving) removeWorker(ctx context.Context) error {
	if !exists(l.worker) {
		return nil
	}
	if err := l.writer().Delete(ctx, l.worker, client.Preconditions{UID: &l.worker.UID}); client.IgnoreNotFound(err) != nil {
		return err
	}
	if !l.dryRun {
		if err := followDrain(ctx, l.kube, l.out, l.name, l.timeout, func(*kueue.MultiKueueCluster) bool { return false }); err != nil {
			return err
		}
	}
	l.reportWorker(identity.Deleted)
	return nil
}
