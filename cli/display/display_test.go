package display

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/quick"
	"testing/synctest"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

func inert(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) })
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text", it's \ fine: 日本語 é 🙂`: `plain "text", it's \ fine: 日本語 é 🙂`,
		"\x1b[2J\x1b]0;title\a":              `\x1b[2J\x1b]0;title\a`,
		"a\r\nb\tc\x00\x7f":                  `a\r\nb\tc\x00\x7f`,
		"\u009b31m \u202eevil":               `\u009b31m \u202eevil`,
		"\x9b\xff":                           `\x9b\xff`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("Escape(%q) = %s, want %s", text, got, want)
		}
	}
	if err := quick.Check(func(raw []byte, text string) bool { return inert(Escape(string(raw) + text)) }, nil); err != nil {
		t.Error(err)
	}
	NewWithT(t).Expect(EscapeLines("one\x1b\n\ttwo")).To(Equal("one\\x1b\n  two"))
}

func TestBar(t *testing.T) {
	for _, c := range []struct {
		used, total float64
		filled      int
	}{{0, 8, 0}, {0, 0, 0}, {0.001, 8, 1}, {4, 8, 5}, {7.999, 8, 9}, {8, 8, 10}, {12, 8, 10}, {1, 0, 10}} {
		if bar := Bar(c.used, c.total); strings.Count(bar, "█") != c.filled || utf8.RuneCountInString(bar) != barWidth {
			t.Errorf("Bar(%v, %v) = %s, want %d filled", c.used, c.total, bar, c.filled)
		}
	}
}

func TestColourDoesNotMoveColumns(t *testing.T) {
	g := NewWithT(t)
	render := func(colour bool) string {
		var out bytes.Buffer
		printer := New(&out)
		g.Expect(printer.colour).To(BeFalse(), "colour without a terminal")
		printer.colour = colour
		table := printer.Table()
		table.Row("NAME", "STATE", "COUNT")
		table.Row("long\tname", Coloured{"Failed\x1b", Red}, 3)
		g.Expect(table.Flush()).To(Succeed())
		return out.String()
	}
	const want = "NAME         STATE        COUNT\nlong\\tname   Failed\\x1b   3\n"
	g.Expect(render(false)).To(Equal(want))
	g.Expect(render(true)).To(ContainSubstring("\x1b[31mFailed\\x1b\x1b[0m"))
	g.Expect(regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(render(true), "")).To(Equal(want))
}

func TestStructuredOutputIsInertAndExact(t *testing.T) {
	const text = "\x1b[2J \x7f \u009b \u202e \U000e0001 é"
	for format, decode := range map[string]func([]byte, any) error{
		"json": json.Unmarshal,
		"yaml": func(data []byte, into any) error { return yaml.Unmarshal(data, into) },
	} {
		g := NewWithT(t)
		var out bytes.Buffer
		var got map[string]string
		g.Expect((&Format{value: format}).Encode(&out, map[string]string{"text": text}, false)).To(Succeed())
		g.Expect(decode(out.Bytes(), &got)).To(Succeed())
		g.Expect(got["text"]).To(Equal(text))
		g.Expect(strings.ContainsFunc(strings.ReplaceAll(out.String(), "\n", ""), unicode.IsControl)).To(BeFalse(), "%s: %q", format, out.String())
	}
}

func TestListing(t *testing.T) {
	type item struct{ Name, State string }
	errEnd := errors.New("no more")
	states := [][]item{
		{{"longest", "Waiting"}, {"b", "Running"}},
		{{"longest", "Waiting"}, {"b", "Running"}},
		{{"longest", "Running"}},
	}
	for args, want := range map[string]string{
		"":             "NAME      STATE\nlongest   Waiting\nb         Running\n\nthe end\n",
		"--no-headers": "longest   Waiting\nb         Running\n",
		"-o yaml":      "- Name: longest\n  State: Waiting\n- Name: b\n  State: Running\n",
		"-w":           "NAME      STATE\nlongest   Waiting\nb         Running\nlongest   Running\nb         Gone\n",
		"-w -o yaml":   "---\nName: longest\nState: Waiting\n---\nName: b\nState: Running\n---\nName: longest\nState: Running\n---\nName: b\nState: Gone\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			g, left := NewWithT(t), states
			var (
				out   bytes.Buffer
				flags ListFlags
			)
			cmd := &cobra.Command{}
			flags.AddTo(cmd)
			cmd.SetOut(&out)
			cmd.SetContext(t.Context())
			g.Expect(cmd.ParseFlags(strings.Fields(args))).To(Succeed())
			err := Listing[[]item, item]{
				Fetch: func(context.Context) (next []item, _ error) {
					if len(left) == 0 {
						return nil, errEnd
					}
					next, left = left[0], left[1:]
					return next, nil
				},
				Items:  func(items []item) []item { return items },
				Key:    func(i item) string { return i.Name },
				Header: []any{"NAME", "STATE"},
				Rows:   func(i item) [][]any { return [][]any{{i.Name, i.State}} },
				Footer: func([]item) string { return "the end" },
				Gone:   func(i item) item { return item{i.Name, "Gone"} },
			}.Print(cmd, &flags)
			g.Expect(errors.Is(err, errEnd)).To(Equal(flags.watch), "%s: %v", args, err)
			g.Expect(out.String()).To(Equal(want), args)
		})
	}
}
