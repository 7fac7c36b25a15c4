package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/stream"
)

// Query selects objects. All but Source is optional.
type Query struct {
	// Source is as the user typed it.
	Source, Namespace, Name string
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
}

// Object is an object as it was last published.
type Object struct {
	Ref event.Ref `json:"ref"`
	// Time and Sequence are those of its last event.
	Time     time.Time      `json:"time"`
	Sequence event.Sequence `json:"sequence"`
	// Body is empty if the object came in parts, and the stream has dropped one.
	Body json.RawMessage `json:"object,omitempty"`
}

// getResult is the output of get -o json.
type getResult struct {
	Source     string    `json:"source"`
	At         time.Time `json:"at,omitzero"`
	Complete   bool      `json:"complete"`
	Incomplete []string  `json:"incomplete,omitempty"`
	Objects    []Object  `json:"objects"`
}

// Get prints objects as the stream has them. If the answer is incomplete, it prints what there is and fails.
func (s *Session) Get(ctx context.Context, query Query) error {
	source, err := s.Source(query.Source)
	if err != nil {
		return err
	}
	reader := s.Reader.Select(source, query.Namespace)
	reader.Name = query.Name
	if query.Namespace != "" {
		// As in kubectl, a namespace does not hide the objects of a source that has none.
		reader.Namespaces = append(reader.Namespaces, "")
	}
	state, err := stream.Read(ctx, reader, query.At, func(e *stream.Event) Object {
		object := Object{Ref: e.Ref, Time: e.Time, Sequence: e.Sequence}
		if s.Format != Text {
			object.Body = e.Object
		}
		return object
	})
	if err != nil {
		return err
	}
	result := getResult{source, query.At, len(state.Doubts) == 0, state.Doubts, state.Objects}
	if err := printObjects(s.Out, result, s.Format); err != nil {
		return err
	}
	if query.At.IsZero() {
		s.warnIfBehind(ctx, state.Feeds)
	}
	switch {
	case !result.Complete:
		return fmt.Errorf("the answer is incomplete: %s", strings.Join(result.Incomplete, "; "))
	case len(result.Objects) == 0 && query.Name != "":
		return fmt.Errorf("%s has no object %q%s", source, ObjectName(query.Namespace, query.Name), atTime(query.At))
	case len(result.Objects) == 0 && s.Format == Text:
		s.Notice(fmt.Sprintf("%s has no objects%s", stream.Key{Source: source, Namespace: query.Namespace}.FeedName(), atTime(query.At)))
	}
	return nil
}

// warnIfBehind says why the stream's state of some feeds may lag the cluster's.
func (s *Session) warnIfBehind(ctx context.Context, feeds []*stream.Feed) {
	const lead = "this may be out of date: "
	writer := s.Writer(ctx)
	if writer.State != WriterRunning {
		s.Notice(lead + "the bridge is " + string(writer.State))
		return
	}
	if writer.Error != "" {
		s.Notice(lead + writer.Error)
	}
	for _, feed := range feeds {
		if feed.State == event.StateFailing {
			s.Notice(lead + feed.Key.FeedName() + " is failing: " + feed.Error)
		}
	}
}

func atTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " at " + at.Local().Format(time.RFC3339)
}

func printObjects(screen render.Screen, result getResult, format Format) error {
	switch {
	case format == JSON:
		return render.JSON(screen, result)
	case format == YAML:
		for _, o := range result.Objects {
			if o.Body == nil {
				continue
			}
			if err := render.YAML(screen, o.Body); err != nil {
				return err
			}
		}
		return nil
	case len(result.Objects) == 0:
		return nil
	}
	first := 1
	if slices.ContainsFunc(result.Objects, func(o Object) bool { return o.Ref.Namespace != "" }) {
		first = 0
	}
	rows := [][]render.Cell{render.Cells("NAMESPACE", "NAME", "RESOURCE VERSION", "PUBLISHED")[first:]}
	for _, o := range result.Objects {
		rows = append(rows, render.Cells(o.Ref.Namespace, o.Ref.Name, o.Ref.ResourceVersion, o.Time.Local().Format(time.DateTime))[first:])
	}
	return screen.Table(rows)
}
