package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// Query selects objects. A field that is empty selects all.
type Query struct {
	// Source is as the user typed it.
	Source, Namespace, Name string
	Labels                  labels.Selector
}

// scope is a query whose Source is the stream's own name for it.
type scope struct {
	Query
	// reader reads at least what the query selects.
	reader *stream.Reader
	// noEvents says that Kubernetes Events are not printed, so that a hole in their feeds does not matter.
	noEvents bool
}

func (s *Session) scope(query Query) (scope, error) {
	var err error
	query.Source, err = s.Source(query.Source)
	return s.scopeOf(query), err
}

// scopeOf is scope for a query whose Source is resolved.
func (s *Session) scopeOf(query Query) scope {
	reader := s.Reader.Select(query.Source, query.Namespace)
	reader.Name = query.Name
	if query.Namespace != "" {
		reader.Namespaces = append(reader.Namespaces, "")
	}
	return scope{Query: query, reader: reader}
}

// covers reports whether an object is in the scope's namespace, or is that Namespace itself.
// As in kubectl, a namespace does not hide the objects of a named source that has none.
func (q Query) covers(ref event.Ref) bool {
	if q.Namespace == "" || ref.Namespace == q.Namespace {
		return true
	}
	return ref.Namespace == "" && (q.Source != "" || manifest.Kind(ref) == "Namespace" && ref.Name == q.Namespace)
}

// labelled reports whether a form of an object has the labels that are asked for.
func (q Query) labelled(body json.RawMessage) bool {
	if q.Labels == nil {
		return true
	}
	set := labels.Set{}
	for key, value := range gjson.GetBytes(body, "metadata.labels").ForEach {
		set[key.Str] = value.Str
	}
	return body != nil && q.Labels.Matches(set)
}

func (q Query) selects(e *stream.Event) bool { return q.covers(e.Ref) && q.labelled(e.Object) }

// mayHaveSelected reports whether the earlier form may have had labels that the event's own form lacks.
func (q Query) mayHaveSelected(e *stream.Event) bool {
	switch {
	case q.Labels == nil || !q.covers(e.Ref) || e.Type == event.TypeAdded:
		return false
	case e.Type.Removes():
		return e.Object == nil || e.Type == event.TypeReleased
	}
	return e.Changes == nil || e.ChangesOmitted > 0 ||
		slices.ContainsFunc(e.Changes, func(c event.Change) bool { return strings.HasPrefix(c.Path, "metadata.labels") })
}

// concerns reports whether a feed may hold objects of a query.
func (s *Session) concerns(q scope, feed stream.Key) bool {
	d, described := s.Descriptions.At(feed, s.Info.TimeStamp)
	if q.noEvents && described && d.Resource == "events" && (d.Group == "" || d.Group == "events.k8s.io") {
		return false
	}
	return !described || d.Namespaced || q.Namespace == "" || q.Source != "" || d.Group == "" && d.Kind == "Namespace"
}

func (s *Session) cutOf(e *stream.Event) (cut string, certain bool) {
	return manifest.CutOf(s.Descriptions, e)
}

// noticeUndescribed says what cannot be known of sources that an older bridge wrote.
func (s *Session) noticeUndescribed(sources map[string]bool) {
	if len(sources) > 0 {
		s.Notice("the stream does not describe " + few(sources) + ", so it is not known whether keep or drop took fields out: check the bridge's config before you apply this")
	}
}

// few lists the first of some names.
func few[T any](set map[string]T) string {
	const most = 5
	var names []string
	for name := range set {
		names = append(names, name)
	}
	slices.Sort(names)
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + Counted(len(names)-most, "other")
	}
	return strings.Join(names, ", ")
}
