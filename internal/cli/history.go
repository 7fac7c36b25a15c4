package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

// History prints the changes in a window, and where the stream has a hole in it.
// A window with no start has all of a named object's life, and else the hour before its end.
func (s *Session) History(ctx context.Context, query history.Query, options history.Options) error {
	scopes, err := s.scopes(query)
	if err != nil {
		return err
	}
	if options.Since.IsZero() && query.Name == "" {
		options.Since = cmp.Or(options.Until, s.Whole.Now).Add(-time.Hour)
	}
	s.noticeLateStarts(scopes, options.Since)
	out, folder := s.lines(scopes, options.Since), new(line.Folder)
	out.whole, out.folds = options.All, s.Format == Text && !options.All
	emit := out.print
	if out.folds {
		emit = func(entry history.Entry) error { return folder.Add(out.format(entry), out.write) }
	}
	summary, err := history.Read(ctx, scopes, options, emit)
	switch err := cmp.Or(err, folder.Close()); {
	case err != nil:
		return err
	case summary.Shown == 0 && len(summary.Hidden) == 0 && options.Window == state.Window{} && query.Labels == nil && query.User == "":
		return scopes[0].NeverHad()
	case len(summary.Problems) > 0:
		s.Notice(firstFew(s.describe(summary.Problems)))
	case summary.Shown == 0:
		s.Notice("the stream has no changes to show" + between(options.Window))
	}
	if summary.Unknown > 0 && s.Format == JSON {
		s.Notice(words.Counted(summary.Unknown, "modification") + " with no changes: the earlier form has left the stream")
	}
	s.noticeHidden(summary.Hidden)
	return nil
}

// Tail prints events until ctx or the window ends.
func (s *Session) Tail(ctx context.Context, query history.Query, options history.TailOptions) error {
	scopes, err := s.scopes(query)
	if err != nil {
		return err
	}
	if !options.Since.IsZero() {
		s.noticeLateStarts(scopes, options.Since)
	}
	for i := 0; i < len(scopes) && options.Follows(); i++ {
		if v := scopes[i].View; v.Writer(ctx).State != state.WriterRunning {
			s.Notice(s.about(v.Cluster, fmt.Sprintf("the bridge is %s; waiting for it", v.Writer(ctx).State)))
		}
	}
	options.Raw = s.Format == JSON
	return history.Tail(ctx, s.Whole, scopes, options, s.lines(scopes, cmp.Or(options.Since, time.Now())).print)
}

// noticeLateStarts says of which clusters the stream lacks the start of a window.
func (s *Session) noticeLateStarts(scopes []history.Scope, since time.Time) {
	var late []state.Problem
	for _, scope := range scopes {
		if p := scope.View.StartProblem(since); p != nil && (!since.IsZero() || scope.View.Dropped) {
			late = append(late, *p)
		}
	}
	if len(late) > 0 {
		s.Notice(firstFew(s.describe(late)))
	}
}

func (s *Session) noticeHidden(hidden history.Hidden) {
	if len(hidden) > 0 {
		s.Notice("hidden: " + hidden.String() + "; --all shows them")
	}
}

func between(w state.Window) (text string) {
	if !w.Since.IsZero() {
		text = " from " + words.Clock(w.Since)
	}
	if w.Until.IsZero() {
		return text + " to now"
	}
	return text + " to " + words.Clock(w.Until)
}
