package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

// startPatience outlasts a leader election. It is bounded because a mistake can look like an outage.
const startPatience = time.Minute

// Reader reads a selection of a stream as events. It holds no state, so a copy with another selection is a reader too.
type Reader struct {
	Stream *Stream
	Selection
	// Log is told of skipped messages, retries and rebuilds.
	Log *slog.Logger
	// Patience is how long an outage is waited out before the stream has been read. The default is a minute.
	Patience time.Duration
}

// Select returns a reader of one source and one namespace, each if it is set. Cluster-scoped objects are in no namespace.
func (r *Reader) Select(source, namespace string) *Reader {
	narrow := *r
	if source != "" {
		narrow.Sources = []string{source}
	}
	if namespace != "" {
		narrow.Namespaces = []string{namespace}
	}
	return &narrow
}

// stopError carries an error that no retry can mend.
type stopError struct{ error }

// retry calls try again whenever it fails in a way that may pass. Until try has called opened, that means only
// an outage, and only for a while. After that the selection is known to be no mistake, so nearly anything may pass.
func (r *Reader) retry(ctx context.Context, try func(opened func()) error) error {
	var pause pause
	wasOpened := false
	for started := time.Now(); ; {
		began := time.Now()
		err := try(func() { wasOpened = true })
		stop, stopped := errors.AsType[stopError](err)
		switch {
		case err == nil:
			return nil
		case stopped:
			return stop.error
		case ctx.Err() != nil:
			return ctx.Err()
		case r.Stream.JS.Conn().IsClosed():
			return fmt.Errorf("stream %q: %w", r.Stream.Name, nats.ErrConnectionClosed)
		case errors.Is(err, nats.ErrPermissionViolation), errors.Is(err, ErrNewerFormat):
			return err
		case !wasOpened && (!isOutage(err) || time.Since(started) > cmp.Or(r.Patience, startPatience)):
			return err
		}
		r.Log.Warn("reading the stream again", "stream", r.Stream.Name, "reason", err)
		if time.Since(began) > 2*longestPause {
			pause = 0
		}
		if !pause.wait(ctx) {
			return ctx.Err()
		}
	}
}

// attempt is [Reader.retry] for a read that ends by itself, and returns what the last try gave.
func attempt[T any](ctx context.Context, r *Reader, try func() (T, error)) (result T, err error) {
	err = r.retry(ctx, func(func()) (err error) {
		result, err = try()
		return err
	})
	return result, err
}

// follow is [Reader.retry] for a reader that goes on for ever. It checks the cluster before anything is delivered.
func (r *Reader) follow(ctx context.Context, session func(opened func()) error) error {
	checked := r.Stream.Confined // such a user sees no heartbeats
	return r.retry(ctx, func(opened func()) error {
		if !checked {
			if err := r.checkCluster(ctx); err != nil {
				return err
			}
			checked = true
		}
		return session(opened)
	})
}

// checkCluster refuses a newer format, and a cluster that is not there. An empty stream passes, since its bridge may be just starting.
func (r *Reader) checkCluster(ctx context.Context) error {
	beats := 0
	err := r.Stream.Scan(ctx, Span{Filters: []string{r.heartbeats()}, Start: FromLastOfEach()}, func(msg Message) error {
		beats++
		return CheckFormat(r.Stream.Name, msg.Header.Get(HeaderFormat))
	})
	if err != nil || beats > 0 {
		return err
	}
	if stored, _, err := r.Stream.measure(ctx, Span{}); err != nil || stored == 0 {
		return err
	}
	all := r.Subject("*", "*", "*")
	if found, _, err := r.Stream.measure(ctx, Span{Filters: []string{all}}); err != nil || found > 0 {
		return err
	}
	return fmt.Errorf("%w: stream %q has nothing under %s: check the cluster's name and the prefix", ErrUnknownCluster, r.Stream.Name, all)
}

// decoder turns one cursor's messages into events.
type decoder struct {
	*Reader
	// parts holds, for each feed, the parts that it has sent since its last numbered message.
	parts map[Key]*partRun
}

func (r *Reader) decoder() *decoder { return &decoder{Reader: r, parts: map[Key]*partRun{}} }

// decode returns an event with its parts joined, or nil if the message has nothing to pass on.
func (d *decoder) decode(ctx context.Context, msg Message) (*Event, error) {
	if err := CheckFormat(d.Stream.Name, msg.Header.Get(HeaderFormat)); err != nil {
		return nil, err
	}
	e, err := parse(msg)
	switch {
	case err != nil:
		d.Log.Warn("skipping a message that is not kubewake's", "stream", d.Stream.Name, "subject", msg.Subject, "streamSequence", msg.Place, "reason", err)
		return nil, nil
	case e.Heartbeat != nil:
		return e, nil
	case e.Feed.Source == "" || !d.wants(e.Feed.Source):
		return nil, nil
	case e.Type == event.TypePart:
		d.keepPart(e)
		return nil, nil
	case e.Parts != nil:
		err = d.join(ctx, e)
	}
	if e.Sequence != "" {
		delete(d.parts, e.Feed)
	}
	return e, err
}

// each adapts a callback for events to one for messages.
func (d *decoder) each(ctx context.Context, use func(*Event) error) func(Message) error {
	return func(msg Message) error {
		e, err := d.decode(ctx, msg)
		if e == nil || err != nil {
			return err
		}
		return use(e)
	}
}
