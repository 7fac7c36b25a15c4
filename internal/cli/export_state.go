package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// exportState is what the stream has for an export.
type exportState struct {
	// objects are in the order in which they can be applied, and include those that are left out.
	objects []*manifest.Object
	// holes say why the objects may not be the cluster's at that time, or only a part of them.
	holes []string
}

// readExport reads what the rules in package manifest need, and applies them.
func (s *Session) readExport(ctx context.Context, options ExportOptions) (state exportState, err error) {
	typed := options.Sources
	if len(typed) == 0 {
		typed = []string{""}
	}
	for _, source := range typed {
		sc, err := s.scope(Query{source, options.Namespace, options.Name, options.Labels})
		if err != nil {
			return state, err
		}
		if err := s.addObjects(ctx, &state, sc, options.At); err != nil {
			return state, err
		}
	}
	// One object that is asked for by name comes alone, and is whole also while others are being deleted.
	if options.Name == "" {
		if err := s.addNamespace(ctx, &state, options); err != nil {
			return state, err
		}
		if err := s.addTeardowns(ctx, &state, options); err != nil {
			return state, err
		}
	}
	state.objects, state.holes = manifest.Sort(state.objects), slices.Compact(slices.Sorted(slices.Values(state.holes)))
	if options.At.IsZero() {
		return state, nil
	}
	hindsight := manifest.NewHindsight(state.objects)
	return state, s.scanKinds(ctx, slices.Collect(maps.Keys(hindsight.Kinds)), Query{Namespace: options.Namespace}, options.At, hindsight.See)
}

func (s *Session) addObjects(ctx context.Context, state *exportState, sc scope, at time.Time) error {
	read, err := s.readObjects(ctx, sc, at)
	if err != nil {
		return err
	}
	sc.noEvents = sc.Name == ""
	_, stale, err := s.lag(ctx, sc, at, read.Feeds)
	state.objects, state.holes = append(state.objects, read.Objects...), slices.Concat(state.holes, read.Doubts, stale)
	return err
}

// readObjects reads nothing that is cluster-scoped if the scope has a namespace.
func (s *Session) readObjects(ctx context.Context, sc scope, at time.Time) (stream.State[*manifest.Object], error) {
	if sc.Namespace != "" {
		sc.reader.Namespaces = []string{sc.Namespace}
	}
	read, err := stream.Read(ctx, sc.reader, at, func(e *stream.Event) *manifest.Object {
		if !sc.selects(e) {
			return nil
		}
		return manifest.Judge(s.Descriptions, e, at, sc.Name != "")
	})
	read.Objects = slices.DeleteFunc(read.Objects, func(o *manifest.Object) bool { return o == nil })
	return read, err
}

// addNamespace adds the Namespace that an export is limited to, from each source that has it.
func (s *Session) addNamespace(ctx context.Context, state *exportState, options ExportOptions) error {
	if options.Namespace == "" {
		return nil
	}
	reader := *s.Reader
	reader.Namespaces, reader.Name = []string{""}, options.Namespace
	read, err := stream.Read(ctx, &reader, options.At, func(e *stream.Event) *manifest.Object {
		return manifest.Judge(s.Descriptions, e, options.At, false)
	})
	if err != nil {
		return err
	}
	found := slices.DeleteFunc(read.Objects, func(o *manifest.Object) bool { return manifest.Kind(o.Ref) != "Namespace" })
	state.objects = append(state.objects, found...)
	if len(found) == 0 || options.At.IsZero() {
		return nil
	}
	_, stale, err := s.staleness(ctx, s.scopeOf(Query{Source: found[0].Source, Name: options.Namespace}), options.At)
	state.holes = append(state.holes, stale...)
	return err
}

// addTeardowns adds a hole for each namespace or CRD that was in the middle of its deletion.
func (s *Session) addTeardowns(ctx context.Context, state *exportState, options ExportOptions) error {
	teardowns, all := manifest.NewTeardowns(state.objects, options.At), s.scopeOf(Query{Namespace: options.Namespace})
	if err := s.scanKinds(ctx, []string{"Namespace"}, Query{Name: options.Namespace}, time.Time{}, teardowns.SeeParent); err != nil {
		return err
	}
	if teardowns.NeedsCRDs() {
		if err := s.scanKinds(ctx, []string{manifest.CRDKind}, Query{}, time.Time{}, teardowns.SeeParent); err != nil {
			return err
		}
	}
	if teardowns.NeedsFixtures() {
		for kind, name := range manifest.Fixtures {
			if err := s.scanKinds(ctx, []string{kind}, Query{Namespace: options.Namespace, Name: name}, time.Time{}, teardowns.SeeFixture); err != nil {
				return err
			}
		}
	}
	since, until, needed := teardowns.Window(s.Info.TimeStamp)
	if !needed {
		return nil
	}
	if err := s.scan(ctx, all.reader, Window{since, until}, teardowns.See); err != nil {
		return err
	}
	found := teardowns.UnderWay(state.objects)
	if narrowed := len(options.Sources) > 0 || options.Labels != nil; narrowed && len(found) > 0 {
		left, err := s.readObjects(ctx, all, options.At)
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
		state.holes = append(state.holes, fmt.Sprintf("%s %s, so only a part of its objects may be left: for the state before that, use --at %s",
			teardown.Of, verb, teardown.Before.Local().Format(time.RFC3339Nano)))
	}
	return nil
}

// scanKinds passes on the object events of some kinds, from a time to the stream's end.
func (s *Session) scanKinds(ctx context.Context, kinds []string, query Query, since time.Time, see func(*stream.Event)) error {
	reader := s.scopeOf(query).reader
	reader.Sources = nil
	for _, fd := range s.Outline.Feeds {
		d, described := s.Descriptions.At(fd.Key, time.Time{})
		// A source that is not described may hold any kind.
		holds := !described || slices.Contains(kinds, schema.GroupKind{Group: d.Group, Kind: d.Kind}.String())
		if holds && !slices.Contains(reader.Sources, fd.Key.Source) {
			reader.Sources = append(reader.Sources, fd.Key.Source)
		}
	}
	if len(kinds) == 0 || len(reader.Sources) == 0 {
		return nil
	}
	if slices.Contains(kinds, "Namespace") || slices.Contains(kinds, manifest.CRDKind) {
		reader.Namespaces = []string{""}
	}
	return s.scan(ctx, reader, Window{Since: since}, func(e *stream.Event) {
		if e.IsObject() && slices.Contains(kinds, manifest.Kind(e.Ref)) {
			see(e)
		}
	})
}

func (s *Session) scan(ctx context.Context, reader *stream.Reader, window Window, see func(*stream.Event)) error {
	sub := stream.Subscription{Start: stream.FromTime(window.Since), Finite: true, Description: commandReader}
	return reader.Subscribe(ctx, sub, func(_ context.Context, e *stream.Event) error {
		if s.beyond(window, e.At()) {
			return stream.ErrEnough
		}
		if !e.At().Before(window.Since) {
			see(e)
		}
		return nil
	})
}
