package render

import (
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/kubewake/kubewake/internal/words"
)

// Color is an SGR parameter. The zero value is none.
type Color string

// The colours in use.
const (
	Dim    Color = "2"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Blue   Color = "34"
	Cyan   Color = "36"
)

// Screen is an output, which may be a terminal.
type Screen struct {
	io.Writer
	// width is zero unless this is a terminal that takes escape sequences.
	width int
	color bool
}

// NewScreen colours only a terminal, and honours NO_COLOR and TERM=dumb.
func NewScreen(w io.Writer) Screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return Screen{Writer: w}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Screen{Writer: w}
	}
	if width == 0 {
		width = 80
	}
	return Screen{w, width, os.Getenv("NO_COLOR") == ""}
}

// Cell is a piece of text that has not been made safe yet.
type Cell struct {
	Text  string
	Color Color
}

// Cells makes cells with no colour.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// A longer cell sticks out, so that one long name does not push every other line aside.
const (
	maxColumn     = 64
	MaxLiveColumn = 40
)

// Columns aligns lines that come one at a time: a column grows when it must, and never shrinks.
type Columns []int

func (c *Columns) fit(cells []Cell, limit int) {
	for i, cell := range cells {
		if i == len(*c) {
			*c = append(*c, 0)
		}
		if n := utf8.RuneCountInString(Text(cell.Text)); n <= limit {
			(*c)[i] = max((*c)[i], n)
		}
	}
}

// Row writes one line in columns.
func (s Screen) Row(columns *Columns, cells ...Cell) error {
	for len(cells) > 0 && cells[len(cells)-1].Text == "" {
		cells = cells[:len(cells)-1]
	}
	columns.fit(cells, MaxLiveColumn)
	var line strings.Builder
	for i, cell := range cells {
		text := Text(cell.Text)
		if s.color && cell.Color != "" {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", cell.Color, text)
		} else {
			line.WriteString(text)
		}
		if i < len(cells)-1 {
			line.WriteString(strings.Repeat(" ", 2+max(0, (*columns)[i]-utf8.RuneCountInString(text))))
		}
	}
	_, err := fmt.Fprintln(s, line.String())
	return err
}

// Table writes aligned rows. An empty row is an empty line.
func (s Screen) Table(rows [][]Cell) error { return s.TableOf(slices.Values(rows)) }

// TableOf is [Screen.Table] for rows that are too many to hold. It goes through them twice.
func (s Screen) TableOf(rows iter.Seq[[]Cell]) error {
	var columns Columns
	for row := range rows {
		columns.fit(row, maxColumn)
	}
	for row := range rows {
		if err := s.Row(&columns, row...); err != nil {
			return err
		}
	}
	return nil
}

// Say writes a line of plain text.
func (s Screen) Say(line string) { fmt.Fprintln(s, Text(line)) }

// Progress shows what a long command is doing.
type Progress struct {
	Screen
	shown time.Time
}

// Show writes a line. A terminal replaces one that is not final with the next. A log gets such a line every five seconds.
func (p *Progress) Show(line string, final bool) {
	if p.shown.IsZero() {
		p.shown = time.Now()
	}
	p.Clear()
	switch {
	case p.width > 0 && !final:
		fmt.Fprint(p, words.Shorten(Text(line), p.width-1))
	case final || time.Since(p.shown) > 5*time.Second:
		p.shown = time.Now()
		p.Say(line)
	}
}

// Clear removes a line that is not final.
func (p *Progress) Clear() {
	if p.width > 0 {
		fmt.Fprint(p, "\r\x1b[K")
	}
}
