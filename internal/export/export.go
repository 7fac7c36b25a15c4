// Package export selects the objects of a moment that are worth having back, for `export` to print and `restore` to write.
// It reads a log and nothing else. The rules for each kind are in package manifest.
package export

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Selection says which objects of a cluster are meant. A field that is empty selects all.
type Selection struct {
	// Sources are the log's own names for them.
	Sources         []string
	Namespace, Name string
	Labels          labels.Selector
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
}

// scopes returns one for each source, or one for all.
func (s Selection) scopes(v *state.View) (scopes []history.Scope) {
	sources := s.Sources
	if len(sources) == 0 {
		sources = []string{""}
	}
	for _, source := range sources {
		scopes = append(scopes, history.Query{Source: source, Namespace: s.Namespace, Name: s.Name, Labels: s.Labels}.In(v))
	}
	return scopes
}

// State is what the log has for a selection.
type State struct {
	// Objects are in the order in which they can be applied, and include those that are left out.
	Objects []*manifest.Object
	// Problems say why the objects may not be the cluster's at that time, or only a part of them.
	Problems []state.Problem
}

// reader reads a selection from the view of one cluster.
type reader struct {
	Selection
	State
	view *state.View
}

// Read reads what the rules in package manifest need, and applies them.
func Read(ctx context.Context, v *state.View, selection Selection) (State, error) {
	r := &reader{Selection: selection, view: v}
	err := r.read(ctx)
	return r.State, err
}

// Present returns the selected objects that the log has now, without their bodies, and without those that the cluster makes by itself.
func Present(ctx context.Context, v *state.View, selection Selection) (now State, _ error) {
	for _, scope := range selection.scopes(v) {
		read, err := readObjects(ctx, scope, time.Time{}, false)
		if err != nil {
			return now, err
		}
		now.Objects, now.Problems = append(now.Objects, read.Objects...), append(now.Problems, read.Problems...)
	}
	now.Objects = manifest.Sort(slices.DeleteFunc(now.Objects, func(o *manifest.Object) bool { return o.Omission == manifest.OmitRemade }))
	return now, nil
}

func (r *reader) read(ctx context.Context) error {
	for _, scope := range r.scopes(r.view) {
		read, err := readObjects(ctx, scope, r.At, true)
		if err != nil {
			return err
		}
		r.Objects, r.Problems = append(r.Objects, read.Objects...), append(r.Problems, read.Problems...)
	}
	// One object that is asked for by name comes alone, and is whole also while others are being deleted.
	if r.Name == "" {
		// Kubernetes Events are left out, so a hole in their feeds does not matter.
		events := r.sourcesOf("Event", "Event.events.k8s.io")
		r.Problems = slices.DeleteFunc(r.Problems, func(p state.Problem) bool { return slices.Contains(events, p.Feed.Source) })
		if err := cmp.Or(r.addNamespace(ctx), r.addTeardowns(ctx)); err != nil {
			return err
		}
	}
	r.Objects = manifest.Sort(r.Objects)
	unknown := map[string]bool{}
	for _, o := range r.Objects {
		if !o.Certain && o.Omission == manifest.Exported {
			unknown[o.Source] = true
		}
	}
	if len(unknown) > 0 {
		r.Problems = append(r.Problems, state.Problem{Cause: state.Unknown, Detail: "the stream does not describe " + words.Few(unknown) + ", so it is not known whether fields were taken out"})
	}
	if r.At.IsZero() {
		return nil
	}
	hindsight := manifest.NewHindsight(r.Objects)
	return r.scanKinds(ctx, slices.Collect(maps.Keys(hindsight.Kinds)), history.Query{Namespace: r.Namespace}, r.At, hindsight.See)
}

// readObjects reads nothing that is cluster-scoped if the scope has a namespace.
func readObjects(ctx context.Context, scope history.Scope, at time.Time, bodies bool) (state.State[*manifest.Object], error) {
	v := *scope.View
	v.Reader = v.Select("", scope.Namespace)
	read, err := state.Read(ctx, &v, at, func(e *wire.Event) *manifest.Object {
		if !scope.Selects(e) {
			return nil
		}
		o := manifest.Judge(v.Descriptions, e, at, scope.Name != "")
		if !bodies {
			o.Body = nil
		}
		return o
	})
	read.Objects = slices.DeleteFunc(read.Objects, func(o *manifest.Object) bool { return o == nil })
	return read, err
}

