package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

const diffContext = 3

// DiffOptions say what diff compares.
type DiffOptions struct {
	Query
	Window
	// All hides nothing.
	All bool
}

// The values of a difference's action.
const (
	added   = "added"
	removed = "removed"
	changed = "changed"
)

// difference is one object that is not the same at both ends of a window.
type difference struct {
	// Cluster is set where a command reads several.
	Cluster string    `json:"cluster,omitempty"`
	Source  string    `json:"source"`
	Ref     event.Ref `json:"ref"`
	Action  string    `json:"action"`
	// Changes are set for "changed". They are empty if only something changed that is not published.
	Changes []event.Change `json:"changes,omitzero"`

	// before and after are the forms that were compared.
	before, after json.RawMessage
	managers      []string
	unpublished   bool
}

// diffResult is the output of diff -o json.
type diffResult struct {
	Differences []difference `json:"differences"`
	Incomplete  []string     `json:"incomplete,omitempty"`

	hidden hidden
}

// Diff prints the net difference over a window. It fails if there is one, or if the state at either end is not known.
func (s *Session) Diff(ctx context.Context, options DiffOptions) error {
	result, err := s.diff(ctx, options)
	if err != nil {
		return err
	}
	return s.concludeDiff(result, options.Window)
}

// Diff is [Session.Diff] for every cluster.
func (h *Hub) Diff(ctx context.Context, options DiffOptions) error {
	clusters, err := h.having(options.Source)
	if err != nil {
		return err
	}
	results := make([]diffResult, len(clusters))
	err = forEach(ctx, clusters, func(ctx context.Context, i int, s *Session) (err error) {
		results[i], err = s.diff(ctx, options)
		return err
	})
	if err != nil {
		return err
	}
	all := diffResult{Differences: []difference{}, hidden: hidden{}}
	for i, result := range results {
		all.Differences = append(all.Differences, result.Differences...)
		all.Incomplete = append(all.Incomplete, clusters[i].allAbout(result.Incomplete)...)
		all.hidden.add(result.hidden)
	}
	return h.Whole.concludeDiff(all, options.Window)
}

func (s *Session) diff(ctx context.Context, options DiffOptions) (diffResult, error) {
	sc, err := s.scope(options.Query)
	if err != nil {
		return diffResult{}, err
	}
	n := &netChanges{session: s, scope: sc, window: options.Window, all: options.All, objects: map[stream.Key]*ends{}, hidden: hidden{}}
	n.recall = stream.Recall{Reader: sc.reader, FromStart: options.Since.Before(s.First), Keep: func(e *stream.Event) bool {
		return n.wants(e.Ref, e.Object)
	}}
	result := diffResult{Differences: []difference{}, hidden: n.hidden}
	w := &walk{scope: sc, Window: options.Window, onEvent: n.event, onOutage: func(o stream.Outage) error {
		// An outage between the ends has been caught up with, and a feed that closes says so through its objects.
		if atAnEnd := o.From.Before(options.Since) || o.To.IsZero() || options.passed(o.To); atAnEnd && o.Cause != stream.FeedClosed {
			result.Incomplete = append(result.Incomplete, describe(o))
		}
		return nil
	}}
	if err := s.walk(ctx, w); err != nil {
		return result, err
	}
	result.Incomplete = slices.DeleteFunc(append(result.Incomplete, s.missingStart(options.Since), w.unfollowed()), func(text string) bool { return text == "" })
	err = n.sum(&result)
	return result, err
}

func (s *Session) concludeDiff(result diffResult, window Window) error {
	if err := s.printDiff(result, window); err != nil {
		return err
	}
	if len(result.Differences)+len(result.Incomplete) == 0 && s.Format == Text {
		s.Notice("no difference" + between(window))
	}
	result.hidden.tell(s.Console)
	switch {
	case len(result.Incomplete) > 0:
		return incomplete(result.Incomplete)
	case len(result.Differences) > 0:
		return ErrReported
	}
	return nil
}

// sum adds the objects that differ to a result, and says of which an end is not known.
func (n *netChanges) sum(result *diffResult) error {
	unknownStart, left := map[string]int{}, map[string]int{}
	for _, key := range slices.SortedFunc(maps.Keys(n.objects), stream.Key.Compare) {
		o := n.objects[key]
		if o.unknownStart {
			unknownStart[key.Source]++
		}
		if o.left {
			left[key.Source]++
		}
		d, err := o.difference(key.Source, n.all)
		d.Cluster = n.session.Cluster
		switch {
		case err != nil:
			return fmt.Errorf("%s %s: %w", key.Source, ObjectName(key.Namespace, key.Name), err)
		case d.Action != changed || len(d.Changes) > 0 || d.unpublished:
			result.Differences = append(result.Differences, d)
		case len(change.Between(o.before, o.after)) > 0:
			n.hidden[statusOnlyDiffs]++
		}
	}
	if len(unknownStart) > 0 {
		result.Incomplete = append(result.Incomplete, "the stream has no form from the start for some objects of "+few(unknownStart)+", so they are compared from their first one")
	}
	if len(left) > 0 {
		result.Incomplete = append(result.Incomplete, "a change of config took objects of "+few(left)+" out of the stream, so they are compared up to then")
	}
	return nil
}

func (o *ends) difference(source string, whole bool) (d difference, err error) {
	d = difference{Source: source, Ref: o.ref, Action: changed, unpublished: o.unpublished && o.exists}
	if o.before != nil {
		d.before, err = manifest.Comparable(o.before, whole, o.statusIsData)
	}
	if o.after != nil && err == nil {
		d.after, err = manifest.Comparable(o.after, whole, o.statusIsData)
	}
	switch {
	case !o.existed:
		d.Action, d.managers = added, o.creators
	case !o.exists:
		d.Action = removed
	default:
		d.Changes = change.Between(d.before, d.after)
		for i, c := range d.Changes {
			if c.To != nil {
				d.Changes[i].Manager = o.setters[c.Path]
			}
		}
		d.managers = change.Managers(d.Changes)
	}
	return d, err
}

func (s *Session) printDiff(result diffResult, window Window) error {
	if s.Format == JSON {
		return render.JSON(s.Out, result)
	}
	for _, d := range result.Differences {
		lines, err := d.lines(window.Since, cmp.Or(window.Until, s.Info.TimeStamp))
		if err == nil {
			err = s.Out.Lines("", lines)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d difference) lines(from, to time.Time) (_ []render.Cell, err error) {
	before, after := d.before, d.after
	if manifest.IsSecret(d.Ref) && before != nil {
		before, err = manifest.Masked(d.before, nil)
	}
	if manifest.IsSecret(d.Ref) && after != nil && err == nil {
		after, err = manifest.Masked(d.after, d.before)
	}
	old, errOld := render.DiffableYAML(before)
	current, errCurrent := render.DiffableYAML(after)
	name, action := strings.TrimSpace(d.Cluster+" "+d.Source+" "+ObjectName(d.Ref.Namespace, d.Ref.Name)), d.Action
	if len(d.managers) > 0 {
		action += " by " + strings.Join(d.managers, ", ")
	}
	lines := append(render.Cells("--- "+name+"  "+clock(from), "+++ "+name+"  "+clock(to)+"  "+action), render.Diff(old, current, diffContext)...)
	switch {
	case d.unpublished && manifest.IsSecret(d.Ref):
		lines = append(lines, render.Cell{Text: `\ It was written, but a Secret's values are not published`})
	case d.unpublished:
		lines = append(lines, render.Cell{Text: `\ It was written, but not all of its fields are published`})
	}
	return lines, cmp.Or(err, errOld, errCurrent)
}
