package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/api"
	"github.com/multikueue-dev/dispatcher/cli/management"
	"github.com/multikueue-dev/dispatcher/clusters/identity"
	"github.com/multikueue-dev/dispatcher/dispatcher/checks"
)

const tokenTimeout = 30 * time.Second

var outcomes = map[controllerutil.OperationResult]identity.Outcome{
	controllerutil.OperationResultCreated: identity.Created,
	controllerutil.OperationResultUpdated: identity.Updated,
	controllerutil.OperationResultNone:    identity.Unchanged,
}

type joining struct {
	membership
	address string
	// replaced is set once the Secret has been given another kubeconfig.
	replaced bool
}

func joinCommand(cluster *management.Cluster) *cobra.Command {
	var j joining
	cmd := &cobra.Command{
		Use:   "join NAME --worker-context CONTEXT",
		Short: "Add a worker to the fleet",
		Long: "Create the dispatcher's narrow identity on a worker, store its kubeconfig on the management cluster, and wait until\n" +
			"the dispatcher has connected. Your own credentials stay on this machine. Run it again after enabling more kinds.",
		Example:           "  kubectl multikueue join gpu-east --worker-context gke_project_us-east1_gpu --dry-run",
		Args:              oneWorker,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return j.run(cmd, cluster, args[0]) },
	}
	j.addFlags(cmd, cluster)
	cmd.Flags().StringVar(&j.address, "worker-server", "", "The worker's URL as the management cluster reaches it, if not the context's")
	cmd.Flags().DurationVar(&j.timeout, "timeout", time.Minute, "How long to wait for the dispatcher to answer, and for the worker to be Active; zero does not wait")
	return cmd
}

func (j *joining) run(cmd *cobra.Command, cluster *management.Cluster, name string) error {
	ctx := cmd.Context()
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return fmt.Errorf("%q cannot name a worker: %s", name, strings.Join(faults, "; "))
	}
	if !j.access.given() {
		return errors.New("say how to reach the worker, with --worker-context or --worker-kubeconfig")
	}
	access, err := j.access.load(*cluster.Flags.KubeConfig)
	if err != nil {
		return err
	}
	server, err := access.serverForDispatcher(j.address)
	if err != nil {
		return err
	}
	if err := j.read(cmd, cluster, name); err != nil {
		return err
	}
	admin, id, err := access.connect(ctx)
	if err != nil {
		return err
	}
	if err := j.awaitDispatcher(ctx, cluster.ClusterIDs); err != nil {
		return err
	}
	if err := j.refuse(ctx, admin, id, server.Server, access.server.Server); err != nil {
		return err
	}
	// A way that works is kept: the admin's own may be closed to the management cluster.
	if stored := j.storedServer(ctx, j.worker); j.address == "" && j.seen[name] == id && stored.Server != "" && stored.Server != server.Server {
		server = stored
	}
	changes, err := j.identity.Ensure(ctx, admin)
	j.report(name, changes...)
	if err != nil {
		return fmt.Errorf("on the worker: %w", err)
	}
	token, err := j.token(ctx, admin, changes)
	if err != nil {
		return err
	}
	if err := j.register(ctx, id, server, token); err != nil || j.dryRun || j.timeout == 0 {
		return err
	}
	if err := j.awaitActive(ctx, id, server.Server, cluster.ClusterIDs); err != nil {
		return err
	}
	return j.advise(ctx)
}

// awaitDispatcher fills in seen. A join often follows the installation at once, and the API server
// passes requests on only after its own look at the dispatcher, which is later than the Pods are ready.
func (j *joining) awaitDispatcher(ctx context.Context, reached func(context.Context) (map[string]string, error)) (err error) {
	answers := func(context.Context) (bool, error) {
		j.seen, err = reached(ctx)
		return !apierrors.IsServiceUnavailable(err), nil
	}
	if answered, _ := answers(ctx); !answered && j.timeout > 0 {
		j.out.Linef("Waiting for the dispatcher to answer")
		_ = wait.PollUntilContextTimeout(ctx, pollInterval, j.timeout, false, answers) // the last answer says more
	}
	return err
}

