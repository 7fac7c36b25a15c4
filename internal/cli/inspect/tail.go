package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

// Event is a decoded message. One of Object, Marker, Checkpoint and Heartbeat is set.
type Event struct {
	// Envelope has the whole data, also of an event that came in parts.
	Envelope event.Envelope
	// Source is the source's name, and Namespace that of the feed, if it has one.
	Source, Namespace string
	Object            *event.ObjectData
	Marker            *event.Marker
	Checkpoint        *event.Checkpoint
	Heartbeat         *event.Heartbeat
	// Before is what a modified object was, if that was asked for and the stream has it.
	Before json.RawMessage
}

// Tail says what to follow.
type Tail struct {
	// Source is a token. Empty means all, as for Namespace.
	Source, Namespace string
	// Since is where to start. Zero is now.
	Since         time.Time
	SkipSnapshots bool
	// NoFollow ends at the stream's present end.
	NoFollow bool
	// Before asks for [Event.Before].
	Before bool
	// Notice is told about the reading itself: outages, and messages that are skipped.
	Notice func(string)
}

// tailer is the state of one [Stream.Tail].
type tailer struct {
	Tail
	stream *Stream
	each   func(Event) error
	span   span
	id     string
	// health holds what was last said about each feed and the writer, so that only news is passed on.
	health map[string]string
	bodies bodyCache
}

// fatal is an error that reading again will not cure.
type fatal struct{ error }

// Tail passes on object events, markers, and the checkpoints and heartbeats that
// are news, until ctx ends. It outlasts outages, and a stream that is recreated.
func (s *Stream) Tail(ctx context.Context, options Tail, each func(Event) error) error {
	info, err := s.info(ctx)
	if err != nil {
		return err
	}
	t := &tailer{Tail: options, stream: s, each: each, id: identity(info), health: map[string]string{}}
	t.span = span{filters: t.filters(), since: t.Since, until: forever}
	if t.NoFollow {
		t.span.until = 0
	}
	if t.Since.IsZero() {
		t.span.from = info.State.LastSeq + 1
	} else if info.State.FirstSeq > 1 && t.Since.Before(info.State.FirstTime) {
		t.Notice("retention has removed what came before " + info.State.FirstTime.Local().Format(time.RFC3339))
	}
	if err := t.greet(ctx); err != nil {
		return err
	}
	for opened := false; ; opened = true {
		err := s.scan(ctx, t.span, func(m *message) error { return t.see(ctx, m) })
		var final fatal
		if errors.As(err, &final) {
			return final.error
		}
		if t.NoFollow || ctx.Err() != nil || errors.As(err, &natsconn.Denial{}) || !opened && errors.As(err, &notStartedError{}) {
			return err
		}
		if err := t.await(ctx); err != nil {
			return err
		}
	}
}

func identity(info *jetstream.StreamInfo) string { return info.Config.Metadata["kubewake.id"] }

func (t *tailer) filters() []string {
	source := orAll(t.Source)
	switch {
	case t.Namespace != "":
		return []string{t.stream.subject(source, event.Escape(t.Namespace), "*"), t.stream.subject(source, event.TokenAll, "*"), t.stream.heartbeatSubject()}
	case t.Source != "":
		return []string{t.stream.subject(source, "*", "*"), t.stream.heartbeatSubject()}
	}
	return []string{t.stream.subject("*", "*", "*")}
}

// greet says so if nothing will come.
func (t *tailer) greet(ctx context.Context) error {
	if t.NoFollow {
		return nil
	}
	writer, err := t.stream.Writer(ctx)
	if err != nil {
		return err
	}
	if writer.State != WriterRunning {
		t.Notice(fmt.Sprintf("the bridge is %s; waiting for it", writer.State))
	} else if t.Since.IsZero() {
		t.health["/"+t.stream.cluster] = writerHealth(event.Heartbeat{Epoch: writer.Epoch})
	}
	return nil
}

