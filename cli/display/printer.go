package display

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/cli-runtime/pkg/printers"
)

// Colour is an ANSI foreground colour. All have two digits, so that they take the same room in a column.
type Colour int

// The colours.
const (
	Red    Colour = 31
	Green  Colour = 32
	Yellow Colour = 33
	plain  Colour = 39
)

// Coloured is text that has a colour on a terminal.
type Coloured struct {
	Text   string
	Colour Colour
}

// Printer writes lines. As with kubectl, a reader that has gone ends the program by SIGPIPE.
type Printer struct {
	out    io.Writer
	colour bool
}

// New uses colour if out is a terminal and NO_COLOR is unset.
func New(out io.Writer) *Printer {
	return &Printer{out: out, colour: printers.IsTerminal(out) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""}
}

// Linef prints a line. Each argument is escaped, and has to be formatted by %s.
func (p *Printer) Linef(format string, args ...any) {
	texts := make([]any, len(args))
	for i, arg := range args {
		texts[i] = p.text(arg)
	}
	_, _ = io.WriteString(p.out, fmt.Sprintf(format, texts...)+"\n")
}

func (p *Printer) text(value any) string {
	c, ok := value.(Coloured)
	switch {
	case !ok:
		return Escape(fmt.Sprint(value))
	case p.colour:
		return fmt.Sprintf("\x1b[%dm%s\x1b[0m", cmp.Or(c.Colour, plain), Escape(c.Text))
	}
	return Escape(c.Text)
}

// Table aligns rows as kubectl does. Columns keep their width from one Flush to the next.
type Table struct {
	printer *Printer
	writer  interface {
		io.Writer
		Flush() error
	}
	buffer *bufio.Writer
}

// Table starts a table.
func (p *Printer) Table() *Table {
	buffer := bufio.NewWriter(p.out)
	return &Table{printer: p, writer: printers.GetNewTabWriter(buffer), buffer: buffer}
}

// Row adds a row.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		// Colour codes count as width, so on a terminal every cell has them.
		if _, ok := cell.(Coloured); !ok {
			cell = Coloured{Text: fmt.Sprint(cell)}
		}
		texts[i] = t.printer.text(cell)
	}
	_, _ = io.WriteString(t.writer, strings.Join(texts, "\t")+"\n") // Flush reports it
}

// Flush prints the rows so far.
func (t *Table) Flush() error { return errors.Join(t.writer.Flush(), t.buffer.Flush()) }
