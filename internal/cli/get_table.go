package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/columns"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

func (f Format) isTable() bool { return f == Text || f == Wide }

// tableRow is an object as kubectl would print it. It is kept in place of the object, which is far larger.
type tableRow struct {
	// headings has an entry for each of the cells.
	headings, cells []string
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
	table    *columns.Table
	shown    []int
	headings []string
	bare     bool
}

func (t *tabulator) row(e *wire.Event) *tableRow {
	if t.table == nil {
		t.chooseColumns(e)
	}
	row := &tableRow{headings: t.headings, cells: make([]string, len(t.shown)), bare: t.bare}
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
func printTable(screen render.Screen, objects []*Object, deleted bool) error {
	namespaced := slices.ContainsFunc(objects, func(o *Object) bool { return o.Ref.Namespace != "" })
	line := func(o *Object, cluster, namespace string, middle []string, when string) (cells []render.Cell) {
		if o.Cluster != "" {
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
	var rows [][]render.Cell
	for i, o := range objects {
		if i > 0 && !slices.Equal(o.row.headings, objects[i-1].row.headings) {
			if err := screen.Table(append(rows, nil)); err != nil {
				return err
			}
			rows = nil
		}
		if rows == nil {
			rows = append(rows, line(o, "CLUSTER", "NAMESPACE", o.row.headings, "DELETED"))
		}
		rows = append(rows, line(o, o.Cluster, o.Ref.Namespace, o.row.cells, o.Time.Local().Format(time.DateTime)))
	}
	return screen.Table(rows)
}
