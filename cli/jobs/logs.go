package jobs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/multikueue-dev/dispatcher/api/v1alpha1"
	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

const (
	startPollInterval = 500 * time.Millisecond
	// workloadPatience is how long Kueue may take to notice a job that was submitted just now.
	workloadPatience = 5 * time.Second
	// maxLine is where a line is broken when Pods share the output.
	maxLine = 1 << 20
)

type logOptions struct {
	cluster *management.Cluster

	pod, container                        string
	follow, allPods, previous, timestamps bool
	tail                                  int64
	since                                 time.Duration
	maxRequests                           int
}

func logsCommand(cluster *management.Cluster) *cobra.Command {
	o := logOptions{cluster: cluster}
	cmd := &cobra.Command{
		Use:     "logs KIND/NAME",
		Short:   "Print the logs of a job's Pods, from its worker",
		Example: "  kubectl multikueue logs -f job/train\n  kubectl multikueue logs mpijob/train --all-pods --tail 20",
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.follow, "follow", "f", false, "Wait for the job to start, and stream its log")
	flags.StringVarP(&o.container, "container", "c", "", "The container, if not the Pod's default one")
	flags.Int64Var(&o.tail, "tail", -1, "Print only this many recent lines; -1 is all")
	flags.DurationVar(&o.since, "since", 0, "Print only what is newer than this, such as 5m")
	flags.BoolVarP(&o.previous, "previous", "p", false, "Print the log of the container before its last restart")
	flags.BoolVar(&o.timestamps, "timestamps", false, "Begin each line with its time")
	flags.StringVar(&o.pod, "pod", "", "The Pod, as kubectl multikueue pods names it")
	flags.BoolVar(&o.allPods, "all-pods", false, "Print the logs of all Pods, each line behind its Pod's name")
	flags.IntVar(&o.maxRequests, "max-log-requests", 32, "The most logs to follow at once")
	cmd.MarkFlagsMutuallyExclusive("pod", "all-pods")
	return cmd
}

func (o *logOptions) run(cmd *cobra.Command, argument string) error {
	if o.tail < -1 || o.since < 0 {
		return errors.New("--tail must be -1 or more, and --since must not be negative")
	}
	ctx, notes := cmd.Context(), display.New(cmd.ErrOrStderr())
	t, err := resolve(ctx, o.cluster, argument)
	if err != nil {
		return err
	}
	if o.pod != "" {
		t.pod = o.pod
	}
	if o.follow {
		if err := o.awaitStart(ctx, t, notes); err != nil {
			return err
		}
	}
	list, err := fetchPods(ctx, o.cluster, t)
	pods := list.Items
	switch {
	case err != nil:
		return err
	case len(pods) == 0 && t.pod != "":
		return fmt.Errorf("%s has no Pod %q on its worker; see kubectl multikueue pods %[1]s", t.name, t.pod)
	case len(pods) == 0:
		return fmt.Errorf("%s has no Pods on its worker; see kubectl multikueue events %[1]s", t.name)
	case o.allPods:
		return o.printAll(ctx, t, pods, cmd.OutOrStdout())
	}
	pod := mostTelling(pods)
	if len(pods) > 1 {
		notes.Linef("Found %s pods, using pod/%s on %s", len(pods), pod.Name, pod.Cluster)
	}
	return o.print(ctx, t, pod, func(log io.Reader) error {
		_, err := io.Copy(cmd.OutOrStdout(), log)
		return err
	})
}

