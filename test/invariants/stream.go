package invariants

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/multikueue-dev/dispatcher/test/sandbox"
)

const (
	retryInterval  = 100 * time.Millisecond
	catchUpTimeout = time.Minute
)

var (
	pods      = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	events    = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	workloads = kueue.SchemeGroupVersion.WithResource("workloads")
	builtIn   = []schema.GroupVersionResource{pods, {Group: "batch", Version: "v1", Resource: "jobs"}, {Group: "apps", Version: "v1", Resource: "statefulsets"}}
	// Every other namespaced CRD is taken for a kind of job.
	joblessGroups = []string{kueue.SchemeGroupVersion.Group, "kwok.x-k8s.io", "cluster.x-k8s.io", "multicluster.x-k8s.io"}
)

// stream follows one resource on one cluster. An informer would not do: it hides whether a
// change was seen at its revision, or found by a later list.
type stream struct {
	checker  *Checker
	cluster  *sandbox.Cluster
	resource schema.GroupVersionResource
	client   dynamic.ResourceInterface
	metadata metadata.ResourceInterface

	// live and known, the revision up to which live is sure, are under the checker's lock.
	live  map[types.UID]*object
	known int64
}

// follow starts the cluster's streams, and one more for each CRD of a job while that exists.
func (c *Checker) follow(ctx context.Context, cluster *sandbox.Cluster) error {
	objects, metas := dynamic.NewForConfigOrDie(cluster.Config), metadata.NewForConfigOrDie(cluster.Config)
	start := func(ctx context.Context, resource schema.GroupVersionResource) {
		s := &stream{checker: c, cluster: cluster, resource: resource, client: objects.Resource(resource), metadata: metas.Resource(resource), live: map[types.UID]*object{}}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.streams[s] = struct{}{}
		go s.run(ctx)
	}
	for _, resource := range append(slices.Clone(builtIn), workloads) {
		start(ctx, resource)
	}
	if cluster == c.management {
		start(ctx, events)
	}

	stops := map[string]context.CancelFunc{}
	informer := metadatainformer.NewFilteredMetadataInformer(metas, apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), "", 0, nil, nil).Informer()
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(added any) {
			name := added.(metav1.Object).GetName()
			if resource, ok := jobResource(ctx, cluster, name); ok {
				streamCtx, stop := context.WithCancel(ctx)
				stops[name] = stop
				start(streamCtx, resource)
			}
		},
		DeleteFunc: func(deleted any) {
			if name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(deleted); stops[name] != nil {
				stops[name]()
			}
		},
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	return ctx.Err()
}

func jobResource(ctx context.Context, cluster *sandbox.Cluster, crdName string) (schema.GroupVersionResource, bool) {
	plural, group, _ := strings.Cut(crdName, ".")
	var crd sandbox.CRD
	if slices.Contains(joblessGroups, group) || cluster.Get(ctx, client.ObjectKey{Name: crdName}, &crd) != nil {
		return schema.GroupVersionResource{}, false
	}
	return schema.GroupVersionResource{Group: group, Version: crd.Status.StoredVersions[0], Resource: plural}, crd.Spec.Scope == apiextensionsv1.NamespaceScoped
}

func (s *stream) run(ctx context.Context) {
	version := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if version == "" {
			list, err := s.client.List(ctx, metav1.ListOptions{})
			if err != nil {
				return
			}
			version = list.GetResourceVersion()
			s.replace(list.Items, revision(version))
		}
		version = s.watch(ctx, version)
	}, retryInterval)

	s.replace(nil, 0)
	s.checker.mu.Lock()
	defer s.checker.mu.Unlock()
	delete(s.checker.streams, s)
}

// watch records events until the connection ends. It returns where to resume, or "" to list anew.
func (s *stream) watch(ctx context.Context, version string) string {
	watcher, err := s.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return ""
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		item, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return ""
		}
		version = item.GetResourceVersion()
		s.checker.mu.Lock()
		s.known = max(s.known, revision(version)-1)
		if o := s.record(item); event.Type == watch.Deleted {
			s.remove(o)
		}
		s.known = max(s.known, revision(version))
		s.checker.mu.Unlock()
	}
	return version
}

// replace takes a list's word for the present. What stopped in the gap is held to have stopped at its start.
func (s *stream) replace(items []unstructured.Unstructured, at int64) {
	s.checker.mu.Lock()
	defer s.checker.mu.Unlock()
	listed := map[*object]bool{}
	for i := range items {
		listed[s.record(&items[i])] = true
	}
	for _, o := range s.live {
		if !listed[o] {
			s.remove(o)
		}
	}
	s.known = max(s.known, at)
}

func (s *stream) record(item *unstructured.Unstructured) *object {
	o := s.live[item.GetUID()]
	if o == nil {
		o = newObject(s, item)
		s.live[o.uid], s.checker.objects[o.uid] = o, o
	}
	o.update(item)
	return o
}

func (s *stream) remove(o *object) {
	o.setRunning(false)
	o.goneAt = time.Now()
	delete(s.live, o.uid)
}

// catchUp waits until the stream has seen what a fresh list shows.
func (s *stream) catchUp(ctx context.Context) error {
	var listErr error
	// Each try lists anew, since what was listed before may have gone while the stream was down.
	err := wait.PollUntilContextTimeout(ctx, retryInterval, catchUpTimeout, true, func(ctx context.Context) (bool, error) {
		var list *metav1.PartialObjectMetadataList
		if list, listErr = s.metadata.List(ctx, metav1.ListOptions{}); listErr != nil {
			return apierrors.IsNotFound(listErr), nil
		}
		confirmed := func(context.Context) (bool, error) { return s.confirm(list), nil }
		return wait.PollUntilContextTimeout(ctx, retryInterval/10, 10*retryInterval, true, confirmed) == nil, nil
	})
	if err != nil {
		return fmt.Errorf("catching up with %s on %s: %w (last list: %w)", s.resource.Resource, s.cluster, err, listErr)
	}
	return nil
}

func (s *stream) confirm(list *metav1.PartialObjectMetadataList) bool {
	s.checker.mu.Lock()
	defer s.checker.mu.Unlock()
	at, listed := revision(list.ResourceVersion), map[types.UID]bool{}
	for i := range list.Items {
		item := &list.Items[i]
		if o := s.checker.objects[item.UID]; o == nil || (!o.gone() && o.revision < revision(item.ResourceVersion)) {
			return false
		}
		listed[item.UID] = true
	}
	for uid, o := range s.live {
		if !listed[uid] && o.revision <= at {
			return false
		}
	}
	s.known = max(s.known, at)
	return true
}

func revision(resourceVersion string) int64 {
	n, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return n
}
