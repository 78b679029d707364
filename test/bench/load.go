package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/pkg/controller/constants"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const submitters = 8

// load submits Jobs to one namespace, and watches what becomes of them.
type load struct {
	*rig
	namespace string
	// completing has each Job completed as soon as it starts.
	completing bool
	stop       context.CancelFunc

	mu        sync.Mutex
	submitted int
	// started has when each Job was last seen to start, and where.
	started   map[string]start
	starts    int
	completed map[string]bool
	err       error
}

type start struct {
	at     time.Time
	worker *sandbox.Cluster
	uid    types.UID
}

func (r *rig) newLoad(ctx context.Context, namespace string, completing bool) (*load, error) {
	l := &load{rig: r, namespace: namespace, completing: completing, started: map[string]start{}, completed: map[string]bool{}}
	return l, l.watch(ctx)
}

// watch follows the Jobs from now on, until stop.
func (l *load) watch(ctx context.Context) error {
	ctx, l.stop = context.WithCancel(ctx)
	for _, cluster := range l.Clusters() {
		var now batchv1.JobList
		if err := cluster.List(ctx, &now, client.InNamespace(l.namespace), client.Limit(1)); err != nil {
			return err
		}
		events, err := cluster.Watch(ctx, &batchv1.JobList{}, &client.ListOptions{Namespace: l.namespace, Raw: &metav1.ListOptions{ResourceVersion: now.ResourceVersion}})
		if err != nil {
			return err
		}
		go func() {
			for event := range events.ResultChan() {
				if job, ok := event.Object.(*batchv1.Job); ok && event.Type != watch.Deleted {
					l.observe(ctx, cluster, job)
				}
			}
			if ctx.Err() == nil {
				l.fail(fmt.Errorf("the watch on %s ended", cluster))
			}
		}()
	}
	return nil
}

func (l *load) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = err
	}
}

func (l *load) observe(ctx context.Context, cluster *sandbox.Cluster, job *batchv1.Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case cluster == l.Management:
		if job.Status.CompletionTime != nil {
			l.completed[job.Name] = true
		}
	case !*job.Spec.Suspend && job.DeletionTimestamp == nil && l.started[job.Name].uid != job.UID:
		l.started[job.Name] = start{time.Now(), cluster, job.UID}
		l.starts++
		if l.completing {
			go func() { l.fail(l.complete(ctx, cluster, job.Name)) }()
		}
	}
}

// complete plays the Job controller.
func (l *load) complete(ctx context.Context, worker *sandbox.Cluster, name string) error {
	patch := fmt.Appendf(nil, `{"status": {"succeeded": 1, "startTime": %[1]q, "completionTime": %[1]q, "conditions": [
		{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`, time.Now().UTC().Format(time.RFC3339))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: name}}
	return worker.Status().Patch(ctx, job, client.RawPatch(types.MergePatchType, patch))
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
		Name: "main", Image: "example.invalid/job:1",
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}},
	}}}
}

func (l *load) job(number int) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: fmt.Sprintf("job-%d", number), Labels: map[string]string{constants.QueueLabel: name}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: podSpec()}},
	}
}

// submit creates count Jobs, and returns their names.
func (l *load) submit(ctx context.Context, count int, changes ...func(*batchv1.Job)) ([]string, error) {
	var group errgroup.Group
	group.SetLimit(submitters)
	names := make([]string, count)
	for i := range names {
		job := l.job(l.submitted)
		for _, change := range changes {
			change(job)
		}
		names[i] = job.Name
		l.submitted++
		group.Go(func() error { return l.Management.Create(ctx, job) })
	}
	return names, group.Wait()
}

// await waits until done, which is called with the load locked.
func (l *load) await(ctx context.Context, what string, done func() bool) error {
	return waitEvery(ctx, 5*time.Millisecond, what, func(context.Context) (bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return done(), l.err
	})
}

// timeStart submits Jobs, and returns how long it took until the last was unsuspended on a worker.
func (l *load) timeStart(ctx context.Context, count int, changes ...func(*batchv1.Job)) (took time.Duration, err error) {
	began := time.Now()
	names, err := l.submit(ctx, count, changes...)
	if err != nil {
		return 0, err
	}
	err = l.await(ctx, "Jobs to start", func() bool {
		for len(names) > 0 && l.started[names[0]].worker != nil {
			took, names = max(took, l.started[names[0]].at.Sub(began)), names[1:]
		}
		return len(names) == 0
	})
	return took, err
}

// finish waits until every Job has its result, and no worker has a copy.
func (l *load) finish(ctx context.Context) error {
	if err := l.await(ctx, "results", func() bool { return len(l.completed) == l.submitted }); err != nil {
		return err
	}
	return l.awaitEmpty(ctx, l.Workers...)
}

func (l *load) awaitEmpty(ctx context.Context, clusters ...*sandbox.Cluster) error {
	if err := l.awaitNone(ctx, &batchv1.JobList{}, clusters); err != nil {
		return err
	}
	return l.awaitNone(ctx, &kueue.WorkloadList{}, clusters)
}

func (l *load) awaitNone(ctx context.Context, list client.ObjectList, clusters []*sandbox.Cluster) error {
	for _, cluster := range clusters {
		err := waitEvery(ctx, 100*time.Millisecond, cluster.Name+" to be empty", func(ctx context.Context) (bool, error) {
			err := cluster.List(ctx, list, client.InNamespace(l.namespace), client.Limit(1))
			return meta.LenList(list) == 0, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// clear deletes the Jobs and stops watching.
func (l *load) clear(ctx context.Context) error {
	defer l.stop()
	for _, kind := range []client.Object{&batchv1.Job{}, &kueue.Workload{}} {
		if err := l.Management.DeleteAllOf(ctx, kind, client.InNamespace(l.namespace), client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
			return err
		}
	}
	return l.awaitEmpty(ctx, l.Clusters()...)
}

func (l *load) startOf(name string) start {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started[name]
}
