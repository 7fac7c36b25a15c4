package cli

import (
	"context"
	"encoding/json"
	"errors"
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
	// At is a past time, as [stream.Event.At] tells it. Zero is now.
	At time.Time
	// Deleted asks for the objects that are gone, in place of those that are there.
	Deleted bool
}

// Object is an object as it was last published.
type Object struct {
	// Cluster is set where a command reads several.
	Cluster string    `json:"cluster,omitempty"`
	Ref     event.Ref `json:"ref"`
	// Time and Sequence are those of its last event.
	Time     time.Time      `json:"time"`
	Sequence event.Sequence `json:"sequence"`
	// Cut says why Body is not all that the cluster had. It is empty if Body is whole, as far as can be known.
	Cut string `json:"cut,omitempty"`
	// Body is guarded against being applied unless it is known to be whole. It is empty if the object came in parts, and the stream has dropped one.
	Body json.RawMessage `json:"object,omitempty"`

	// described is false if only the object's looks could tell whether it is cut.
	described bool
	// row is nil unless the format is a table.
	row *tableRow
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
	result, err := s.gather(ctx, options)
	if err != nil {
		return err
	}
	return s.concludeGet(result, options)
}

// Get is [Session.Get] for every cluster.
func (h *Hub) Get(ctx context.Context, options GetOptions) error {
	clusters, err := h.having(options.Source)
	if err != nil {
		return err
	}
	results := make([]getResult, len(clusters))
	err = forEach(ctx, clusters, func(ctx context.Context, i int, s *Session) (err error) {
		results[i], err = s.gather(ctx, options)
		// A cluster that joined later must not keep the others from being shown.
		if errors.Is(err, stream.ErrTooEarly) {
			results[i].Incomplete, err = []string{err.Error()}, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	all := getResult{Source: results[0].Source, At: options.At, Objects: []*Object{}}
	for i, result := range results {
		all.Objects = append(all.Objects, result.Objects...)
		all.Incomplete = append(all.Incomplete, clusters[i].allAbout(result.Incomplete)...)
		if all.AsOf.IsZero() || !result.AsOf.IsZero() && result.AsOf.Before(all.AsOf) {
			all.AsOf = result.AsOf
		}
	}
	return h.Whole.concludeGet(all, options)
}

// gather reads one cluster's objects. With an error, the result still has its Source.
func (s *Session) gather(ctx context.Context, options GetOptions) (getResult, error) {
	sc, err := s.scope(options.Query)
	result := getResult{Source: sc.Source, At: options.At}
	if err != nil {
		return result, err
	}
	table := tabulator{session: s, at: options.At}
	keep := func(e *stream.Event) *Object {
		// One whose content is lost may have any labels.
		if e.Object != nil && !sc.selects(e) {
			return nil
		}
		object := &Object{Cluster: s.Cluster, Ref: e.Ref, Time: e.Time, Sequence: e.Sequence}
		if s.Format == JSON || s.Format == YAML {
			object.Body = manifest.Guarded(s.Descriptions, e)
			object.Cut, object.described = s.cutOf(e)
		} else if s.Format.isTable() {
			object.row = table.row(e)
		}
		return object
	}
	var state stream.State[*Object]
	if options.Deleted {
		state, err = s.deleted(ctx, sc, options.At, keep)
	} else {
		state, err = stream.Read(ctx, sc.reader, options.At, keep)
	}
	if err != nil {
		return result, err
	}
	asOf, stale, err := s.lag(ctx, sc, options.At, state.Feeds)
	result.AsOf, result.Incomplete = asOf, slices.Concat(stale, state.Doubts)
	result.Objects = slices.DeleteFunc(state.Objects, func(o *Object) bool { return o == nil })
	return result, err
}

func (s *Session) concludeGet(result getResult, options GetOptions) error {
	result.Complete = len(result.Incomplete) == 0
	if err := printObjects(s.Out, result, s.Format, options.Deleted); err != nil {
		return err
	}
	s.warnOfCuts(result)
	s.warnOfCutRows(result.Objects)
	noun, feed := "object", stream.Key{Source: result.Source, Namespace: options.Namespace}.FeedName()
	if options.Deleted {
		noun = "deleted object"
	}
	switch none := len(result.Objects) == 0; {
	case !result.Complete:
		return incomplete(result.Incomplete)
	case none && options.Name != "":
		return fmt.Errorf("%s has no %s %q%s", result.Source, noun, ObjectName(options.Namespace, options.Name), atTime(options.At))
	case none && s.Format.isTable() && options.Labels != nil:
		s.Notice(fmt.Sprintf("%s has no %ss with %s%s", feed, noun, options.Labels, atTime(options.At)))
	case none && s.Format.isTable():
		s.Notice(fmt.Sprintf("%s has no %ss%s", feed, noun, atTime(options.At)))
	}
	return nil
}

func incomplete(reasons []string) error {
	return errors.New("the answer is incomplete: " + firstFew(reasons))
}

// firstFew joins the first few reasons, since a thousand feeds can fail at once.
func firstFew(reasons []string) string {
	const most = 8
	if len(reasons) > most {
		reasons = append(reasons[:most:most], fmt.Sprintf("and %d more", len(reasons)-most))
	}
	return strings.Join(reasons, "; ")
}

// deleted returns the objects whose last event, now or at a time, was their deletion.
func (s *Session) deleted(ctx context.Context, sc scope, at time.Time, keep func(*stream.Event) *Object) (stream.State[*Object], error) {
	gone, window := map[stream.Key]*Object{}, Window{Until: at}
	err := sc.reader.Subscribe(ctx, stream.Subscription{State: at.IsZero(), Finite: true}, func(_ context.Context, e *stream.Event) error {
		switch {
		case s.beyond(window, e.At()):
			return stream.ErrEnough
		case window.passed(e.At()):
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
	if s.Dropped {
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
		last, err := s.last(ctx)
		if err == nil {
			s.Notice(lead + "the bridge is " + string(writer.State) + ", and last wrote " + ago(s.Info.TimeStamp, last))
		}
		return asOf, nil, err
	}
	if writer.Error != "" {
		s.Notice(lead + writer.Error)
	}
	for _, feed := range feeds {
		if feed.State == event.StateFailing && s.concerns(sc, feed.Key) {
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
		s.Notice(fmt.Sprintf("cut (%s): %s. Do not apply such an object: the API server refuses it, but --force deletes the live one first", why, few(cut)))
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
	case format.isTable() && len(result.Objects) > 0:
		return printTable(screen, result.Objects, deleted)
	}
	for _, o := range result.Objects {
		var comments []string
		if o.Cluster != "" {
			comments = append(comments, "cluster: "+o.Cluster)
		}
		if o.Cut != "" {
			comments = append(comments, "kubewake: this object was cut ("+o.Cut+"). Do not apply it: the API server refuses it, but --force deletes the live one first.")
		}
		switch {
		case format == Name:
			err = screen.Lines("", render.Cells(strings.TrimSpace(o.Cluster+" "+strings.ToLower(manifest.Kind(o.Ref))+"/"+o.Ref.Name)))
		case o.Body != nil:
			err = render.YAML(screen, o.Body, comments...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
