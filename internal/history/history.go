package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Options say what a history has.
type Options struct {
	state.Window
	// All hides nothing. Related adds what the named object owns, and the Events about those.
	All, Related bool
	// EachFeed gives every feed's hole an entry, for a caller that shows only some feeds.
	EachFeed bool
}

// Summary is what a history's entries do not show.
type Summary struct {
	// Shown counts the events, and Unknown those of them whose changes could not be found.
	Shown, Unknown int
	Hidden         Hidden
	// Problems names the sources that were not followed, and the owners that the log lacks.
	Problems []state.Problem
}

// Read passes on the changes and holes of each cluster's scope, in the order of time.
func Read(ctx context.Context, scopes []Scope, options Options, emit func(Entry) error) (Summary, error) {
	readers := make([]*reader, len(scopes))
	err := state.ForEach(ctx, scopes, func(ctx context.Context, i int, scope Scope) (err error) {
		// An object need not be in every cluster.
		if readers[i], err = newReader(ctx, scope, options); errors.Is(err, ErrNoObject) {
			return nil
		}
		return err
	})
	readers = slices.DeleteFunc(readers, func(r *reader) bool { return r == nil })
	if err != nil || len(readers) == 0 {
		return Summary{}, cmp.Or(err, scopes[0].NeverHad())
	}
	var runs []*run
	for _, r := range readers {
		runs = append(runs, &r.run)
	}
	err = merge(ctx, runs, emit)
	all := Summary{Hidden: Hidden{}}
	for _, r := range readers {
		all.Shown, all.Unknown, all.Problems = all.Shown+r.Shown, all.Unknown+r.Unknown, append(all.Problems, r.Problems...)
		all.Hidden.add(r.Hidden)
		if p := r.timeline.Unfollowed(); p != nil {
			all.Problems = append(all.Problems, *p)
		}
	}
	return all, err
}

// reader makes the history of one cluster.
type reader struct {
	run
	Summary
	scope   Scope
	options Options
	// family, if it is set, narrows the scope.
	family   *family
	narrator *Narrator
	// pods has the brief forms of pods, whose whole ones are seldom needed.
	pods      Forms
	deletions deletions
}

func newReader(ctx context.Context, scope Scope, options Options) (_ *reader, err error) {
	r := &reader{scope: scope, options: options, deletions: deletions{}, Summary: Summary{Hidden: Hidden{}}}
	if options.Related {
		if r.family, err = familyOf(ctx, scope); err != nil {
			return nil, err
		}
		r.scope, r.Problems = r.family.scope, r.family.problems
	}
	r.start(r.scope.View, options.Window, r.event)
	r.holes.eachFeed = options.EachFeed
	r.narrator = NewNarrator(scope.View.Reader, func(context.Context, *wire.Event) (wire.Descriptions, error) { return scope.View.Descriptions, nil })
	r.forms.FromStart, r.forms.Keep = options.Since.Before(scope.View.First), func(e *wire.Event) json.RawMessage {
		// What is hidden whatever its changes needs no earlier form.
		if noise := objectNoise(e.Ref, e.Object); !r.selects(e) || !r.asked() && (noise == normalEvents || noise == controlled && isDerived(e.Ref)) {
			return nil
		}
		return e.Object
	}
	r.pods = Forms{Reader: r.forms.Reader, FromStart: r.forms.FromStart, Keep: func(e *wire.Event) json.RawMessage {
		if options.All || manifest.Kind(e.Ref) != "Pod" || !r.selects(e) {
			return nil
		}
		return briefPod(e.Object)
	}}
	return r, nil
}

func (r *reader) selects(e *wire.Event) bool {
	if r.family != nil {
		return r.family.has(e)
	}
	return r.scope.Selects(e)
}

// asked reports whether the objects were asked for: all, by name, by user, or as relatives.
func (r *reader) asked() bool {
	return r.options.All || r.family != nil || r.scope.Name != "" || r.scope.User != ""
}

func (r *reader) event(ctx context.Context, e *wire.Event, lateSince time.Time) (err error) {
	if !e.IsObject() {
		if r.options.Passed(e.At) || !r.scope.View.Concerns(e.Feed) {
			return nil
		}
		return r.holes.marker(e)
	}
	defer r.forms.See(e)
	defer r.pods.See(e)
	defer r.narrator.See(e)
	selected := r.selects(e)
	if !selected && r.family == nil {
		selected, err = r.scope.selectsEither(ctx, e, r.forms.kept)
	}
	if err != nil || !selected || !r.scope.made(e) || !r.options.Holds(e, lateSince) {
		return err
	}
	entry, noise := entryOf(e, lateSince), Noise(0)
	if r.options.All {
		err = entry.findChanges(ctx, r.forms.Before)
	} else {
		noise, err = r.narrator.Judge(ctx, &entry, Lookups{r.forms.Before, r.pods.Before}, r.asked())
	}
	if err != nil {
		return err
	}
	if noise != 0 {
		r.Hidden[noise]++
		return nil
	}
	if r.Shown++; e.Type == event.TypeModified && entry.Changes == nil {
		r.Unknown++
	}
	if !r.options.All {
		r.deletions.once(&entry)
	}
	return r.add(entry)
}
