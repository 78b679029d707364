package display

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

const watchInterval = time.Second

// ListFlags are kubectl's flags for a listing.
type ListFlags struct {
	Format
	watch, noHeaders bool
}

// AddTo adds them.
func (f *ListFlags) AddTo(cmd *cobra.Command) {
	f.Format.AddTo(cmd, Wide)
	cmd.Flags().BoolVarP(&f.watch, "watch", "w", false, "After listing, print what changes")
	cmd.Flags().BoolVar(&f.noHeaders, "no-headers", false, "Print the rows alone")
}

// Wide reports whether more columns are asked for.
func (f *ListFlags) Wide() bool { return f.value == Wide }

// Listing shows a list L of items T.
type Listing[L, T any] struct {
	Fetch func(context.Context) (L, error)
	Items func(L) []T
	// Key tells an item from the others.
	Key    func(T) string
	Header []any
	Rows   func(T) [][]any
	// Empty is said in place of a table without rows.
	Empty string
	// Footer, if set, follows the table of a single listing.
	Footer func(L) string
	// Gone, if set, marks an item that a watch no longer finds.
	Gone func(T) T
}

// Print lists once, or until the command is interrupted.
func (l Listing[L, T]) Print(cmd *cobra.Command, flags *ListFlags) error {
	list, err := l.Fetch(cmd.Context())
	switch {
	case err != nil:
		return err
	case flags.watch:
		return l.follow(cmd, flags, list)
	case flags.Structured():
		return flags.Encode(cmd.OutOrStdout(), list, false)
	case len(l.Items(list)) == 0:
		New(cmd.ErrOrStderr()).Linef("%s", l.Empty)
		return nil
	}
	out := New(cmd.OutOrStdout())
	if err := l.show(cmd, flags, l.table(out, flags), l.Items(list)); err != nil {
		return err
	}
	if l.Footer != nil && !flags.noHeaders {
		out.Linef("\n%s", l.Footer(list))
	}
	return nil
}

func (l Listing[L, T]) table(out *Printer, flags *ListFlags) *Table {
	table := out.Table()
	if !flags.noHeaders && !flags.Structured() {
		table.Row(l.Header...)
	}
	return table
}

func (l Listing[L, T]) show(cmd *cobra.Command, flags *ListFlags, table *Table, items []T) error {
	for _, item := range items {
		if flags.Structured() {
			if err := flags.Encode(cmd.OutOrStdout(), item, true); err != nil {
				return err
			}
			continue
		}
		for _, row := range l.Rows(item) {
			table.Row(row...)
		}
	}
	return table.Flush()
}

// follow asks again and again: part of what is listed is read from workers on demand, so there is no stream of changes.
func (l Listing[L, T]) follow(cmd *cobra.Command, flags *ListFlags, list L) error {
	table := l.table(New(cmd.OutOrStdout()), flags)
	var shown map[string]T
	for {
		var changed []T
		changed, shown = l.changes(shown, l.Items(list))
		if len(changed) > 0 {
			if err := l.show(cmd, flags, table, changed); err != nil {
				return err
			}
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(watchInterval):
		}
		var err error
		if list, err = l.Fetch(cmd.Context()); err != nil {
			return err
		}
	}
}

func (l Listing[L, T]) changes(before map[string]T, items []T) (changed []T, after map[string]T) {
	after = make(map[string]T, len(items))
	for _, item := range items {
		key := l.Key(item)
		if old, known := before[key]; !known || !reflect.DeepEqual(old, item) {
			changed = append(changed, item)
		}
		after[key] = item
		delete(before, key)
	}
	if l.Gone != nil {
		for _, key := range slices.Sorted(maps.Keys(before)) {
			changed = append(changed, l.Gone(before[key]))
		}
	}
	return changed, after
}
