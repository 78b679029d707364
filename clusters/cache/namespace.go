package cache

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// InNamespace returns a client with which Run mirrors one namespace, so that a Role is enough.
// Such a store is for reading only.
func InNamespace(client rest.Interface, namespace string) rest.Interface {
	return namespaced{client, namespace}
}

type namespaced struct {
	rest.Interface
	namespace string
}

func (n namespaced) Verb(verb string) *rest.Request {
	return n.Interface.Verb(verb).Namespace(n.namespace)
}

// Lookup returns one object, or nil.
func (s *Store[T, P]) Lookup(key types.NamespacedName) P {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.items[key]
}
