package cache

import (
	"context"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// source lists and watches for a reflector. It decodes straight into T, which needs no scheme
// and no discovery, and spares the detour through nested maps that dominates a cold start.
type source[T any, P Pointer[T]] struct{ store *Store[T, P] }

func (r source[T, P]) request(namespace string, opts metav1.ListOptions) *rest.Request {
	opts.LabelSelector = r.store.opts.Selector
	return r.store.request("GET", namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// IsWatchListSemanticsUnSupported keeps to plain lists, whose errors tell a missing kind in one request.
func (source[T, P]) IsWatchListSemanticsUnSupported() bool { return true }

func (r source[T, P]) List(opts metav1.ListOptions) (runtime.Object, error) {
	return r.ListWithContext(context.Background(), opts)
}

func (r source[T, P]) Watch(opts metav1.ListOptions) (watch.Interface, error) {
	return r.WatchWithContext(context.Background(), opts)
}

func (r source[T, P]) ListWithContext(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	return r.list(ctx, "", opts)
}

func (r source[T, P]) list(ctx context.Context, namespace string, opts metav1.ListOptions) (*internalversion.List, error) {
	opts.ResourceVersion = "" // the latest: what a list lacks is taken for deleted
	var page struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []P             `json:"items"`
	}
	if err := decode(r.request(namespace, opts).Do(ctx), &page); err != nil {
		return nil, err
	}
	list := &internalversion.List{ListMeta: page.Metadata}
	for _, item := range page.Items {
		list.Items = append(list.Items, r.store.reuse(r.store.trim(item)))
	}
	return list, nil
}

func (r source[T, P]) WatchWithContext(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := r.request("", opts).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(500, "GET", "WatchDecoding")
	return watch.NewStreamWatcher(&events[T, P]{r.store, body, jsontext.NewDecoder(body, decoding)}, reporter), nil
}

type events[T any, P Pointer[T]] struct {
	store   *Store[T, P]
	body    io.Closer
	decoder *jsontext.Decoder
}

func (e *events[T, P]) Close() { _ = e.body.Close() }

func (e *events[T, P]) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := json.UnmarshalDecode(e.decoder, &event); errors.Is(err, io.ErrUnexpectedEOF) {
		// Only unwrapped is it taken for a cut connection, after which a watch resumes without a list.
		return "", nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, Unmarshal(event.Object, status)
	}
	o := P(new(T))
	err := Unmarshal(event.Object, o)
	return event.Type, e.store.trim(o), err
}

func (s *Store[T, P]) trim(o P) P {
	o.SetManagedFields(nil)
	if s.opts.Trim != nil {
		s.opts.Trim(o)
	}
	return o
}

func decode(result rest.Result, into any) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, into, decoding)
}
