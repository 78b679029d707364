package adapters

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// tree is a JSON object. Paths are dotted. Reading a missing or mistyped field gives a zero
// value, as the API server has already validated what matters.
type tree map[string]any

func parse(raw json.RawMessage) tree {
	var t map[string]any
	if kjson.Unmarshal(raw, &t) != nil || t == nil {
		return tree{}
	}
	return t
}

// peek is parse for reading one path. It skips the other fields, which in a spec are nearly all.
func peek(raw json.RawMessage, path string) tree {
	head, _, _ := strings.Cut(path, ".")
	in := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, _ := in.ReadToken(); open.Kind() != '{' {
		return nil
	}
	for in.PeekKind() == '"' {
		name, err := in.ReadToken()
		if err != nil {
			break
		}
		found := name.String() == head
		value, err := in.ReadValue()
		if err != nil {
			break
		}
		if found {
			var field any
			_ = kjson.Unmarshal(value, &field) // it has just been read as JSON
			return tree{head: field}
		}
	}
	return nil
}

// encode cannot fail on what came from JSON or from API types.
func encode(v any) json.RawMessage {
	raw, _ := json.Marshal(v)
	return raw
}

func (t tree) json() json.RawMessage { return encode(t) }

func (t tree) clone() tree { return runtime.DeepCopyJSON(t) }

func (t tree) get(path string) any {
	head, rest, nested := strings.Cut(path, ".")
	if !nested {
		return t[head]
	}
	return t.at(head).get(rest)
}

func (t tree) at(path string) tree {
	m, _ := t.get(path).(map[string]any)
	return m
}

func (t tree) text(path string) string {
	s, _ := t.get(path).(string)
	return s
}

func (t tree) flag(path string) bool {
	b, _ := t.get(path).(bool)
	return b
}

func (t tree) number(path string, fallback int64) int64 {
	if n, ok := t.get(path).(int64); ok {
		return n
	}
	return fallback
}

// each returns the objects in a list, or the values of a map.
func (t tree) each(path string) []tree {
	items, _ := t.get(path).([]any)
	for _, v := range t.at(path) {
		items = append(items, v)
	}
	var out []tree
	for _, item := range items {
		if m, ok := item.(map[string]any); ok {
			out = append(out, m)
		}
	}
	return out
}

// set stores a value, creating the objects above it. Nil removes the field.
func (t tree) set(path string, value any) {
	head, rest, nested := strings.Cut(path, ".")
	switch {
	case !nested && value == nil:
		delete(t, head)
	case !nested:
		t[head] = value
	case t.at(head) != nil:
		t.at(head).set(rest, value)
	case value != nil:
		child := tree{}
		child.set(rest, value)
		t[head] = map[string]any(child)
	}
}

func (t tree) drop(paths ...string) {
	for _, path := range paths {
		t.set(path, nil)
	}
}

// dropKeys is drop for keys that have dots, such as labels. A map that is left empty goes too.
func (t tree) dropKeys(path string, keys ...string) {
	for _, key := range keys {
		delete(t.at(path), key)
	}
	if len(t.at(path)) == 0 {
		t.drop(path)
	}
}

// take makes the fields at paths equal to those of from.
func (t tree) take(from tree, paths ...string) {
	for _, path := range paths {
		t.set(path, from.get(path))
	}
}

// zero clears the counters that are not zero already, so that an idle status stays as it is.
func (t tree) zero(paths ...string) {
	for _, path := range paths {
		if t.number(path, 0) != 0 {
			t.set(path, int64(0))
		}
	}
}

// filter keeps the objects of a list for which keep is true.
func (t tree) filter(path string, keep func(tree) bool) {
	var kept []any
	for _, item := range t.each(path) {
		if keep(item) {
			kept = append(kept, map[string]any(item))
		}
	}
	if kept == nil {
		t.drop(path)
		return
	}
	t.set(path, kept)
}
