package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	// blameReach is how far before a change the archive is read for its blame.
	blameReach = 7 * 24 * time.Hour
	// storeDelay is how much later than a link's time the log may have stored its change.
	storeDelay  = 24 * time.Hour
	diffContext = 3
)

// change is one entry in full.
type change struct {
	line.Line
	Clock, User, Tools string
	Diff               []diffLine
	// Before and After are YAML. Deleted means that Before is the last form.
	Before, After []string
	Deleted       bool
	Blame         []blameLine
	Restore       string
}

type diffLine struct{ Class, Text string }

type blameLine struct{ Clock, By, Text string }

var diffClasses = map[byte]string{'+': "added", '-': "removed", '@': "dim"}

// findChange gives the page the change that its address names, if any.
func (v *visit) findChange(ctx context.Context) error {
	id, of := v.Params.Get("change"), strings.SplitN(v.Params.Get("of"), "/", 3)
	at, err := v.ParseTime(v.Params.Get("at"))
	switch {
	case id == "":
		return nil
	case err != nil || len(of) < 3 || of[0] == "" || of[2] == "":
		return refusal(http.StatusBadRequest, "the link to that change is not whole")
	}
	key := wire.Key{Source: of[0], Namespace: of[1], Name: of[2]}
	if allowed, err := v.mayRead(ctx, key); !allowed {
		return cmp.Or(err, v.forbidden(key.Source+" "+key.Name, key.Namespace))
	}
	if err := v.reads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer v.reads.Release(1)
	reader, err := v.Open(ctx, v.cluster, state.Window{Since: at.Add(-blameReach), Until: at.Add(storeDelay)})
	if err != nil {
		return err
	}
	view, err := state.Open(ctx, reader)
	if err != nil {
		return err
	}
	found, err := history.ChangeOf(ctx, history.Query{Source: key.Source, Namespace: key.Namespace, Name: key.Name}.In(view), id)
	if errors.Is(err, history.ErrNoChange) {
		return refusal(http.StatusNotFound, err.Error())
	} else if err != nil {
		return err
	}
	// The address is not trusted to have selected only what it seemed to.
	if e := found.Event; e.Key.Source != key.Source || e.Key.Name != key.Name || !v.describes(e.Key.Source, e.Ref) {
		return v.forbidden(key.Source+" "+key.Name, key.Namespace)
	}
	v.Change, err = changeOf(found, view)
	return err
}

func changeOf(found history.Change, view *state.View) (*change, error) {
	e := found.Event
	c := &change{
		Line: line.Of(found.Entry, false, func(line.Line) int { return detailWidth }), Clock: words.Clock(e.Time), User: history.UserOf(e.ObjectData),
		Tools: strings.Join(found.Tools(), ", "), Deleted: e.Type == event.TypeDeleted, Restore: restoreCommand(found, view),
	}
	before, errBefore := render.DiffableYAML(found.Old)
	after, errAfter := render.DiffableYAML(found.New)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return nil, err
	}
	c.Before, c.After = linesOf(before), linesOf(after)
	if before != "" && after != "" {
		for _, l := range render.Diff(before, after, diffContext) {
			c.Diff = append(c.Diff, diffLine{diffClasses[l.Text[0]], l.Text})
		}
	}
	if found.Blamed.Object == nil {
		return c, nil
	}
	lines, shows, err := render.YAMLLines(found.Blamed.Object)
	for i, text := range lines {
		l := blameLine{Text: text}
		if shows[i] >= 0 {
			field := found.Blamed.Fields[shows[i]]
			if l.Clock, l.By = words.Clock(field.Time), field.By(); field.Older {
				l.Clock = "by " + l.Clock
			}
		}
		c.Blame = append(c.Blame, l)
	}
	return c, err
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// restoreCommand returns the one that undoes a change, or "". A Namespace comes back with all that was in it.
func restoreCommand(found history.Change, view *state.View) string {
	if found.Undo.IsZero() {
		return ""
	}
	e := found.Event
	args := []string{"kubewake", "restore", "--cluster", view.Cluster, "--at", stamp(found.Undo)}
	if view.Disorder > 0 {
		args = append(args, "--hub", view.Log.Name())
	}
	switch {
	case manifest.Kind(e.Ref) == "Namespace" && e.Type == event.TypeDeleted:
		args = append(args, "-n", e.Ref.Name)
	case strings.HasPrefix(e.Ref.Name, "-"):
		args = append(args, "--")
		fallthrough
	default:
		args = append(args, e.Key.Source, words.ObjectName(e.Ref.Namespace, e.Ref.Name))
	}
	for i, arg := range args {
		args[i] = render.ShellWord(arg)
	}
	return strings.Join(args, " ")
}
