package store

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/internal/kube/columns"
	"github.com/kubewake/kubewake/internal/stream"
)

// Object is one form of an object. It never changes, so lists and watches share it.
type Object struct {
	// Key is "namespace/name", with an empty namespace for an object that has none. Lists are in its order, as etcd's are.
	Key string
	// JSON is the object as it was published, and Metadata is a part of it.
	JSON, Metadata []byte
	UID, Version   string
}

// NewObject copies the object out of an event that puts one. It returns nil if the stream has lost the content.
func NewObject(e *stream.Event) *Object {
	if e.Object == nil {
		return nil
	}
	o := &Object{Key: KeyOf(e.Key.Namespace, e.Key.Name), JSON: bytes.Clone(e.Object), UID: e.Ref.UID, Version: e.Ref.ResourceVersion}
	o.Metadata = []byte("{}")
	if found := gjson.Get(view(o.JSON), "metadata"); found.IsObject() {
		o.Metadata = o.JSON[found.Index : found.Index+len(found.Raw)]
	}
	return o
}

// KeyOf returns an [Object]'s Key.
func KeyOf(namespace, name string) string { return namespace + "/" + name }

// view spares gjson a copy. The bytes must never change.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// at returns the object with another resourceVersion, which is how the API server shows one that has left a watch.
func (o *Object) at(version string) *Object {
	metadata := gjson.Get(view(o.JSON), "metadata")
	found := metadata.Get("resourceVersion")
	if version == o.Version || !found.Exists() {
		return o
	}
	quoted, _ := json.Marshal(version) // never fails
	moved := *o
	moved.Version, moved.JSON = version, slices.Concat(o.JSON[:found.Index], quoted, o.JSON[found.Index+len(found.Raw):])
	moved.Metadata = moved.JSON[metadata.Index : metadata.Index+len(metadata.Raw)+len(quoted)-len(found.Raw)]
	return &moved
}

func (o *Object) size() int64 {
	if o == nil {
		return 0
	}
	return int64(len(o.JSON))
}

func same(a, b *Object) bool { return a == b || a != nil && b != nil && bytes.Equal(a.JSON, b.JSON) }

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
	if q.Labels != nil && !q.Labels.Empty() && !q.Labels.Matches(rawLabels{gjson.Get(view(o.Metadata), "labels")}) {
		return false
	}
	return q.Fields.Matches(o.JSON)
}

func (q Query) inNamespace(key string) bool {
	namespace, _, _ := strings.Cut(key, "/")
	return q.Namespace == "" || namespace == q.Namespace
}

// reads reports whether a feed can have objects of the query.
func (q Query) reads(feed stream.Key) bool {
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
