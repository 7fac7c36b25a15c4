package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// GetOptions say what get shows. All but Source is optional.
type GetOptions struct {
	Query
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
	// Deleted asks for the objects that are gone, in place of those that are there.
	Deleted bool
}

// Object is an object as it was last published.
type Object struct {
	Ref event.Ref `json:"ref"`
	// Time and Sequence are those of its last event.
	Time     time.Time      `json:"time"`
	Sequence event.Sequence `json:"sequence"`
	// Cut says why Body is not all that the cluster had. It is empty if Body is whole, as far as can be known.
	Cut string `json:"cut,omitempty"`
	// Body is empty if the object came in parts, and the stream has dropped one.
	Body json.RawMessage `json:"object,omitempty"`

	// described is false if only the object's looks could tell whether it is cut.
	described bool
}

// getResult is the output of get -o json.
type getResult struct {
	Source string    `json:"source"`
	At     time.Time `json:"at,omitzero"`
	// AsOf is set if the stream's knowledge was older than At.
	AsOf       time.Time `json:"asOf,omitzero"`
	Complete   bool      `json:"complete"`
	Incomplete []string  `json:"incomplete,omitempty"`
	Objects    []*Object `json:"objects"`
}

// Get prints objects as the stream has them. If the answer is incomplete, it prints what there is and fails.
func (s *Session) Get(ctx context.Context, options GetOptions) error {
	sc, err := s.scope(options.Query)
	if err != nil {
		return err
	}
	keep := func(e *stream.Event) *Object {
		// One whose content is lost may have any labels.
		if e.Object != nil && !sc.selects(e) {
			return nil
		}
		object := &Object{Ref: e.Ref, Time: e.Time, Sequence: e.Sequence}
		if s.Format == JSON || s.Format == YAML {
			object.Body = e.Object
			object.Cut, object.described = s.cutOf(e)
		}
		return object
	}
	var state stream.State[*Object]
	noun := "object"
	if options.Deleted {
		noun = "deleted object"
		state, err = s.deleted(ctx, sc, options.At, keep)
	} else {
		state, err = stream.Read(ctx, sc.reader, options.At, keep)
	}
	if err != nil {
		return err
	}
	asOf, stale, err := s.lag(ctx, sc, options.At, state.Feeds)
	if err != nil {
		return err
	}
	objects, doubts := slices.DeleteFunc(state.Objects, func(o *Object) bool { return o == nil }), slices.Concat(stale, state.Doubts)
	result := getResult{sc.Source, options.At, asOf, len(doubts) == 0, doubts, objects}
	if err := printObjects(s.Out, result, s.Format, options.Deleted); err != nil {
		return err
	}
	s.warnOfCuts(result)
	switch {
	case !result.Complete:
		return incomplete(doubts)
	case len(objects) == 0 && sc.Name != "":
		return fmt.Errorf("%s has no %s %q%s", sc.Source, noun, ObjectName(sc.Namespace, sc.Name), atTime(options.At))
	case len(objects) == 0 && s.Format == Text && sc.Labels != nil:
		s.Notice(fmt.Sprintf("%s has no %ss with %s%s", stream.Key{Source: sc.Source, Namespace: sc.Namespace}.FeedName(), noun, sc.Labels, atTime(options.At)))
	case len(objects) == 0 && s.Format == Text:
		s.Notice(fmt.Sprintf("%s has no %ss%s", stream.Key{Source: sc.Source, Namespace: sc.Namespace}.FeedName(), noun, atTime(options.At)))
	}
	return nil
}

// incomplete gives the first few reasons, since a thousand feeds can fail at once.
func incomplete(reasons []string) error {
	const most = 8
	if len(reasons) > most {
		reasons = append(reasons[:most:most], fmt.Sprintf("and %d more", len(reasons)-most))
	}
	return fmt.Errorf("the answer is incomplete: %s", strings.Join(reasons, "; "))
}

