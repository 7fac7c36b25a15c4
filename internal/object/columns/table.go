// Package columns reads from an object's JSON what the API server would: the cells of its row in a table,
// and the fields that a field selector can name. Its tests compare it with a real server.
//
// An object may have been cut, so any field may be missing or have another type. That is never an error: the
// field counts as not set. Cells hold the cluster's text as it is, and whoever prints them must make it safe.
// Nothing is built before it is asked for, since the bridge is the same program.
package columns

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
)

// Table has the columns of one resource. It is safe for concurrent use.
type Table struct {
	// Definitions are in the order of a row's cells. Those with a priority above 0 are for -o wide.
	Definitions []metav1.TableColumnDefinition

	columns []column
	// conditions is nil for a resource whose rows have none.
	conditions func(*object) []metav1.TableRowCondition
}

// For returns the table of a described source. It needs Group, Version and Resource, and a CRD's Columns.
// A resource that has no columns of its own here gets name and age.
func For(d event.Description) *Table {
	t := &Table{columns: columnsOf(d)}
	if d.Group == "" && d.Resource == "pods" {
		t.conditions = podRowConditions
	}
	for _, c := range t.columns {
		t.Definitions = append(t.Definitions, c.TableColumnDefinition)
	}
	return t
}

// Row returns a cell for each definition, with ages counted up to now. The caller adds the row's Object.
// A cell is a string, an int64, a float64 or a bool, or nil where a CRD's column finds no value.
func (t *Table) Row(body []byte, now time.Time) metav1.TableRow {
	o := parse(body, now)
	row := metav1.TableRow{Cells: make([]cell, len(t.columns))}
	for i, c := range t.columns {
		row.Cells[i] = c.cell(o)
	}
	if t.conditions != nil {
		row.Conditions = t.conditions(o)
	}
	return row
}

// builtInColumns has the resources with columns of their own, by API path.
var builtInColumns = map[string]func() []column{
	"v1/pods":                                 podColumns,
	"v1/replicationcontrollers":               func() []column { return replicaColumns(labelsAt("spec.selector")) },
	"apps/v1/replicasets":                     func() []column { return replicaColumns(selectorAt("spec.selector")) },
	"apps/v1/deployments":                     deploymentColumns,
	"apps/v1/statefulsets":                    statefulSetColumns,
	"apps/v1/daemonsets":                      daemonSetColumns,
	"batch/v1/jobs":                           jobColumns,
	"batch/v1/cronjobs":                       cronJobColumns,
	"autoscaling/v2/horizontalpodautoscalers": autoscalerColumns,
	"v1/services":                             serviceColumns,
	"networking.k8s.io/v1/ingresses":          ingressColumns,
	"v1/nodes":                                nodeColumns,
	"v1/namespaces":                           namespaceColumns,
	"v1/events":                               coreEvent.columns,
	"events.k8s.io/v1/events":                 groupEvent.columns,
	"v1/configmaps":                           configMapColumns,
	"v1/secrets":                              secretColumns,
	"v1/persistentvolumes":                    volumeColumns,
	"v1/persistentvolumeclaims":               claimColumns,
}

func columnsOf(d event.Description) []column {
	if len(d.Columns) > 0 {
		return customColumns(d.Columns)
	}
	if columns, ok := builtInColumns[apiPath(d)]; ok {
		return columns()
	}
	plain := []column{name(), age()}
	plain[1].Type = "date" // as the server has it for a CRD that names no columns
	return plain
}

func apiPath(d event.Description) string {
	return metav1.GroupVersion{Group: d.Group, Version: d.Version}.String() + "/" + d.Resource
}

// cell is what [metav1.TableRow] holds.
type cell = any

type column struct {
	metav1.TableColumnDefinition
	cell func(*object) cell
}

func newColumn[T string | int64](kind, title, description string, read func(*object) T) column {
	return column{metav1.TableColumnDefinition{Name: title, Type: kind, Description: description}, func(o *object) cell { return read(o) }}
}

func text(title, description string, read func(*object) string) column {
	return newColumn("string", title, description, read)
}

func integer(title, description string, read func(*object) int64) column {
	return newColumn("integer", title, description, read)
}

// integerAsString is a column of numbers that the server declares as strings.
func integerAsString(title, description string, read func(*object) int64) column {
	return newColumn("string", title, description, read)
}

// wide hides a column unless -o wide asks for it.
func (c column) wide() column {
	c.Priority = 1
	return c
}

func name() column {
	c := text("Name", "The object's name.", stringAt("metadata.name"))
	c.Format = "name"
	return c
}

func age() column {
	return text("Age", "How long ago the object was created.", func(o *object) string {
		return o.since(o.get("metadata.creationTimestamp").Time())
	})
}
