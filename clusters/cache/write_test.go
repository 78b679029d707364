package cache

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// server is an API server whose watch says only what the test puts into events.
type server struct {
	*WithT
	store  *Store[object, *object]
	events chan any
	// listStatus is the HTTP status of a list, and listed its items.
	listStatus atomic.Int32
	listed     atomic.Pointer[[]*object]
	deletions  chan metav1.DeleteOptions
}

func startServer(t *testing.T, listStatus int32) *server {
	s := &server{WithT: NewWithT(t), events: make(chan any), deletions: make(chan metav1.DeleteOptions, 1)}
	s.SetDefaultEventuallyTimeout(time.Minute)
	s.listStatus.Store(listStatus)
	s.listed.Store(&[]*object{})
	reply := func(w http.ResponseWriter, body any) {
		w.Header().Set("Content-Type", "application/json")
		if err := errors.Join(json.NewEncoder(w).Encode(body), http.NewResponseController(w).Flush()); err != nil {
			t.Log(err)
		}
	}
	const jobs = "/apis/batch/v1/namespaces/team/jobs"
	list := func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("watch") {
			w.WriteHeader(int(s.listStatus.Load()))
			reply(w, map[string]any{"metadata": metav1.ListMeta{ResourceVersion: "1"}, "items": s.listed.Load()})
			return
		}
		for {
			select {
			case <-r.Context().Done():
				return
			case e := <-s.events:
				reply(w, e)
			}
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/batch/v1/jobs", list)
	mux.HandleFunc("GET "+jobs, list)
	mux.HandleFunc("POST "+jobs, func(w http.ResponseWriter, _ *http.Request) {
		created := newObject("train", "uid", 5)
		created.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: FieldManager}}
		reply(w, created)
	})
	mux.HandleFunc("PATCH "+jobs+"/train/status", func(w http.ResponseWriter, _ *http.Request) { reply(w, newObject("train", "uid", 7)) })
	mux.HandleFunc("DELETE "+jobs+"/train", func(w http.ResponseWriter, r *http.Request) {
		var opts metav1.DeleteOptions
		if err := json.NewDecoder(r.Body).Decode(&opts); err != nil {
			t.Error(err)
		}
		s.deletions <- opts
		reply(w, metav1.Status{})
	})
	api := httptest.NewServer(mux)
	t.Cleanup(api.Close)

	client, err := NewClient(&rest.Config{Host: api.URL}, api.Client())
	s.Expect(err).NotTo(HaveOccurred())
	s.store = New(Options[object]{Resource: schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { s.store.Run(ctx, client) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return s
}

func (s *server) state() State {
	state, _ := s.store.State()
	return state
}

// deliver returns when the store has taken the event.
func (s *server) deliver(kind string, o *object) {
	s.events <- map[string]any{"type": kind, "object": o}
	s.Eventually(func() string {
		s.store.mu.Lock()
		defer s.store.mu.Unlock()
		return s.store.seen
	}).Should(Equal(o.ResourceVersion))
}

func TestWritesShowBeforeTheWatchDoes(t *testing.T) {
	s := startServer(t, http.StatusOK)
	s.Eventually(s.state).Should(Equal(Synced))

	s.Expect(s.store.Create(t.Context(), newObject("train", "", 0))).To(Succeed())
	s.Expect(s.store.List()).To(ConsistOf(newObject("train", "uid", 5)), "the answer, without its managedFields")

	s.Expect(s.store.Patch(t.Context(), s.store.List()[0], Patch{Type: types.MergePatchType, Body: []byte("{}"), Status: true})).To(Succeed())
	s.deliver("DELETED", newObject("train", "namesake", 4))
	s.deliver("ADDED", newObject("train", "uid", 5))
	s.Expect(s.store.List()).To(ConsistOf(newObject("train", "uid", 7)), "older events do not undo the patch")

	shared := s.store.List()[0]
	s.Expect(s.store.Delete(t.Context(), shared, metav1.DeletePropagationForeground, true)).To(Succeed())
	s.Expect((<-s.deletions).Preconditions).To(Equal(&metav1.Preconditions{UID: new(types.UID("uid")), ResourceVersion: new("7")}))
	s.deliver("MODIFIED", newObject("train", "uid", 7))
	s.Expect(s.store.List()).To(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))), "it stays, marked, until the watch says that it is gone")
	s.Expect(shared.DeletionTimestamp).To(BeNil(), "an object that was handed out is not changed")

	s.deliver("MODIFIED", newObject("train", "uid", 8))
	s.Expect(s.store.List()).To(ConsistOf(HaveField("DeletionTimestamp", Not(BeNil()))), "a change from before the deletion does not undo it")

	s.deliver("DELETED", newObject("train", "uid", 9))
	s.Expect(s.store.List()).To(BeEmpty())
}

func TestRefreshFindsWhatTheWatchHasNotShown(t *testing.T) {
	s := startServer(t, http.StatusOK)
	s.Eventually(s.state).Should(Equal(Synced))
	s.listed.Store(&[]*object{newObject("train", "uid", 5)})
	s.Expect(s.store.Refresh(t.Context(), "team", "train")).To(Succeed())
	s.Expect(s.store.List()).To(ConsistOf(newObject("train", "uid", 5)))
}

func TestAStoreMendsItself(t *testing.T) {
	for status, want := range map[int32]State{http.StatusNotFound: Missing, http.StatusForbidden: Unreadable} {
		t.Run(http.StatusText(int(status)), func(t *testing.T) {
			s := startServer(t, status)
			s.Eventually(s.state).Should(Equal(want))
			s.listed.Store(&[]*object{newObject("train", "uid", 1)})
			s.listStatus.Store(http.StatusOK)
			s.Eventually(s.state).Should(Equal(Synced))
			s.Expect(s.store.List()).To(HaveLen(1))
		})
	}
}