// deleted returns the objects whose last event, now or at a time, was their deletion.
func (s *Session) deleted(ctx context.Context, sc scope, at time.Time, keep func(*stream.Event) *Object) (stream.State[*Object], error) {
	gone, window := map[stream.Key]*Object{}, Window{Until: at}
	err := sc.reader.Subscribe(ctx, stream.Subscription{State: at.IsZero(), Finite: true}, func(_ context.Context, e *stream.Event) error {
		switch {
		case window.passed(e.Stored):
			return stream.ErrEnough
		case e.Type == event.TypeDeleted:
			gone[e.Key] = keep(e)
		case e.IsObject():
			delete(gone, e.Key)
		}
		return nil
	})
	state := stream.State[*Object]{Objects: []*Object{}}
	for _, key := range slices.SortedFunc(maps.Keys(gone), stream.Key.Compare) {
		state.Objects = append(state.Objects, gone[key])
	}
	for _, fd := range s.Outline.Feeds {
		if fd.Key.Source == sc.Source && (fd.Key.Namespace == "" || sc.Namespace == "" || fd.Key.Namespace == sc.Namespace) {
			state.Feeds = append(state.Feeds, fd)
		}
	}
	if s.Info.State.FirstSeq > 1 {
		s.Notice(s.missingStart(time.Time{}) + ", with the objects that were deleted by then")
	}
	return state, err
}

// lag says why the stream's state may have lagged the cluster's. For a past time it returns the
// reasons. For now they are only remarks, since the newest that the stream has is what was asked for.
func (s *Session) lag(ctx context.Context, sc scope, at time.Time, feeds []*stream.Feed) (asOf time.Time, reasons []string, _ error) {
	if !at.IsZero() {
		return s.staleness(ctx, sc, at)
	}
	const lead = "this may be out of date: "
	writer := s.Writer(ctx)
	if writer.State != WriterRunning {
		s.Notice(lead + "the bridge is " + string(writer.State) + ", and last wrote " + ago(s.Info.TimeStamp, s.Info.State.LastTime))
		return asOf, nil, nil
	}
	if writer.Error != "" {
		s.Notice(lead + writer.Error)
	}
	for _, feed := range feeds {
		if feed.State == event.StateFailing && s.concerns(sc.Query, feed.Key) {
			s.Notice(lead + feed.Key.FeedName() + " is failing: " + feed.Error)
		}
	}
	return asOf, nil, nil
}

// warnOfCuts is there because a cut object is often still a valid one, such as a Secret with empty values.
func (s *Session) warnOfCuts(result getResult) {
	cut, why, undescribed := map[string]bool{}, "", map[string]bool{}
	for _, o := range result.Objects {
		if o.Cut != "" {
			cut[ObjectName(o.Ref.Namespace, o.Ref.Name)], why = true, o.Cut
		} else if !o.described && s.Format == YAML {
			undescribed[result.Source] = true
		}
	}
	if len(cut) > 0 {
		s.Notice(fmt.Sprintf("cut (%s): %s. Do not apply such an object, as that erases what is missing here", why, few(cut)))
	}
	s.noticeUndescribed(undescribed)
}

func atTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " at " + at.Local().Format(time.RFC3339)
}

func printObjects(screen render.Screen, result getResult, format Format, deleted bool) (err error) {
	switch {
	case format == JSON:
		return render.JSON(screen, result)
	case format == Text && len(result.Objects) > 0:
		return screen.Table(objectRows(result.Objects, deleted))
	}
	for _, o := range result.Objects {
		switch {
		case format == Name:
			err = screen.Lines("", render.Cells(strings.ToLower(manifest.Kind(o.Ref))+"/"+o.Ref.Name))
		case o.Body != nil && o.Cut != "":
			err = render.YAML(screen, o.Body, "kubewake: this object was cut ("+o.Cut+"). Do not apply it: that erases what is missing here.")
		case o.Body != nil:
			err = render.YAML(screen, o.Body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func objectRows(objects []*Object, deleted bool) [][]render.Cell {
	first, when := 1, "PUBLISHED"
	if slices.ContainsFunc(objects, func(o *Object) bool { return o.Ref.Namespace != "" }) {
		first = 0
	}
	if deleted {
		when = "DELETED"
	}
	rows := [][]render.Cell{render.Cells("NAMESPACE", "NAME", "RESOURCE VERSION", when)[first:]}
	for _, o := range objects {
		rows = append(rows, render.Cells(o.Ref.Namespace, o.Ref.Name, o.Ref.ResourceVersion, o.Time.Local().Format(time.DateTime))[first:])
	}
	return rows
}
