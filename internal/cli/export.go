package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// ExportOptions say what to export. A field that is empty selects all.
type ExportOptions struct {
	// Sources are as the user typed them.
	Sources         []string
	Namespace, Name string
	Labels          labels.Selector
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
}

// candidate is an object that may be exported. It has a body only if it is.
type candidate struct {
	source string
	ref    event.Ref
	body   json.RawMessage
	// remade is set if the cluster would make it again.
	remade bool
	// cut and certain are as [Session.cutOf] returns them.
	cut     string
	certain bool
}

// Export prints manifests, in an order in which they can be applied. It leaves out each object that was cut, and then fails.
func (s *Session) Export(ctx context.Context, options ExportOptions) error {
	candidates, doubts, err := s.candidates(ctx, options)
	if err != nil {
		return err
	}
	// Two sources can hold one object. The whole form goes first, and is the one that stays.
	identity := func(a, b *candidate) int {
		return cmp.Or(manifest.Rank(a.ref)-manifest.Rank(b.ref), cmp.Compare(manifest.Kind(a.ref), manifest.Kind(b.ref)),
			cmp.Compare(a.ref.Namespace, b.ref.Namespace), cmp.Compare(a.ref.Name, b.ref.Name))
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Or(identity(a, b), cmp.Compare(a.cut, b.cut)) })
	candidates = slices.CompactFunc(candidates, func(a, b *candidate) bool { return identity(a, b) == 0 })

	var printed []*candidate
	remade, cut, undescribed := 0, 0, map[string]bool{}
	for _, c := range candidates {
		switch {
		case c.remade:
			remade++
		case c.cut != "":
			cut++
			s.Notice(fmt.Sprintf("left out %s %s, which was cut (%s)", c.source, ObjectName(c.ref.Namespace, c.ref.Name), c.cut))
		default:
			body, err := manifest.Export(c.ref, c.body)
			if err == nil {
				err = render.YAML(s.Out, body)
			}
			if err != nil {
				return fmt.Errorf("%s %s: %w", c.source, ObjectName(c.ref.Namespace, c.ref.Name), err)
			}
			printed = append(printed, c)
			if !c.certain {
				undescribed[c.source] = true
			}
		}
	}
	if remade > 0 {
		s.Notice("left out " + Counted(remade, "object") + " that the cluster makes by itself")
	}
	s.noticeUndescribed(undescribed)
	s.noticeHazards(printed)
	var problems []error
	if cut > 0 {
		problems = append(problems, fmt.Errorf("the export lacks %s that the stream does not have whole, since applying a cut object would erase the rest", Counted(cut, "object")))
	}
	if len(doubts) > 0 {
		problems = append(problems, incomplete(doubts))
	}
	switch {
	case len(candidates) > 0 || len(problems) > 0:
		return errors.Join(problems...)
	case options.Name != "":
		return fmt.Errorf("%q is neither a source nor an object of %s%s", ObjectName(options.Namespace, options.Name), options.Sources[0], atTime(options.At))
	}
	return errors.New("there is nothing to export" + atTime(options.At))
}

func (s *Session) candidates(ctx context.Context, options ExportOptions) (candidates []*candidate, doubts []string, _ error) {
	typed := options.Sources
	if len(typed) == 0 {
		typed = []string{""}
	}
	for _, source := range typed {
		sc, err := s.scope(Query{source, options.Namespace, options.Name, options.Labels})
		if err != nil {
			return nil, nil, err
		}
		if options.Namespace != "" {
			sc.reader.Namespaces = []string{options.Namespace}
		}
		state, err := stream.Read(ctx, sc.reader, options.At, func(e *stream.Event) *candidate {
			if !sc.selects(e) {
				return nil
			}
			return s.candidate(e)
		})
		if err != nil {
			return nil, nil, err
		}
		_, stale, err := s.lag(ctx, sc, options.At, state.Feeds)
		if err != nil {
			return nil, nil, err
		}
		candidates, doubts = append(candidates, state.Objects...), slices.Concat(doubts, state.Doubts, stale)
	}
	candidates = slices.DeleteFunc(candidates, func(c *candidate) bool { return c == nil })
	slices.Sort(doubts)
	// One object that is asked for by name comes alone.
	if options.Namespace == "" || options.Name != "" {
		return candidates, slices.Compact(doubts), nil
	}
	namespace, err := s.namespaceItself(ctx, options.Namespace, options.At)
	if len(namespace) == 0 && len(candidates) > 0 && err == nil {
		// A bare one in its place would strip the labels of a live one that kubectl has applied.
		s.Notice(fmt.Sprintf("the stream does not have the Namespace itself; if it is gone, first run `kubectl create namespace %s`", options.Namespace))
	}
	return append(candidates, namespace...), slices.Compact(doubts), err
}

func (s *Session) candidate(e *stream.Event) *candidate {
	c := &candidate{source: e.Key.Source, ref: e.Ref, remade: manifest.Remade(e.Ref, e.Object)}
	c.cut, c.certain = s.cutOf(e)
	if !c.remade && c.cut == "" {
		c.body = e.Object
	}
	return c
}

// namespaceItself returns a Namespace, from each source that has it.
func (s *Session) namespaceItself(ctx context.Context, name string, at time.Time) ([]*candidate, error) {
	reader := *s.Reader
	reader.Namespaces, reader.Name = []string{""}, name
	state, err := stream.Read(ctx, &reader, at, s.candidate)
	return slices.DeleteFunc(state.Objects, func(c *candidate) bool { return manifest.Kind(c.ref) != "Namespace" }), err
}

// noticeHazards says where applying the export does something that its user may not expect.
func (s *Session) noticeHazards(printed []*candidate) {
	defined, finished, twice := map[string]bool{}, map[string]bool{}, false
	for _, c := range printed {
		get := func(path string) gjson.Result { return gjson.GetBytes(c.body, path) }
		switch kind := manifest.Kind(c.ref); {
		case kind == "CustomResourceDefinition.apiextensions.k8s.io":
			defined[get("spec.names.kind").Str+"."+get("spec.group").Str] = true
		case kind == "Job.batch" && get(`status.conditions.#(type=="Complete").status`).Str == "True",
			kind == "Job.batch" && get(`status.conditions.#(type=="Failed").status`).Str == "True":
			finished[ObjectName(c.ref.Namespace, c.ref.Name)] = true
		case defined[kind]:
			twice = true
		}
	}
	if len(finished) > 0 {
		s.Notice("these Jobs had finished, and run again if they are created anew: " + few(finished))
	}
	if twice {
		s.Notice("the export has CRDs with their objects; if those CRDs are gone, kubectl learns the kinds too late, so apply it twice")
	}
}
