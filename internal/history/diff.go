package history

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// The values of a difference's Action.
const (
	Added   = "added"
	Removed = "removed"
	Changed = "changed"
)

// Difference is one object that is not the same at both ends of a window.
type Difference struct {
	Cluster string    `json:"cluster,omitempty"`
	Source  string    `json:"source"`
	Ref     event.Ref `json:"ref"`
	Action  string    `json:"action"`
	// Changes are set for Changed. They are empty if only something changed that is not published.
	Changes  []event.Change `json:"changes,omitzero"`
	Managers []string       `json:"-"`
	// Users are those who are known to have changed it.
	Users []string `json:"users,omitempty"`
	// Unpublished is set if it was written in a way that neither form shows.
	Unpublished bool `json:"-"`
	// before and after are the forms that were compared.
	before, after json.RawMessage
}

// Net is the net effect of a window.
type Net struct {
	Differences []Difference
	// Problems says why the state at either end is not known.
	Problems []state.Problem
	Hidden   Hidden
}

// Diff returns the net effect of a window in each cluster's scope. all hides nothing.
func Diff(ctx context.Context, scopes []Scope, window state.Window, all bool) (Net, error) {
	nets := make([]Net, len(scopes))
	err := state.ForEach(ctx, scopes, func(ctx context.Context, i int, scope Scope) error {
		d := &differ{Net: &nets[i], scope: scope, window: window, all: all, objects: map[wire.Key]*ends{}}
		return d.run(ctx)
	})
	sum := Net{Differences: []Difference{}, Hidden: Hidden{}}
	for _, net := range nets {
		sum.Differences, sum.Problems = append(sum.Differences, net.Differences...), append(sum.Problems, net.Problems...)
		sum.Hidden.add(net.Hidden)
	}
	return sum, err
}

func (d *differ) run(ctx context.Context) error {
	v := d.scope.View
	d.Hidden = Hidden{}
	d.forms = Forms{Reader: v.Reader, FromStart: d.window.Since.Before(v.First), Keep: func(e *wire.Event) json.RawMessage {
		if !d.wants(e.Ref, e.Object) {
			return nil
		}
		return e.Object
	}}
	timeline := &state.Timeline{View: v, Window: d.window, OnEvent: d.event, OnOutage: func(p state.Problem) error {
		// An outage between the ends has been caught up with, and a feed that closes says so through its objects.
		if atAnEnd := p.From.Before(d.window.Since) || p.To.IsZero() || d.window.Passed(p.To); atAnEnd && p.Cause != state.FeedClosed {
			d.Problems = append(d.Problems, p)
		}
		return nil
	}}
	if _, err := timeline.Read(ctx, nil); err != nil {
		return err
	}
	for _, p := range []*state.Problem{v.StartProblem(d.window.Since), timeline.Unfollowed()} {
		if p != nil {
			d.Problems = append(d.Problems, *p)
		}
	}
	return d.sum()
}

// sum adds the objects that differ, and says of which an end is not known.
func (d *differ) sum() error {
	unknownStart, left := map[string]bool{}, map[string]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(d.objects), wire.Key.Compare) {
		o := d.objects[key]
		if !o.made {
			continue
		}
		if o.unknownStart {
			unknownStart[key.Source] = true
		}
		if o.left {
			left[key.Source] = true
		}
		switch difference, err := o.difference(key, d.all); {
		case err != nil:
			return fmt.Errorf("%s %s: %w", key.Source, words.ObjectName(key.Namespace, key.Name), err)
		case o.holdsStatus && difference.Action == Changed:
			d.Hidden[statusOnlyDiffs]++
		case o.controlled && !o.byPerson && (difference.Action != Changed || !difference.Unpublished && (len(difference.Changes) == 0 || !changesContent(difference.Changes))):
			d.Hidden[controlled]++
		case difference.Action != Changed || len(difference.Changes) > 0 || difference.Unpublished:
			d.Differences = append(d.Differences, difference)
		case len(change.Between(o.before, o.after)) > 0:
			d.Hidden[statusOnlyDiffs]++
		}
	}
	note := func(sources map[string]bool, format string) {
		if len(sources) > 0 {
			d.Problems = append(d.Problems, state.Problem{Cause: state.Unknown, Feed: wire.Key{Cluster: d.scope.View.Cluster}, Detail: fmt.Sprintf(format, words.Few(sources))})
		}
	}
	note(unknownStart, "the stream has no form from the start for some objects of %s, so they are compared from their first one")
	note(left, "a change of config took objects of %s out of the stream, so they are compared up to then")
	return nil
}

func (o *ends) difference(key wire.Key, whole bool) (d Difference, err error) {
	d = Difference{Cluster: key.Cluster, Source: key.Source, Ref: o.ref, Action: Changed, Users: o.users, Unpublished: o.unpublished && o.exists}
	if o.before != nil {
		d.before, err = manifest.Comparable(o.before, whole, o.statusIsData)
	}
	if o.after != nil && err == nil {
		d.after, err = manifest.Comparable(o.after, whole, o.statusIsData)
	}
	switch {
	case !o.existed:
		d.Action, d.Managers = Added, o.creators
	case !o.exists:
		d.Action = Removed
	default:
		d.Changes = change.Between(d.before, d.after)
		for i, c := range d.Changes {
			if c.To != nil {
				d.Changes[i].Manager = o.setters[c.Path]
			}
		}
		d.Managers = change.Managers(d.Changes)
	}
	return d, err
}
