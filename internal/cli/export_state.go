package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// exportState is what the stream has for an export.
type exportState struct {
	// objects are in the order in which they can be applied, and include those that are left out.
	objects []*manifest.Object
	// problems say why the objects may not be the cluster's at that time, or only a part of them.
	problems []state.Problem
}

// readExport reads what the rules in package manifest need, and applies them.
func (s *Session) readExport(ctx context.Context, options ExportOptions) (x exportState, err error) {
	for _, typed := range append(options.Sources, "")[:max(len(options.Sources), 1)] {
		scopes, err := s.scopes(history.Query{Source: typed, Namespace: options.Namespace, Name: options.Name, Labels: options.Labels})
		if err != nil {
			return x, err
		}
		read, err := readObjects(ctx, scopes[0], options.At)
		if err != nil {
			return x, err
		}
		x.objects, x.problems = append(x.objects, read.Objects...), append(x.problems, read.Problems...)
	}
	// One object that is asked for by name comes alone, and is whole also while others are being deleted.
	if options.Name == "" {
		// Kubernetes Events are left out, so a hole in their feeds does not matter.
		events := s.sourcesOf("Event", "Event.events.k8s.io")
		x.problems = slices.DeleteFunc(x.problems, func(p state.Problem) bool { return slices.Contains(events, p.Feed.Source) })
		if err := cmp.Or(s.addNamespace(ctx, &x, options), s.addTeardowns(ctx, &x, options)); err != nil {
			return x, err
		}
	}
	x.objects = manifest.Sort(x.objects)
	unknown := map[string]bool{}
	for _, o := range x.objects {
		if !o.Certain && o.Omission == manifest.Exported {
			unknown[o.Source] = true
		}
	}
	if len(unknown) > 0 {
		x.problems = append(x.problems, state.Problem{Cause: state.Unknown, Detail: undescribed(words.Few(unknown))})
	}
	if options.At.IsZero() {
		return x, nil
	}
	hindsight := manifest.NewHindsight(x.objects)
	return x, s.scanKinds(ctx, slices.Collect(maps.Keys(hindsight.Kinds)), history.Query{Namespace: options.Namespace}, options.At, hindsight.See)
}

// readObjects reads nothing that is cluster-scoped if the scope has a namespace.
func readObjects(ctx context.Context, scope history.Scope, at time.Time) (state.State[*manifest.Object], error) {
	v := *scope.View
	v.Reader = v.Select("", scope.Namespace)
	read, err := state.Read(ctx, &v, at, func(e *wire.Event) *manifest.Object {
		if !scope.Selects(e) {
			return nil
		}
		return manifest.Judge(v.Descriptions, e, at, scope.Name != "")
	})
	read.Objects = slices.DeleteFunc(read.Objects, func(o *manifest.Object) bool { return o == nil })
	return read, err
}

// sourcesOf returns the sources that are described as holding one of some kinds.
func (s *Session) sourcesOf(kinds ...string) (sources []string) {
	for source, d := range s.Whole.Descriptions.Newest() {
		if slices.Contains(kinds, schema.GroupKind{Group: d.Group, Kind: d.Kind}.String()) {
			sources = append(sources, source)
		}
	}
	return slices.Sorted(slices.Values(sources))
}

// addNamespace adds the Namespace that an export is limited to, from each source that has it.
func (s *Session) addNamespace(ctx context.Context, x *exportState, options ExportOptions) error {
	for _, source := range s.sourcesOf("Namespace") {
		if options.Namespace == "" {
			break
		}
		v := s.Whole.Narrow(source, "", options.Namespace)
		v.Namespaces = []string{""}
		read, err := state.Read(ctx, v, options.At, func(e *wire.Event) *manifest.Object { return manifest.Judge(v.Descriptions, e, options.At, false) })
		if err != nil {
			return err
		}
		if len(read.Objects) > 0 {
			x.objects, x.problems = append(x.objects, read.Objects...), append(x.problems, read.Problems...)
		}
	}
	return nil
}

// addTeardowns adds a problem for each namespace or CRD that was in the middle of its deletion.
func (s *Session) addTeardowns(ctx context.Context, x *exportState, options ExportOptions) error {
	teardowns, all := manifest.NewTeardowns(x.objects, options.At), history.Query{Namespace: options.Namespace}.In(s.Whole)
	err := s.scanKinds(ctx, []string{"Namespace"}, history.Query{Name: options.Namespace}, time.Time{}, teardowns.SeeParent)
	if err == nil && teardowns.NeedsCRDs() {
		err = s.scanKinds(ctx, []string{manifest.CRDKind}, history.Query{}, time.Time{}, teardowns.SeeParent)
	}
	if teardowns.NeedsFixtures() {
		for kind, name := range manifest.Fixtures {
			err = cmp.Or(err, s.scanKinds(ctx, []string{kind}, history.Query{Namespace: options.Namespace, Name: name}, time.Time{}, teardowns.SeeFixture))
		}
	}
	since, until, needed := teardowns.Window(s.Whole.Now)
	if err != nil || !needed {
		return err
	}
	if err := scan(ctx, all.View, state.Window{Since: since, Until: until}, teardowns.See); err != nil {
		return err
	}
	found := teardowns.UnderWay(x.objects)
	if narrowed := len(options.Sources) > 0 || options.Labels != nil; narrowed && len(found) > 0 {
		left, err := readObjects(ctx, all, options.At)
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
		x.problems = append(x.problems, state.Problem{Cause: state.Unknown, Detail: fmt.Sprintf(
			"%s %s, so only a part of its objects may be left: for the state before that, use --at %s", teardown.Of, verb, teardown.Before.Local().Format(time.RFC3339Nano))})
	}
	return nil
}

// scanKinds passes on the object events of some kinds, from a time to the stream's end.
func (s *Session) scanKinds(ctx context.Context, kinds []string, query history.Query, since time.Time, see func(*wire.Event)) error {
	v := query.In(s.Whole).View
	if v.Sources = s.sourcesOf(kinds...); len(v.Sources) == 0 {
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