// refuse stops a join that would do harm, before anything is written.
func (j *joining) refuse(ctx context.Context, admin client.Client, id string, addresses ...string) error {
	managementID, err := clusterID(ctx, j.kube)
	if err != nil {
		return err
	}
	other, err := j.otherName(ctx, id, addresses...)
	if err != nil {
		return err
	}
	switch {
	case id == managementID:
		return errors.New("that context leads to the management cluster itself; give the worker's with --worker-context")
	case other != "":
		// Under each name, the dispatcher would take the other's copies for strays.
		return fmt.Errorf("that worker has joined already, as %s", other)
	case j.worker.DeletionTimestamp != nil:
		return fmt.Errorf("%s is still leaving the fleet; finish that with kubectl multikueue leave %[1]s", j.name)
	case exists(j.secret) && j.secret.Annotations[api.JoinedAnnotation] == "":
		return fmt.Errorf("the Secret %s was not made by join; delete it, or choose another name", client.ObjectKeyFromObject(j.secret))
	case exists(j.worker) && j.knownID() != id && (j.knownID() != "" || !slices.Contains(addresses, j.storedServer(ctx, j.worker).Server)):
		return fmt.Errorf("%s exists, and is not known to be that cluster; choose another name, or first run kubectl multikueue leave %[1]s", j.name)
	}
	served, err := management.Serves(admin, kueue.SchemeGroupVersion.WithKind("Workload"))
	if err == nil && !served {
		return fmt.Errorf("the worker does not serve %s; install Kueue there first", kueue.SchemeGroupVersion)
	}
	return err
}

func (j *joining) token(ctx context.Context, admin client.Client, changes []identity.Change) (string, error) {
	// The token's Secret comes last, and a dry run has not made it.
	if j.dryRun && changes[len(changes)-1].Outcome == identity.Created {
		return "yet-to-be-issued", nil
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	return j.identity.StoredToken(ctx, admin)
}

func (j *joining) register(ctx context.Context, id string, server *clientcmdapi.Cluster, token string) error {
	kubeconfig, err := identity.Kubeconfig(server, token)
	if err != nil {
		return err
	}
	result, err := controllerutil.CreateOrPatch(ctx, j.writer(), j.secret, func() error {
		metav1.SetMetaDataAnnotation(&j.secret.ObjectMeta, api.JoinedAnnotation, id)
		j.secret.Data = map[string][]byte{kueue.MultiKueueConfigSecretKey: kubeconfig}
		return nil
	})
	if err != nil {
		return err
	}
	j.replaced = result == controllerutil.OperationResultUpdated
	j.reportSecret(outcomes[result])
	result, err = controllerutil.CreateOrPatch(ctx, j.writer(), j.worker, func() error {
		metav1.SetMetaDataAnnotation(&j.worker.ObjectMeta, api.JoinedAnnotation, id)
		j.worker.Spec.ClusterSource = kueue.ClusterSource{KubeConfig: &kueue.KubeConfig{LocationType: kueue.SecretLocationType, Location: j.secret.Name}}
		return nil
	})
	if err == nil {
		j.reportWorker(outcomes[result])
	}
	return err
}

func (j *joining) awaitActive(ctx context.Context, id, address string, reached func(context.Context) (map[string]string, error)) error {
	advice := fmt.Sprintf("; if the management cluster does not reach it at %s, run join again with --worker-server", address)
	cause := "the dispatcher has not reported on it; see kubectl multikueue doctor"
	err := wait.PollUntilContextTimeout(ctx, pollInterval, j.timeout, true, func(ctx context.Context) (bool, error) {
		worker, err := get(ctx, j.kube, j.name)
		if err != nil {
			return false, err
		}
		active := meta.FindStatusCondition(worker.Status.Conditions, kueue.MultiKueueClusterActive)
		if active == nil || active.ObservedGeneration < worker.Generation {
			return false, nil
		}
		if active.Status != metav1.ConditionTrue {
			cause = active.Message + advice
			return false, nil
		}
		if !j.replaced {
			return true, nil
		}
		// A new kubeconfig leaves the generation as it is, so the condition may speak of the old one.
		cause = "the new kubeconfig does not lead to it" + advice
		ids, err := reached(ctx)
		if err != nil {
			cause = "the dispatcher cannot tell where the new kubeconfig leads: " + err.Error()
		}
		return ids[j.name] == id, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s is not Active after %s: %s", j.name, j.timeout, cause)
	}
	return err
}

func (j *joining) advise(ctx context.Context) error {
	var all kueue.AdmissionCheckList
	if err := j.kube.List(ctx, &all); err != nil {
		return err
	}
	for i := range all.Items {
		// A check without a MultiKueueConfig has no workers, which is for doctor to report.
		if pool, _ := checks.PoolOf(ctx, j.kube, &all.Items[i]); checks.Ours(&all.Items[i]) && slices.Contains(pool.Workers, j.name) {
			j.out.Linef("%s is Active", j.name)
			return nil
		}
	}
	j.out.Linef("%s is Active, and takes jobs once it is in the spec.clusters of a MultiKueueConfig", j.name)
	return nil
}
