package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/stream"
)

// TailOptions say what to follow.
type TailOptions struct {
	// Source is as the user typed it. Empty means all, as for Namespace.
	Source, Namespace string
	// Since is where to start. Zero is now.
	Since         time.Time
	SkipSnapshots bool
	// NoFollow ends at the stream's present end.
	NoFollow bool
}

// Tail prints object events, markers, and the checkpoints and heartbeats that are news, until ctx ends.
func (s *Session) Tail(ctx context.Context, options TailOptions) error {
	source, err := s.Source(options.Source)
	if err != nil {
		return err
	}
	reader, news := s.Reader.Select(source, options.Namespace), newsFilter{}
	sub := stream.Subscription{Start: stream.FromTime(options.Since), Finite: options.NoFollow, Description: "kubewake command"}
	if state := s.Info.State; options.Since.IsZero() {
		sub.Start = stream.FromPlace(state.LastSeq + 1)
	} else if state.FirstSeq > 1 && options.Since.Before(state.FirstTime) {
		s.Notice("retention has removed what came before " + state.FirstTime.Local().Format(time.RFC3339))
	}
	if !options.NoFollow {
		if writer := s.Writer(ctx); writer.State != WriterRunning {
			s.Notice(fmt.Sprintf("the bridge is %s; waiting for it", writer.State))
		}
	}
	columns, forms := s.tailColumns(source), stream.Forms{Reader: reader}
	return reader.Subscribe(ctx, sub, func(ctx context.Context, e *stream.Event) (err error) {
		var before json.RawMessage
		if s.Format == Text && e.IsObject() {
			if e.Type == event.TypeModified {
				before, err = forms.Before(ctx, e)
			}
			forms.See(e)
		}
		if err != nil {
			s.Notice("cannot read an earlier form: " + err.Error())
		}
		switch {
		case !news.passes(e), options.SkipSnapshots && e.Type == event.TypeSnapshot:
			return nil
		case s.Format == JSON:
			return render.JSONLine(s.Out, e.Envelope)
		}
		return s.Out.Row(&columns, eventLine(e, before)...)
	})
}

// tailColumns starts wide enough for most lines, so that they do not shift as they come.
func (s *Session) tailColumns(source string) render.Columns {
	width := len(source)
	if source == "" {
		for _, name := range s.Sources(true) {
			width = min(max(width, len(name)), 24)
		}
	}
	return render.Columns{0, len("resync.begin"), width, 28}
}

// newsFilter holds the trouble that was last shown for each feed and writer. One that is well has no entry.
type newsFilter map[stream.Key]string

// passes reports whether an event is worth a line. Routine checkpoints and heartbeats are not.
func (n newsFilter) passes(e *stream.Event) bool {
	var trouble string
	always := false
	switch {
	case e.Heartbeat != nil:
		// The first message of an epoch is its claim.
		trouble, always = e.Heartbeat.Error, e.Heartbeat.Stopped || strings.HasSuffix(e.ID, "-n0")
	case e.Checkpoint == nil:
		return e.IsObject() || e.Marker != nil
	case e.Checkpoint.State == event.StateClosed:
		always = true
	case e.Checkpoint.State == event.StateFailing:
		trouble = "failing: " + e.Checkpoint.Error
	case e.Checkpoint.State != event.StateWatching:
		return false
	}
	changed := n[e.Feed] != trouble
	n[e.Feed] = trouble
	if trouble == "" {
		delete(n, e.Feed)
	}
	return always || changed
}
