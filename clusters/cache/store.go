package cache

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
)

// Pointer is a pointer to an API object.
type Pointer[T any] interface {
	*T
	metav1.Object
	runtime.Object
}

// Options say what a Store mirrors.
type Options[T any] struct {
	Resource schema.GroupVersionResource
	// Selector is a label selector.
	Selector string
	// Trim drops what is not needed from a new object. managedFields always go.
	Trim func(*T)
	// OnChange gets nil for the side on which the object does not exist. It is called in order,
	// with the store locked, so it must neither block nor call the store.
	OnChange func(before, after *T)
	// OnState is called when State changes.
	OnState func()
}

// Store is the mirror. The objects that it hands out are shared and read-only.
type Store[T any, P Pointer[T]] struct {
	opts Options[T]

	mu     sync.Mutex
	client rest.Interface
	items  map[types.NamespacedName]P
	// followers are each an OnChange.
	followers []func(before, after *T)
	// seen is the resource version up to which the watch has delivered everything.
	seen string
	// written holds what entered by a write since the current list began.
	written map[types.NamespacedName]bool
	state   State
	err     error
}

// New returns an empty store, which Run fills.
func New[T any, P Pointer[T]](opts Options[T]) *Store[T, P] {
	s := &Store[T, P]{opts: opts, items: map[types.NamespacedName]P{}}
	if opts.OnChange != nil {
		s.Follow(opts.OnChange)
	}
	return s
}

// Follow adds an OnChange, which first hears of every object that is there already.
func (s *Store[T, P]) Follow(onChange func(before, after *T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.items {
		onChange(nil, o)
	}
	s.followers = append(s.followers, onChange)
}

// List returns every object, in no order.
func (s *Store[T, P]) List() []P {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.items))
}

// Clear forgets every object, and tells OnChange so.
func (s *Store[T, P]) Clear() { s.replace(nil, "") }

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// newer takes versions that do not compare, such as an empty one, for progress.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

// set needs the lock. A nil object removes the entry.
func (s *Store[T, P]) set(key types.NamespacedName, after P) {
	before := s.items[key]
	switch {
	case after != nil:
		s.items[key] = after
	case before == nil:
		return
	default:
		delete(s.items, key)
	}
	replaced := before != nil && after != nil && before.GetUID() != after.GetUID()
	for _, onChange := range s.followers {
		if replaced {
			onChange(before, nil)
			onChange(nil, after)
		} else {
			onChange(before, after)
		}
	}
}

func (s *Store[T, P]) outdates(o P) bool {
	held := s.items[keyOf(o)]
	return held == nil || newer(o.GetResourceVersion(), held.GetResourceVersion())
}

// advance stores a newer version. One from before our deletion does not undo that.
func (s *Store[T, P]) advance(o P) {
	if held := s.items[keyOf(o)]; held != nil && held.GetUID() == o.GetUID() && o.GetDeletionTimestamp() == nil {
		o.SetDeletionTimestamp(held.GetDeletionTimestamp())
	}
	s.set(keyOf(o), o)
}

// observe takes an event of the watch.
func (s *Store[T, P]) observe(o P, deleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = o.GetResourceVersion()
	switch held := s.items[keyOf(o)]; {
	case deleted && held != nil && (held.GetUID() == o.GetUID() || s.outdates(o)):
		s.set(keyOf(o), nil)
	case !deleted && s.outdates(o):
		s.advance(o)
	}
}

// remember takes an object from a response. If the watch is past it, it may be gone already.
func (s *Store[T, P]) remember(o P) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if newer(o.GetResourceVersion(), s.seen) && s.outdates(o) {
		s.advance(o)
		if s.written != nil {
			s.written[keyOf(o)] = true
		}
	}
}

// markDeleted shows a deletion until the watch tells what became of the object.
func (s *Store[T, P]) markDeleted(o metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held := s.items[keyOf(o)]; held != nil && held.GetUID() == o.GetUID() && held.GetDeletionTimestamp() == nil {
		marked := *held
		P(&marked).SetDeletionTimestamp(new(metav1.Now()))
		s.set(keyOf(o), &marked)
	}
}

// holds needs the lock.
func (s *Store[T, P]) holds(o P) bool {
	held := s.items[keyOf(o)]
	return held != nil && held.GetUID() == o.GetUID() && held.GetResourceVersion() == o.GetResourceVersion() &&
		(held.GetDeletionTimestamp() == nil) == (o.GetDeletionTimestamp() == nil)
}

// reuse returns the stored object in place of an equal one, so that a second list does not double the memory.
func (s *Store[T, P]) reuse(o P) P {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds(o) {
		return s.items[keyOf(o)]
	}
	return o
}

func (s *Store[T, P]) beginList() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = map[types.NamespacedName]bool{}
}

// replace takes a full list. Only a write that overtook the list survives it: older versions
// prove nothing, as the cluster may have been restored from a backup.
func (s *Store[T, P]) replace(list []P, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	overtook := func(key types.NamespacedName) bool {
		return s.written[key] && s.items[key] != nil && newer(s.items[key].GetResourceVersion(), version)
	}
	listed := make(map[types.NamespacedName]bool, len(list))
	for _, o := range list {
		key := keyOf(o)
		listed[key] = true
		if !s.holds(o) && !overtook(key) {
			s.set(key, o)
		}
	}
	for key := range s.items {
		if !listed[key] && !overtook(key) {
			s.set(key, nil)
		}
	}
	s.seen, s.written = version, nil
}
