package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer/internal/pull"
	"github.com/kubewake/kubewake/event"
)

var (
	// ErrUnknownCluster means that the stream has messages, but none of the selected prefix and cluster.
	ErrUnknownCluster = errors.New("unknown cluster")
	// ErrNewerFormat means that the stream's writer is too new for this package.
	ErrNewerFormat = errors.New("newer stream format")
)

const (
	headerFormat = "Kubewake-Format"
	knownFormat  = 1
	// startPatience outlasts a leader election. It is bounded because a mistake can look like an outage.
	startPatience = time.Minute
)

// reader is what a subscription and a reconciler share: the way to the stream, decoding, and retrying.
type reader struct {
	Selection
	stream   pull.Stream
	parts    map[Key]*partRun // by feed
	opened   bool             // the stream has been read, so the selection is not a mistake
	patience time.Duration    // with outages until then
}

func newReader(js jetstream.JetStream, selection Selection) (*reader, error) {
	selection, err := selection.withDefaults()
	return &reader{
		Selection: selection,
		stream:    pull.Stream{JS: js, Name: selection.Stream, Confined: selection.Tenant},
		parts:     map[Key]*partRun{},
		patience:  startPatience,
	}, err
}

// stopError carries an error that no retry can mend.
type stopError struct{ error }

// run calls session again whenever it fails in a way that may pass. It returns nil when ctx ends.
func (r *reader) run(ctx context.Context, session func(context.Context) error) error {
	var pause backoff
	for started := time.Now(); ; {
		began := time.Now()
		err := r.checkCluster(ctx)
		if err == nil {
			err = session(ctx)
		}
		var stop stopError
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // Being told to stop is no failure.
		case errors.As(err, &stop):
			return stop.error
		case r.stream.JS.Conn().IsClosed():
			return fmt.Errorf("stream %q: %w", r.Stream, nats.ErrConnectionClosed)
		case errors.Is(err, nats.ErrPermissionViolation), errors.Is(err, ErrNewerFormat):
			return err
		case !r.opened && (!pull.IsOutage(err) || time.Since(started) > r.patience):
			return err
		}
		r.Log.Warn("reading the stream again", "stream", r.Stream, "reason", err)
		if time.Since(began) > 2*longestPause {
			pause = 0
		}
		if !pause.wait(ctx) {
			return nil
		}
	}
}

// checkCluster refuses, before anything is delivered, a newer format and a cluster that is not there.
// An empty stream passes, since its bridge may be just starting.
func (r *reader) checkCluster(ctx context.Context) error {
	if r.opened || r.Tenant {
		return nil
	}
	beats, err := r.stream.Last(ctx, r.heartbeats())
	for _, beat := range beats {
		err = errors.Join(err, r.checkFormat(beat.Msg))
	}
	if err != nil || len(beats) > 0 {
		return err
	}
	if used, err := r.stream.Has(ctx); err != nil || !used {
		return err
	}
	all := r.subject("*", "*", "*")
	if found, err := r.stream.Has(ctx, all); err != nil || found {
		return err
	}
	return fmt.Errorf("%w: stream %q has nothing under %s: check the cluster's name and the prefix", ErrUnknownCluster, r.Stream, all)
}

func (r *reader) checkFormat(msg *nats.Msg) error {
	if format, err := strconv.Atoi(msg.Header.Get(headerFormat)); err == nil && format > knownFormat {
		return fmt.Errorf("%w: the writer of %q in stream %q uses format %d, and this program reads format %d: build it with a newer kubewake",
			ErrNewerFormat, msg.Subject, r.Stream, format, knownFormat)
	}
	return nil
}

// decode returns a message with its parts joined, or nil if there is nothing to pass on.
func (r *reader) decode(ctx context.Context, msg pull.Message) (*message, error) {
	if err := r.checkFormat(msg.Msg); err != nil {
		return nil, err
	}
	m, err := parse(msg.Msg)
	switch {
	case err != nil:
		r.Log.Warn("skipping a message that is not kubewake's", "stream", r.Stream, "subject", msg.Subject, "streamSequence", msg.Sequence, "reason", err)
		return nil, nil
	case m.Heartbeat != nil:
		return m, nil
	case m.feed.Source == "" || !r.wants(m.feed.Source):
		return nil, nil
	case m.Type == event.TypePart:
		r.keepPart(msg.Subject, m)
		return nil, nil
	case m.Parts != nil:
		err = r.join(ctx, m)
	}
	if m.Sequence != "" {
		delete(r.parts, m.feed)
	}
	return m, err
}

// seesAll reports whether the selection has every numbered message of a feed.
func (r *reader) seesAll(feed Key) bool { return len(r.Namespaces) == 0 || feed.Namespace != "" }

// follows reports whether next comes right after last in a feed.
func follows(last, next event.Sequence) bool {
	_, before, _ := last.Split()
	_, after, _ := next.Split()
	return after == before+1
}

const (
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
)

// backoff is a pause that doubles.
type backoff time.Duration

// wait pauses, and returns false if ctx ends first.
func (b *backoff) wait(ctx context.Context) bool {
	*b = min(max(2**b, backoff(shortestPause)), backoff(longestPause))
	select {
	case <-ctx.Done():
		return false
	case <-time.After(time.Duration(*b)):
		return true
	}
}
