package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/columns"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

func (f Format) isTable() bool { return f == Text || f == Wide }

// tableRow is an object as kubectl would print it. It is kept in place of the object, which is far larger.
type tableRow struct {
	*tableHead
	cells []string
	// changed is the time of its last event.
	changed time.Time
}

// tableHead is shared by the rows of a table.
type tableHead struct {
	// headings has an entry for each of a row's cells.
	headings []string
	// bare is true if the table reads nothing but metadata.
	bare bool
}

// tabulator makes the rows of one source in one cluster.
type tabulator struct {
	view *state.View
	wide bool
	// at is the moment that ages count up to, or zero for now.
	at time.Time

	// These are set by the first object. shown has the indexes of the table's columns that the format asks for.
	table *columns.Table
	shown []int
	tableHead
}

func (t *tabulator) row(e *wire.Event) *tableRow {
	if t.table == nil {
		t.chooseColumns(e)
	}
	row := &tableRow{tableHead: &t.tableHead, cells: make([]string, len(t.shown)), changed: e.Time}
	cells := t.table.Row(e.Object, cmp.Or(t.at, t.view.Now)).Cells
	for i, column := range t.shown {
		switch {
		case t.table.Definitions[column].Format == "name" && e.Object == nil:
			row.cells[i] = e.Ref.Name
		case e.Object == nil:
			row.cells[i] = "<unknown>"
		case cells[column] != nil:
			row.cells[i] = fmt.Sprint(cells[column])
		}
	}
	return row
}

func (t *tabulator) chooseColumns(e *wire.Event) {
	d, _ := t.view.Descriptions.At(e.Key, t.at)
	t.bare = slices.Contains(d.Cut, "metadataOnly")
	if t.bare {
		d = event.Description{}
	}
	t.table = columns.For(d)
	for i, column := range t.table.Definitions {
		if column.Priority == 0 || t.wide {
			t.shown, t.headings = append(t.shown, i), append(t.headings, strings.ToUpper(column.Name))
		}
	}
}

// printTable starts a new table wherever the columns change, as they can from one cluster to the next.
func printTable(screen render.Screen, result getResult, deleted bool) error {
	namespaced := false
	for _, o := range result.objects {
		namespaced = namespaced || o.namespace != ""
	}
	line := func(l listing, cluster, namespace string, middle []string, when string) (cells []render.Cell) {
		if l.cluster != "" {
			cells = append(cells, render.Cell{Text: cluster})
		}
		if namespaced {
			cells = append(cells, render.Cell{Text: namespace})
		}
		cells = append(cells, render.Cells(middle...)...)
		if deleted {
			cells = append(cells, render.Cell{Text: when})
		}
		return cells
	}
	rest := slices.DeleteFunc(slices.Clone(result.listings), func(l listing) bool { return len(l.objects) == 0 })
	for len(rest) > 0 {
		headings, n := rest[0].objects[0].row.headings, 1
		for n < len(rest) && slices.Equal(rest[n].objects[0].row.headings, headings) {
			n++
		}
		err := screen.TableOf(func(yield func([]render.Cell) bool) {
			if !yield(line(rest[0], "CLUSTER", "NAMESPACE", headings, "DELETED")) {
				return
			}
			for _, l := range rest[:n] {
				for _, o := range l.objects {
					if !yield(line(l, l.cluster, o.namespace, o.row.cells, o.row.changed.Local().Format(time.DateTime))) {
						return
					}
				}
			}
			if n < len(rest) {
				yield(nil)
			}
		})
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}
