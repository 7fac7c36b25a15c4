package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// GetOptions say what get shows. All but Source is optional.
type GetOptions struct {
	history.Query
	// At is a past time. Zero is now.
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

	// described is false if it is not known whether the object is cut.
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
	scopes, err := s.scopes(options.Query)
	if err != nil {
		return err
	}
	states := make([]state.State[*Object], len(scopes))
	err = state.ForEach(ctx, scopes, func(ctx context.Context, i int, scope history.Scope) (err error) {
		read := state.Read[*Object]
		if options.Deleted {
			read = state.ReadDeleted[*Object]
		}
		states[i], err = read(ctx, scope.View, options.At, s.keeper(scope, options.At))
		// A cluster that joined later must not keep the others from being shown.
		if errors.Is(err, state.ErrTooEarly) && s.allClusters() {
			states[i].Problems, err = []state.Problem{{Cause: state.BeforeStart, Feed: wire.Key{Cluster: scope.View.Cluster}, Detail: err.Error()}}, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	result := getResult{Source: scopes[0].Source, At: options.At, Objects: []*Object{}}
	for i, read := range states {
		if v := scopes[i].View; options.Deleted && v.Dropped {
			s.Notice(s.about(v.Cluster, v.StartProblem(time.Time{}).Error()+", with the objects that were deleted by then"))
		}
		result.Objects = append(result.Objects, slices.DeleteFunc(read.Objects, func(o *Object) bool { return o == nil })...)
		result.Incomplete = append(result.Incomplete, s.judge(read.Problems, options.At)...)
		for _, p := range read.Problems {
			if !p.From.IsZero() && (result.AsOf.IsZero() || p.From.Before(result.AsOf)) {
				result.AsOf = p.From
			}
		}
	}
	return s.concludeGet(result, options)
}

// keeper returns what makes the part of an object that the format needs, or nil for one that is not selected.
func (s *Session) keeper(scope history.Scope, at time.Time) func(*wire.Event) *Object {
	table := tabulator{view: scope.View, at: at, wide: s.Format == Wide}
	return func(e *wire.Event) *Object {
		// One whose content is lost may have any labels.
		if e.Object != nil && !scope.Selects(e) {
			return nil
		}
		object := &Object{Cluster: s.label(e.Key.Cluster), Ref: e.Ref, Time: e.Time, Sequence: e.Sequence}
		object.Cut, object.described = manifest.CutOf(scope.View.Descriptions, e)
		if s.Format == JSON || s.Format == YAML {
			object.Body = manifest.Guarded(scope.View.Descriptions, e)
		} else if s.Format.isTable() {
			object.row = table.row(e)
		}
		return object
	}
}

// judge returns why a state at a time is incomplete. What only makes it out of date is a remark, since the newest was asked for.
func (s *Session) judge(problems []state.Problem, at time.Time) (reasons []string) {
	for _, p := range problems {
		switch {
		case p.Severity() == state.Stale:
			s.Notice(s.about(p.Feed.Cluster, "this may be out of date: "+p.Error()))
		case !p.From.IsZero() && p.Cause != state.FeedGap:
			reasons = append(reasons, s.about(p.Feed.Cluster, p.Error()+", so what the stream knew was "+words.Lasting(at.Sub(p.From))+" old"))
		case p.Severity() == state.Incomplete:
			reasons = append(reasons, s.about(p.Feed.Cluster, p.Error()))
		}
	}
	return reasons
}

func (s *Session) concludeGet(result getResult, options GetOptions) error {
	result.Complete = len(result.Incomplete) == 0
	if err := printObjects(s.Out, result, s.Format, options.Deleted); err != nil {
		return err
	}
	s.warnOfCuts(result)
	noun, feed := "object", wire.Key{Source: result.Source, Namespace: options.Namespace}.FeedName()
	if options.Deleted {
		noun = "deleted object"
	}
	switch none := len(result.Objects) == 0; {
	case !result.Complete:
		return incomplete(result.Incomplete)
	case none && options.Name != "":
		return fmt.Errorf("%s has no %s %q%s", result.Source, noun, words.ObjectName(options.Namespace, options.Name), atTime(options.At))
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

// warnOfCuts is there because a cut object is often still a valid one, and a cell cannot tell a field that was cut from one that was never set.
func (s *Session) warnOfCuts(result getResult) {
	cut, why, described := map[string]bool{}, "", true
	for _, o := range result.Objects {
		// Redaction leaves a Secret all that its columns read.
		if o.Cut != "" && (o.row == nil || !o.row.bare && o.Cut != "by redaction") {
			cut[words.ObjectName(o.Ref.Namespace, o.Ref.Name)], why = true, o.Cut
		}
		described = described && o.described
	}
	switch {
	case s.Format == Name:
	case !described:
		s.Notice(undescribed(result.Source))
	case len(cut) > 0 && s.Format.isTable():
		s.Notice("objects are cut (" + why + "), so a column may show as empty or 0 what the cluster has set")
	case len(cut) > 0:
		s.Notice(fmt.Sprintf("cut (%s): %s. Do not apply such an object: the API server refuses it, but --force deletes the live one first", why, words.Few(cut)))
	}
}

func undescribed(sources string) string {
	return "the stream does not describe " + sources + ", so it is not known whether fields were taken out"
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
