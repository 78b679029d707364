package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// samples are one figure from each repeat.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// format gives the median, and the range if there is one.
func (s samples) format(verb string) string {
	if len(s) == 1 {
		return fmt.Sprintf(verb, s[0])
	}
	return fmt.Sprintf(verb+" ("+verb+"-"+verb+")", s.median(), slices.Min(s), slices.Max(s))
}

func printTable(rows [][]string) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush()
}

// verdicts are the figures, each beside its target if it has one.
type verdicts struct {
	rows   [][]string
	missed int
	// smaller has the last measurement of each figure that grows with the work.
	smaller map[string]sized
}

type sized struct {
	size int
	got  float64
}

// noise is how far single runs of one scenario lie apart.
const noise = 1.25

// grows records a figure whose name has a place for the size of the work. It is held to its limit,
// unless that is zero, and to growing no faster than the work since the last scale.
func (v *verdicts) grows(name string, size int, got float64, unit string, limit float64) {
	what := fmt.Sprintf(name, size)
	if limit > 0 {
		v.atMost(what, got, limit, unit)
	} else {
		v.note(what, got, unit)
	}
	if before, ok := v.smaller[name]; ok && size > before.size {
		v.atMost(fmt.Sprintf("  against %d", before.size), got/before.got, noise*float64(size)/float64(before.size), "times")
	}
	v.smaller[name] = sized{size, got}
}

func (v *verdicts) add(what string, got float64, unit, target, outcome string) {
	row := []string{what, fmt.Sprintf("%.4g %s", got, unit), target, outcome}
	progress("%s", strings.Join(row, "  "))
	v.rows = append(v.rows, row)
}

func (v *verdicts) note(what string, got float64, unit string) { v.add(what, got, unit, "", "") }

func (v *verdicts) atMost(what string, got, limit float64, unit string) {
	v.add(what, got, unit, fmt.Sprintf("at most %g", limit), v.judge(got <= limit))
}

func (v *verdicts) atLeast(what string, got, limit float64, unit string) {
	v.add(what, got, unit, fmt.Sprintf("at least %g", limit), v.judge(got >= limit))
}

func (v *verdicts) judge(met bool) string {
	if met {
		return "met"
	}
	v.missed++
	return "MISSED"
}

func (v *verdicts) print() error {
	printTable(append([][]string{{"FIGURE", "MEASURED", "TARGET", ""}}, v.rows...))
	if v.missed > 0 {
		return fmt.Errorf("missed %d of the targets", v.missed)
	}
	return nil
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