// awaitStart returns when there is a log to follow, or none will come.
func (o *logOptions) awaitStart(ctx context.Context, t *target, notes *display.Printer) error {
	var said v1alpha1.State
	began := time.Now()
	return wait.PollUntilContextCancel(ctx, startPollInterval, true, func(ctx context.Context) (bool, error) {
		list, err := fetchPods(ctx, o.cluster, t)
		if client.IgnoreNotFound(err) != nil || o.started(list.Items) {
			return true, err
		}
		d, err := management.Get[v1alpha1.Dispatch](ctx, o.cluster, t.path(t.jobs[0], ""))
		switch {
		case err != nil && time.Since(began) < workloadPatience:
			return false, client.IgnoreNotFound(err)
		case err != nil:
			return false, err
		}
		waiting := []v1alpha1.State{v1alpha1.Queued, v1alpha1.Waiting, v1alpha1.Stopping}
		placed := d.Cluster != "" && (d.State == v1alpha1.Starting || d.State == v1alpha1.Running && (len(list.Items) > 0 || t.pod == ""))
		if !placed && !slices.Contains(waiting, d.State) {
			return true, nil
		}
		if d.State != said {
			said = d.State
			notes.Linef("%s is %s; waiting for its Pods to start", t.name, d.State)
		}
		return false, nil
	})
}

func (o *logOptions) started(pods []remotePod) bool {
	pending := 0
	for _, pod := range pods {
		// A named container may be an init container, whose log is there while the Pod is pending.
		if pod.Phase == string(corev1.PodPending) && (o.container == "" || slices.Contains(pod.Containers, o.container)) {
			pending++
		}
	}
	return len(pods) > 0 && (pending == 0 || !o.allPods && pending < len(pods))
}

// mostTelling prefers a Pod that has started, then the one that leads the others, then one that still runs.
func mostTelling(pods []remotePod) remotePod {
	score := func(pod remotePod) (score int) {
		if pod.Phase != string(corev1.PodPending) {
			score += 4
		}
		if pod.Leads {
			score += 2
		}
		if pod.Phase == string(corev1.PodRunning) {
			score++
		}
		return score
	}
	return slices.MaxFunc(pods, func(a, b remotePod) int { return score(a) - score(b) })
}

func (o *logOptions) containerOf(pod remotePod) string {
	if o.container != "" {
		return o.container
	}
	return pod.Containers[0]
}

func (o *logOptions) print(ctx context.Context, t *target, pod remotePod, write func(io.Reader) error) error {
	parameters := url.Values{
		"pod": {pod.Name}, "container": {o.containerOf(pod)}, "follow": {strconv.FormatBool(o.follow)},
		"previous": {strconv.FormatBool(o.previous)}, "timestamps": {strconv.FormatBool(o.timestamps)},
	}
	if o.tail >= 0 {
		parameters.Set("tailLines", strconv.FormatInt(o.tail, 10))
	}
	if o.since > 0 {
		parameters.Set("sinceSeconds", strconv.FormatInt(int64((o.since+time.Second-1)/time.Second), 10))
	}
	log, err := o.cluster.Stream(ctx, t.path(pod.job, v1alpha1.Log), parameters)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if err := write(log); err != nil {
		return fmt.Errorf("the log of pod/%s was cut short: %w", pod.Name, err)
	}
	return nil
}

// printAll goes on when one Pod has no log, and reports that at the end.
func (o *logOptions) printAll(ctx context.Context, t *target, pods []remotePod, out io.Writer) error {
	if o.follow && len(pods) > o.maxRequests {
		return fmt.Errorf("%s has %d Pods, and at most %d logs are followed at once; raise --max-log-requests", t.name, len(pods), o.maxRequests)
	}
	var (
		streams sync.WaitGroup
		turn    sync.Mutex
	)
	errs := make([]error, len(pods))
	for i, pod := range pods {
		prefix := display.Escape(fmt.Sprintf("[pod/%s/%s] ", pod.Name, o.containerOf(pod)))
		streams.Go(func() {
			errs[i] = o.print(ctx, t, pod, func(log io.Reader) error { return copyLines(out, &turn, prefix, log) })
		})
		if !o.follow {
			streams.Wait()
		}
	}
	streams.Wait()
	return errors.Join(errs...)
}

func copyLines(out io.Writer, turn sync.Locker, prefix string, log io.Reader) error {
	lines := bufio.NewReaderSize(log, maxLine)
	for {
		line, readErr := lines.ReadSlice('\n')
		if len(line) > 0 {
			turn.Lock()
			_, err := io.WriteString(out, prefix+strings.TrimSuffix(string(line), "\n")+"\n")
			turn.Unlock()
			if err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull) {
			return readErr
		}
	}
}
