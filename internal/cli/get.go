package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// shelfBudget bounds the compressed objects that get holds. It may share a container's memory with the bridge.
const shelfBudget = 32 << 20

// listed is what get holds of each object until it is printed.
type listed struct {
	namespace, name string
	// cut says why the object is not all that the cluster had. described is false if that is not known.
	cut       string
	described bool
	// By the format, one of these is set.
	kind string
	row  *tableRow
	doc  state.Shelved
}

// listing is one cluster's objects, sorted.
type listing struct {
	// cluster is set where a command reads several.
	cluster string
	objects []*listed
	shelf   *state.Shelf
}

// getResult is the output of get -o json, but for the objects.
type getResult struct {
	Source string    `json:"source"`
	At     time.Time `json:"at,omitzero"`
	// AsOf is set if the stream's knowledge was older than At.
	AsOf       time.Time `json:"asOf,omitzero"`
	Complete   bool      `json:"complete"`
	Incomplete []string  `json:"incomplete,omitempty"`

	listings []listing
}

// objects yields each object with its cluster.
func (r getResult) objects(yield func(string, *listed) bool) {
	for _, l := range r.listings {
		for _, o := range l.objects {
			if !yield(l.cluster, o) {
				return
			}
		}
	}
}

// Get prints objects as the stream has them. If the answer is incomplete, it prints what there is and fails.
func (s *Session) Get(ctx context.Context, options GetOptions) error {
	scopes, err := s.scopes(options.Query)
	if err != nil {
		return err
	}
	listings, problems := make([]listing, len(scopes)), make([][]state.Problem, len(scopes))
	err = state.ForEach(ctx, scopes, func(ctx context.Context, i int, scope history.Scope) error {
		read := state.Read[*listed]
		if options.Deleted {
			read = state.ReadDeleted[*listed]
		}
		shelf := &state.Shelf{Reader: scope.View.Reader, Encode: s.encoder(scope.View), Budget: shelfBudget / len(scopes)}
		found, err := read(ctx, scope.View, options.At, s.keeper(scope, options.At, shelf))
		// A cluster that joined later must not keep the others from being shown.
		if errors.Is(err, state.ErrTooEarly) && s.allClusters() {
			found.Problems, err = []state.Problem{{Cause: state.BeforeStart, Feed: wire.Key{Cluster: scope.View.Cluster}, Detail: err.Error()}}, nil
		}
		selected := slices.DeleteFunc(found.Objects, func(o *listed) bool { return o == nil })
		listings[i], problems[i] = listing{cluster: s.label(scope.View.Cluster), objects: selected, shelf: shelf}, found.Problems
		return err
	})
	if err != nil {
		return err
	}
	result := getResult{Source: scopes[0].Source, At: options.At, listings: listings}
	for i, problems := range problems {
		if v := scopes[i].View; options.Deleted && v.Dropped {
			s.Notice(s.about(v.Cluster, v.StartProblem(time.Time{}).Error()+", with the objects that were deleted by then"))
		}
		result.Incomplete = append(result.Incomplete, s.judge(problems, options.At)...)
		for _, p := range problems {
			if !p.From.IsZero() && (result.AsOf.IsZero() || p.From.Before(result.AsOf)) {
				result.AsOf = p.From
			}
		}
	}
	return s.concludeGet(ctx, result, options)
}

// keeper returns what makes the part of an object that the format needs, or nil for one that is not selected.
func (s *Session) keeper(scope history.Scope, at time.Time, shelf *state.Shelf) func(*wire.Event) *listed {
	table := tabulator{view: scope.View, at: at, wide: s.Format == Wide}
	return func(e *wire.Event) *listed {
		// One whose content is lost may have any labels.
		if e.Object != nil && !scope.Selects(e) {
			return nil
		}
		object := &listed{namespace: e.Key.Namespace, name: e.Key.Name}
		object.cut, object.described = manifest.CutOf(scope.View.Descriptions, e)
		switch {
		case s.Format == Name:
			object.kind = strings.ToLower(manifest.Kind(e.Ref))
		case s.Format.isTable():
			object.row = table.row(e)
		default:
			object.doc = shelf.Put(e)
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

func (s *Session) concludeGet(ctx context.Context, result getResult, options GetOptions) error {
	result.Complete = len(result.Incomplete) == 0
	if err := s.printObjects(ctx, result, options.Deleted); err != nil {
		return err
	}
	s.warnOfCuts(result)
	noun, feed := "object", wire.Key{Source: result.Source, Namespace: options.Namespace}.FeedName()
	if options.Deleted {
		noun = "deleted object"
	}
	switch none := !slices.ContainsFunc(result.listings, func(l listing) bool { return len(l.objects) > 0 }); {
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
	for _, o := range result.objects {
		// Redaction leaves a Secret all that its columns read.
		if o.cut != "" && (o.row == nil || !o.row.bare && o.cut != "by redaction") {
			cut[words.ObjectName(o.namespace, o.name)], why = true, o.cut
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
