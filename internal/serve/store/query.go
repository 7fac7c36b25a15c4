package store

import (
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/internal/object/columns"
	"github.com/kubewake/kubewake/internal/wire"
)

// Query selects objects. The zero value selects all.
type Query struct {
	Namespace string
	Labels    labels.Selector
	Fields    columns.FieldSelector
}

// Filters reports whether the query has a selector.
func (q Query) Filters() bool { return q.Labels != nil && !q.Labels.Empty() || !q.Fields.Empty() }

// Matches reports whether the query selects an object, which may be nil.
func (q Query) Matches(o *Object) bool {
	if o == nil || !q.inNamespace(o.Key) {
		return false
	}
	if q.Labels != nil && !q.Labels.Empty() && !q.Labels.Matches(rawLabels{gjson.Parse(o.labels)}) {
		return false
	}
	matches := q.Fields.Empty()
	if !matches {
		o.Unpack(func(data []byte) { matches = q.Fields.Matches(data) })
	}
	return matches
}

func (q Query) inNamespace(key string) bool {
	namespace, _, _ := strings.Cut(key, "/")
	return q.Namespace == "" || namespace == q.Namespace
}

// reads reports whether a feed can have objects of the query.
func (q Query) reads(feed wire.Key) bool {
	return q.Namespace == "" || feed.Namespace == "" || feed.Namespace == q.Namespace
}

// rawLabels reads labels from the JSON, since a map for each object would take more memory than the labels do.
type rawLabels struct{ all gjson.Result }

func (l rawLabels) Lookup(label string) (string, bool) {
	for key, value := range l.all.ForEach {
		if key.Str == label {
			return value.Str, true
		}
	}
	return "", false
}

func (l rawLabels) Has(label string) bool {
	_, ok := l.Lookup(label)
	return ok
}

func (l rawLabels) Get(label string) string {
	value, _ := l.Lookup(label)
	return value
}