// sourcesOf returns the sources that are described as holding one of some kinds.
func (r *reader) sourcesOf(kinds ...string) (sources []string) {
	for source, d := range r.view.Descriptions.Newest() {
		if slices.Contains(kinds, schema.GroupKind{Group: d.Group, Kind: d.Kind}.String()) {
			sources = append(sources, source)
		}
	}
	return slices.Sorted(slices.Values(sources))
}

// addNamespace adds the Namespace that an export is limited to, from each source that has it.
func (r *reader) addNamespace(ctx context.Context) error {
	for _, source := range r.sourcesOf("Namespace") {
		if r.Namespace == "" {
			break
		}
		v := r.view.Narrow(source, "", r.Namespace)
		v.Namespaces = []string{""}
		read, err := state.Read(ctx, v, r.At, func(e *wire.Event) *manifest.Object { return manifest.Judge(v.Descriptions, e, r.At, false) })
		if err != nil {
			return err
		}
		if len(read.Objects) > 0 {
			r.Objects, r.Problems = append(r.Objects, read.Objects...), append(r.Problems, read.Problems...)
		}
	}
	return nil
}

// addTeardowns adds a problem for each namespace or CRD that was in the middle of its deletion.
func (r *reader) addTeardowns(ctx context.Context) error {
	teardowns, all := manifest.NewTeardowns(r.Objects, r.At), history.Query{Namespace: r.Namespace}.In(r.view)
	err := r.scanKinds(ctx, []string{"Namespace"}, history.Query{Name: r.Namespace}, time.Time{}, teardowns.SeeParent)
	if err == nil && teardowns.NeedsCRDs() {
		err = r.scanKinds(ctx, []string{manifest.CRDKind}, history.Query{}, time.Time{}, teardowns.SeeParent)
	}
	if teardowns.NeedsFixtures() {
		for kind, name := range manifest.Fixtures {
			err = cmp.Or(err, r.scanKinds(ctx, []string{kind}, history.Query{Namespace: r.Namespace, Name: name}, time.Time{}, teardowns.SeeFixture))
		}
	}
	since, until, needed := teardowns.Window(r.view.Now)
	if err != nil || !needed {
		return err
	}
	if err := scan(ctx, all.View, state.Window{Since: since, Until: until}, teardowns.See); err != nil {
		return err
	}
	found := teardowns.UnderWay(r.Objects)
	if narrowed := len(r.Sources) > 0 || r.Labels != nil; narrowed && len(found) > 0 {
		left, err := readObjects(ctx, all, r.At, false)
		if err != nil {
			return err
		}
		found = teardowns.UnderWay(left.Objects)
	}
	for _, teardown := range found {
		verb := "was being deleted"
		if teardown.Inferred {
			verb = "was being deleted or emptied"
		}
		r.Problems = append(r.Problems, state.Problem{Cause: state.Unknown, Detail: fmt.Sprintf(
			"%s %s, so only a part of its objects may be left: for the state before that, use --at %s", teardown.Of, verb, teardown.Before.Local().Format(time.RFC3339Nano))})
	}
	return nil
}

// scanKinds passes on the object events of some kinds, from a time to the stream's end.
func (r *reader) scanKinds(ctx context.Context, kinds []string, query history.Query, since time.Time, see func(*wire.Event)) error {
	v := query.In(r.view).View
	if v.Sources = r.sourcesOf(kinds...); len(v.Sources) == 0 {
		return nil
	}
	return scan(ctx, v, state.Window{Since: since}, see)
}

func scan(ctx context.Context, v *state.View, window state.Window, see func(*wire.Event)) error {
	return v.Objects(ctx, window, func(e *wire.Event) error {
		see(e)
		return nil
	})
}