// await returns when the stream can be read again, with the place to go on from.
func (t *tailer) await(ctx context.Context) error {
	for away := false; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
		info, err := t.stream.info(ctx)
		if err != nil {
			if !away && ctx.Err() == nil {
				t.Notice(err.Error() + "; retrying")
			}
			away = true
			continue
		}
		switch {
		case identity(info) != t.id || info.State.LastSeq+1 < t.span.from:
			t.Notice("the stream was replaced; reading it from its start")
			t.id, t.span.from, t.bodies = identity(info), 1, bodyCache{}
		case t.span.from > 0 && info.State.FirstSeq > t.span.from:
			t.Notice("reading again; retention may have removed events meanwhile")
		case away:
			t.Notice("reading again")
		}
		return nil
	}
}

func (t *tailer) see(ctx context.Context, m *message) error {
	if m.kind() == event.TypeHeartbeat {
		if err := t.stream.checkFormat(m.header); err != nil {
			return fatal{err}
		}
	}
	e, known, err := parse(m)
	if err != nil {
		t.Notice(err.Error() + "; skipped")
	} else if known {
		if err := t.complete(ctx, m, &e); err != nil {
			return err
		}
		if t.isNews(e) {
			if err := t.each(e); err != nil {
				return fatal{err}
			}
		}
	}
	t.span.from = m.place + 1
	return nil
}

// parse decodes a message. Parts, and the types of later versions, are not known.
func parse(m *message) (e Event, known bool, err error) {
	switch kind := m.kind(); {
	case m.isObject(), kind == "":
		e.Envelope, e.Object, err = decode[*event.ObjectData](m)
	case kind == event.TypeResyncBegin, kind == event.TypeResyncEnd:
		e.Envelope, e.Marker, err = decode[*event.Marker](m)
	case kind == event.TypeCheckpoint:
		e.Envelope, e.Checkpoint, err = decode[*event.Checkpoint](m)
	case kind == event.TypeHeartbeat:
		e.Envelope, e.Heartbeat, err = decode[*event.Heartbeat](m)
	}
	if m.kind() != event.TypeHeartbeat {
		e.Source, e.Namespace = Name(m.subject.Source), namespaceOf(scopeOf(e.Envelope))
	}
	return e, e.Object != nil || e.Marker != nil || e.Checkpoint != nil || e.Heartbeat != nil, err
}

// complete joins an object's parts, and finds what it was before.
func (t *tailer) complete(ctx context.Context, m *message, e *Event) (err error) {
	if e.Object == nil {
		return nil
	}
	if e.Object.Parts != nil {
		if *e.Object, err = t.stream.join(ctx, *e.Object); err != nil {
			return err
		}
		if e.Object.Parts != nil {
			t.Notice(fmt.Sprintf("a part of message %d on %s is no longer in the stream", m.place, m.subject))
		} else if e.Envelope.Data, err = json.Marshal(e.Object); err != nil {
			return fatal{err}
		}
	}
	if !t.Before {
		return nil
	}
	if m.kind() == event.TypeModified {
		if e.Before = e.Object.Previous; e.Before == nil {
			e.Before = t.bodies.get(m.subject)
		}
		if e.Before == nil {
			if e.Before, err = t.stream.before(ctx, m); err != nil {
				return err
			}
		}
	}
	t.bodies.put(m.subject, e.Object.Object)
	return nil
}

func (t *tailer) isNews(e Event) bool {
	var now string
	switch {
	case e.Heartbeat != nil:
		now = writerHealth(*e.Heartbeat)
	case e.Checkpoint == nil:
		return !t.SkipSnapshots || e.Envelope.Type != event.TypeSnapshot
	case e.Checkpoint.State == event.StateFailing, e.Checkpoint.State == event.StateClosed:
		now = string(e.Checkpoint.State) + e.Checkpoint.Error
	case e.Checkpoint.State != event.StateWatching:
		return false
	}
	before := t.health[e.Envelope.Source]
	t.health[e.Envelope.Source] = now
	return now != before
}

func writerHealth(h event.Heartbeat) string { return fmt.Sprint(h.Epoch, h.Stopped, h.Error) }
