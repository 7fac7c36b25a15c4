package cli

import (
	"context"
	"time"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/words"
)

// Blame prints an object with who last set each field, and when. If the state at that time is not known, it says why and fails.
func (s *Session) Blame(ctx context.Context, query history.Query, at time.Time) error {
	scopes, err := s.scopes(query)
	if err != nil {
		return err
	}
	blamed, err := history.Blame(ctx, scopes[0], at)
	if err != nil {
		return err
	}
	lag, err := scopes[0].View.Lag(ctx, at)
	if err != nil {
		return err
	}
	reasons := s.judge(lag, at)
	if s.Format == JSON {
		err = render.JSON(s.Out, struct {
			history.Blamed
			Incomplete []string `json:"incomplete,omitempty"`
		}{blamed, reasons})
	} else {
		err = s.printBlame(blamed)
	}
	if err == nil && len(reasons) > 0 {
		return incomplete(reasons)
	}
	return err
}

func (s *Session) printBlame(blamed history.Blamed) error {
	lines, shows, err := render.YAMLLines(blamed.Object)
	rows, older := make([][]render.Cell, len(lines)), false
	for i, line := range lines {
		rows[i] = render.Cells("", "", line)
		if shows[i] < 0 {
			continue
		}
		field := blamed.Fields[shows[i]]
		rows[i][0], rows[i][1].Text = render.Cell{Text: " " + field.Time.Local().Format(time.DateTime), Color: render.Dim}, words.Shorten(field.By(), 64)
		if field.Older {
			rows[i][0].Text, older = "^"+rows[i][0].Text[1:], true
		}
	}
	if err == nil {
		err = s.Out.Table(rows)
	}
	if older {
		s.Notice("^ marks what was set at some time up to then: it is older than the stream, or its change was not seen")
	}
	if blamed.Deleted {
		s.Notice("the object was deleted; this is its last form")
	}
	return err
}
