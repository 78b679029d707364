// Package display prints for people. Whatever passes through it is text: a job's author or a
// worker cannot move the cursor, set the title or forge a line.
package display

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Escape spells out, as Go does, each character that a terminal would act on or not show.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case unicode.IsGraphic(r):
			out.WriteString(s[:size])
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[size:]
	}
	return out.String()
}

// EscapeLines is Escape for a message that may have several lines, indented by tabs.
func EscapeLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\n\t", "\n  "), "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// Age is as in kubectl's listings.
func Age(t metav1.Time) string { return duration.HumanDuration(time.Since(t.Time)) }

// Count is as in "1 job" and "2 jobs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

const barWidth = 10

// Bar is empty only when nothing is used, and full only when all is.
func Bar(used, total float64) string {
	filled := barWidth
	switch {
	case used <= 0:
		filled = 0
	case used < total:
		filled = min(max(int(used/total*barWidth+0.5), 1), barWidth-1)
	}
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
}
