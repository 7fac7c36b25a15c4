package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

const diffContext = 3

// Diff prints the net difference over a window. It fails if there is one, or if the state at either end is not known. all hides nothing.
func (s *Session) Diff(ctx context.Context, query history.Query, window state.Window, all bool) error {
	scopes, err := s.scopes(query)
	if err != nil {
		return err
	}
	net, err := history.Diff(ctx, scopes, window, all)
	for i := 0; i < len(net.Differences) && err == nil; i++ {
		d := &net.Differences[i]
		if d.Cluster = s.label(d.Cluster); s.Format == Text {
			err = s.printDifference(*d, window.Since, cmp.Or(window.Until, s.Whole.Now))
		}
	}
	if err == nil && s.Format == JSON {
		err = render.JSON(s.Out, struct {
			Differences []history.Difference `json:"differences"`
			Incomplete  []string             `json:"incomplete,omitempty"`
		}{net.Differences, s.describe(net.Problems)})
	}
	if err != nil {
		return err
	}
	if len(net.Differences)+len(net.Problems) == 0 && s.Format == Text {
		s.Notice("no difference" + between(window))
	}
	s.noticeHidden(net.Hidden)
	switch {
	case len(net.Problems) > 0:
		return incomplete(s.describe(net.Problems))
	case len(net.Differences) > 0:
		return ErrReported
	}
	return nil
}

func (s *Session) printDifference(d history.Difference, from, to time.Time) error {
	before, after, err := d.Forms()
	old, errOld := render.DiffableYAML(before)
	current, errCurrent := render.DiffableYAML(after)
	if err := cmp.Or(err, errOld, errCurrent); err != nil {
		return err
	}
	name, action := strings.TrimSpace(d.Cluster+" "+d.Source+" "+words.ObjectName(d.Ref.Namespace, d.Ref.Name)), d.Action
	action += words.By(strings.Join(d.Users, ", "), d.Managers)
	lines := append(render.Cells("--- "+name+"  "+words.Clock(from), "+++ "+name+"  "+words.Clock(to)+"  "+action), render.Diff(old, current, diffContext)...)
	switch {
	case d.Unpublished && manifest.IsSecret(d.Ref):
		lines = append(lines, render.Cell{Text: `\ It was written, but a Secret's values are not published`})
	case d.Unpublished:
		lines = append(lines, render.Cell{Text: `\ It was written, but not all of its fields are published`})
	}
	return s.Out.Lines("", lines)
}
