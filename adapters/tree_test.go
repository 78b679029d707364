package adapters

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestPeekReadsWhatParseDoes(t *testing.T) {
	for _, raw := range []string{
		``, `null`, `[]`, `{}`, `{"a"`, `{"a":`, `{"a": 1}`, `{"\u0061": true}`, `{"a": null}`, `{"x": 1, "a`, `{"x": "\q", "a": 1}`,
		`{"x": {"a": 1}, "y": ["a"], "z": "a"}`, `{"x": "\"a\"", "a": {"b": [2]}}`,
	} {
		for _, path := range []string{"a", "a.b"} {
			got, want := peek([]byte(raw), path).get(path), parse([]byte(raw)).get(path)
			NewWithT(t).Expect([]any{got}).To(Equal([]any{want}), "%s in %s", path, raw)
		}
	}
}
