package columns

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/util/jsonpath"

	"github.com/kubewake/kubewake/event"
)

// customColumns are the name and a CRD's printer columns. A CRD that has any must ask for the age itself.
func customColumns(defined []event.Column) []column {
	all := []column{name()}
	for _, c := range defined {
		all = append(all, column{
			metav1.TableColumnDefinition{Name: c.Name, Type: c.Type, Format: c.Format, Priority: c.Priority, Description: cmp.Or(c.Description, "The value at "+c.JSONPath)},
			customCell(c),
		})
	}
	return all
}

// customCell shows the first value that the column's path finds, if that is of the column's type.
func customCell(c event.Column) func(*object) cell {
	path := jsonpath.New(c.Name).AllowMissingKeys(true)
	if path.Parse("{"+c.JSONPath+"}") != nil {
		return func(*object) cell { return nil }
	}
	var searching sync.Mutex // a JSONPath keeps state while it searches
	return func(o *object) cell {
		if o.decoded == nil && json.Unmarshal([]byte(o.whole.Raw), &o.decoded) != nil {
			return nil
		}
		searching.Lock()
		defer searching.Unlock()
		found, err := path.FindResults(o.decoded)
		if err != nil || len(found) == 0 || len(found[0]) == 0 {
			return nil
		}
		value := found[0][0].Interface()
		if c.Type != "string" {
			return o.typed(c.Type, value)
		}
		if value == nil {
			return "<no value>"
		}
		var printed strings.Builder
		if path.PrintResults(&printed, []reflect.Value{reflect.ValueOf(value)}) != nil {
			return nil
		}
		return printed.String()
	}
}

func (o *object) typed(kind string, value cell) cell {
	switch v := value.(type) {
	case int64:
		return number(kind, v)
	case float64:
		return number(kind, v)
	case bool:
		if kind == "boolean" {
			return v
		}
	case string:
		if kind != "date" {
			return nil
		}
		t, err := time.Parse(time.RFC3339, v)
		if err != nil && v != "" && v != "null" {
			return "<invalid>"
		}
		return o.since(t)
	}
	return nil
}

func number[T int64 | float64](kind string, n T) cell {
	switch kind {
	case "integer":
		return int64(n)
	case "number":
		return float64(n)
	}
	return nil
}
