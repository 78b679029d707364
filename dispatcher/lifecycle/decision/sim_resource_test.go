package decision_test

import (
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type object[T any] interface {
	comparable
	metav1.Object
	DeepCopy() T
}

// objects are by name. They are replaced, never changed.
type objects[T object[T]] map[string]T

func (o objects[T]) sorted() []T {
	list := make([]T, 0, len(o))
	for _, name := range slices.Sorted(maps.Keys(o)) {
		list = append(list, o[name])
	}
	return list
}

// resource is one resource of one API server. A resource version is a position in its history.
type resource[T object[T]] struct {
	items   objects[T]
	history []change[T]
}

type change[T any] struct {
	object  T
	deleted bool
}

func newResource[T object[T]]() *resource[T] { return &resource[T]{items: objects[T]{}} }

func version(o metav1.Object) int { return must(strconv.Atoi(o.GetResourceVersion())) }

// edit stores a changed copy of o.
func (r *resource[T]) edit(o T, edit func(T)) T {
	o = o.DeepCopy()
	edit(o)
	return r.put(o)
}

func (r *resource[T]) put(o T) T {
	r.history = append(r.history, change[T]{object: o})
	o.SetResourceVersion(strconv.Itoa(len(r.history)))
	r.items[o.GetName()] = o
	return o
}

func (r *resource[T]) remove(o T) {
	r.edit(o, func(T) {})
	r.history[len(r.history)-1].deleted = true
	delete(r.items, o.GetName())
}

// current returns the stored object that o is a reading of, under a request's preconditions.
func (r *resource[T]) current(o metav1.Object, unchanged bool) (T, error) {
	stored, ok := r.items[o.GetName()]
	switch {
	case !ok:
		return stored, errNotFound
	case stored.GetUID() != o.GetUID(), unchanged && stored.GetResourceVersion() != o.GetResourceVersion():
		return stored, errConflict
	}
	return stored, nil
}

// mirror is the dispatcher's cache of a resource, as clusters/cache keeps it: it lags by any
// amount, only moves forward, and takes in the answers to writes.
type mirror[T object[T]] struct {
	of    *resource[T]
	items objects[T]
	seen  int
}

func (m *mirror[T]) list() { m.items, m.seen = maps.Clone(m.of.items), len(m.of.history) }

func (m *mirror[T]) outdates(o T) bool {
	held, ok := m.items[o.GetName()]
	return !ok || version(o) > version(held)
}

// watch takes the next event, and reports whether there was one.
func (m *mirror[T]) watch() bool {
	if m.seen == len(m.of.history) {
		return false
	}
	c := m.of.history[m.seen]
	m.seen++
	switch {
	case !m.outdates(c.object):
	case c.deleted:
		delete(m.items, c.object.GetName())
	default:
		m.advance(c.object)
	}
	return true
}

// advance keeps the mark of a deletion that the version does not show yet.
func (m *mirror[T]) advance(o T) {
	held, ok := m.items[o.GetName()]
	m.items[o.GetName()] = o
	if ok && held.GetDeletionTimestamp() != nil {
		m.markDeleted(held)
	}
}

func (m *mirror[T]) remember(o T) {
	if version(o) > m.seen && m.outdates(o) {
		m.advance(o)
	}
}

func (m *mirror[T]) markDeleted(o metav1.Object) {
	if held, ok := m.items[o.GetName()]; ok && held.GetUID() == o.GetUID() {
		held = held.DeepCopy()
		held.SetDeletionTimestamp(new(metav1.NewTime(epoch)))
		m.items[o.GetName()] = held
	}
}
