package cache

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type object = metav1.PartialObjectMetadata

func newObject(name string, uid types.UID, version int) *object {
	return &object{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: uid, ResourceVersion: strconv.Itoa(version)}}
}

func versionOf(o *object) int {
	version, _ := strconv.Atoi(o.ResourceVersion) // newObject wrote it
	return version
}

// event is one change in a server's history. Its version is its position.
type event struct {
	object  *object
	deleted bool
}

// race delivers a server's history to a store by watch, by list and by answers to writes, each late by any amount.
type race struct {
	*testing.T
	rand  *rand.Rand
	store *Store[object, *object]

	history []event
	stored  map[string]*object
	// watched is how much of the history the watch has delivered.
	watched int
	answers []*object
	// finishList is set while a list is under way, during which there is no watch.
	finishList func()

	// known has, by name, the latest version that the store has been told of.
	known map[string]int
	// told is the store as OnChange describes it.
	told map[string]*object
}

func (r *race) write() {
	name, version := fmt.Sprint("job-", r.rand.IntN(3)), len(r.history)+1
	e := event{object: newObject(name, types.UID(fmt.Sprint("uid-", version)), version)}
	if held := r.stored[name]; held != nil {
		e.object.UID, e.deleted = held.UID, r.rand.IntN(3) == 0
	}
	r.history = append(r.history, e)
	if r.stored[name] = e.object; e.deleted {
		delete(r.stored, name)
	} else if r.rand.IntN(2) == 0 {
		r.answers = append(r.answers, e.object)
	}
}

func (r *race) learn(o *object) { r.known[o.Name] = max(r.known[o.Name], versionOf(o)) }

func (r *race) watch() {
	if r.finishList == nil && r.watched < len(r.history) {
		e := r.history[r.watched]
		r.watched++
		r.store.observe(e.object, e.deleted)
		r.learn(e.object)
	}
}

func (r *race) answer() {
	if len(r.answers) > 0 {
		i := r.rand.IntN(len(r.answers))
		r.store.remember(r.answers[i])
		r.learn(r.answers[i])
		r.answers = slices.Delete(r.answers, i, i+1)
	}
}

func (r *race) list() {
	if r.finishList != nil {
		r.finishList()
		return
	}
	r.store.beginList()
	items, version := slices.Collect(maps.Values(r.stored)), len(r.history)
	r.finishList = func() {
		r.store.replace(items, strconv.Itoa(version))
		for _, e := range r.history[:version] {
			r.learn(e.object)
		}
		r.watched, r.finishList = version, nil
	}
}

func (r *race) onChange(before, after *object) {
	if before != nil && after != nil && before.UID != after.UID {
		r.Fatalf("a namesake was told as an update of %s", before.UID)
	}
	o := after
	if o == nil {
		o = before
	}
	if r.told[o.Name] != before {
		r.Fatalf("OnChange has %v before, and was last told %v", before, r.told[o.Name])
	}
	r.told[o.Name] = after
}

func (r *race) check() {
	held := map[string]*object{}
	for _, o := range r.store.List() {
		held[o.Name] = o
	}
	for name, version := range r.known {
		want := r.history[version-1].object
		if r.history[version-1].deleted {
			want = nil
		}
		if held[name] != want || r.told[name] != want {
			r.Fatalf("%s: the store has %v and has told %v; want %v", name, held[name], r.told[name], want)
		}
	}
}

func TestTheLatestNewsWinsInAnyOrder(t *testing.T) {
	for seed := range uint64(500) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := &race{T: t, rand: rand.New(rand.NewPCG(seed, 0)), stored: map[string]*object{}, known: map[string]int{}, told: map[string]*object{}}
			r.store = New(Options[object]{OnChange: r.onChange})
			r.write()
			r.list()
			r.list()
			steps := []func(){r.write, r.write, r.write, r.watch, r.watch, r.answer, r.answer, r.list}
			for range 200 {
				steps[r.rand.IntN(len(steps))]()
				r.check()
			}
		})
	}
}

func TestAListOfARestoredClusterReplacesLaterVersions(t *testing.T) {
	s := New(Options[object]{})
	s.replace([]*object{newObject("kept", "1", 90)}, "90")
	s.remember(newObject("lost", "2", 95))

	s.beginList()
	restored := newObject("kept", "1", 40)
	s.replace([]*object{restored}, "50")
	if got := s.List(); len(got) != 1 || got[0] != restored {
		t.Errorf("the store has %v, want only %v", got, restored)
	}
}
