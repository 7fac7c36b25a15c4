package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

// ErrUnknownCluster means that the log has messages, but none of the selected prefix and cluster.
var ErrUnknownCluster = errors.New("unknown cluster")

// Reader reads a selection of a log as events. It holds no state, so a copy with another selection is a reader too.
type Reader struct {
	Log Log
	Selection
	// Logger is told of skipped messages and retries.
	Logger *slog.Logger
	// Timeout is how long an outage is waited out before the log has been read. It is bounded because
	// a mistake can look like an outage. The default, a minute, outlasts a leader election.
	Timeout time.Duration
}

// Select returns a reader of one source and one namespace, each if it is set. Cluster-scoped objects are in no namespace.
func (r Reader) Select(source, namespace string) Reader {
	if source != "" {
		r.Sources = []string{source}
	}
	if namespace != "" {
		r.Namespaces = []string{namespace}
	}
	return r
}

// Retry calls try again whenever it fails in a way that may pass. Until try has called opened, that means only an outage,
// and only for a while. After that the selection is known to be no mistake, so all may pass but a [backoff.Permanent].
func (r Reader) Retry(ctx context.Context, try func(opened func()) error) error {
	delays, started, wasOpened := wait.Backoff(50*time.Millisecond, 5*time.Second), time.Now(), false
	return backoff.RetryNotify(func() error {
		began := time.Now()
		err := try(func() { wasOpened = true })
		if _, permanent := errors.AsType[*backoff.PermanentError](err); permanent || err == nil || ctx.Err() != nil {
			return err
		}
		fault := r.Log.Classify(err)
		if fault == Fatal || errors.Is(err, wire.ErrNewerFormat) || !wasOpened && (fault != Outage || time.Since(started) > cmp.Or(r.Timeout, time.Minute)) {
			return backoff.Permanent(err)
		}
		if time.Since(began) > 2*delays.MaxInterval {
			delays.Reset()
		}
		return err
	}, backoff.WithContext(delays, ctx), func(err error, _ time.Duration) {
		r.Logger.Warn("reading the stream again", "stream", r.Log.Name(), "reason", err)
	})
}

// Try is [Reader.Retry] for a read that ends by itself, and returns what the last try gave.
func Try[T any](ctx context.Context, r Reader, try func() (T, error)) (result T, err error) {
	err = r.Retry(ctx, func(func()) (err error) {
		result, err = try()
		return err
	})
	return result, err
}

// Keep is [Reader.Retry] for a reader that goes on for ever. It first refuses a newer format, and a cluster that is not there.
func (r Reader) Keep(ctx context.Context, try func(opened func()) error) error {
	checked := r.Tenant // who sees no heartbeats
	return r.Retry(ctx, func(opened func()) error {
		if !checked {
			if err := r.checkCluster(ctx); err != nil {
				return err
			}
			checked = true
		}
		return try(opened)
	})
}

// checkCluster lets an empty log pass, since its bridge may be just starting.
func (r Reader) checkCluster(ctx context.Context) error {
	beats := 0
	err := Scan(ctx, r.Log, Span{Filters: []string{r.Heartbeats()}, Start: Start{LastOfEach: true}}, func(msg wire.Message) error {
		beats++
		return wire.CheckFormat(r.Log.Name(), msg.Header)
	})
	if err != nil || beats > 0 {
		return err
	}
	if _, stored, err := Measure(ctx, r.Log, Span{}); err != nil || stored == 0 {
		return err
	}
	all := r.Subject("*", "*", "*")
	if _, found, err := Measure(ctx, r.Log, Span{Filters: []string{all}}); err != nil || found > 0 {
		return err
	}
	return fmt.Errorf("%w: stream %q has nothing under %s: check the cluster's name and the prefix", ErrUnknownCluster, r.Log.Name(), all)
}

// Events is [Scan] for decoded events.
func (r Reader) Events(ctx context.Context, span Span, each func(*wire.Event) error) error {
	return Scan(ctx, r.Log, span, r.Decoder().Each(ctx, each))
}

// ToEnd makes [Reader.Read] read all that the log has when it starts.
const ToEnd = math.MaxUint64

// Read passes on each event of the selection once, from a start up to an offset. It outlasts outages, and returns nil after [ErrEnough].
func (r Reader) Read(ctx context.Context, start Start, until uint64, each func(*wire.Event) error) error {
	if until == 0 || start.Offset > until {
		return nil
	}
	return r.read(ctx, Span{Start: start, Until: until}, each)
}

// Follow is [Reader.Read] with no end. It outlasts a recreated stream too.
func (r Reader) Follow(ctx context.Context, start Start, each func(*wire.Event) error) error {
	return r.read(ctx, Span{Start: start}, each)
}

func (r Reader) read(ctx context.Context, span Span, each func(*wire.Event) error) error {
	span.Filters, span.Description = r.Filters(), "kubewake command"
	var done wire.Record
	d := r.Decoder()
	pass := d.Each(ctx, func(e *wire.Event) error {
		d.WarnOfHoles(e)
		return backoff.Permanent(each(e))
	})
	err := r.Retry(ctx, func(opened func()) error {
		cursor, err := r.Log.Open(ctx, span)
		if err != nil {
			return err
		}
		defer cursor.Close()
		opened()
		if at, _ := cursor.Opened(); span.Start.Offset != 0 && cursor.CaughtUp() {
			done, span.Start = at, Resume(at)
		}
		for span.Until == 0 || !cursor.CaughtUp() {
			batch, err := cursor.Next(ctx)
			for i := 0; i < len(batch) && err == nil; i++ {
				if span.Until != 0 && batch[i].Offset > span.Until {
					return nil
				}
				if IsRepeat(batch[i], done) {
					continue
				}
				if batch[i].Offset <= done.Offset {
					r.Logger.Warn("the stream was replaced; reading what the new one has", "stream", r.Log.Name())
				}
				if err = pass(batch[i]); err == nil {
					done, span.Start = batch[i].Record, Resume(batch[i].Record)
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, ErrEnough) {
		return nil
	}
	return err
}

// Newest returns the record of the selected cluster's last message, or a zero one.
func (r Reader) Newest(ctx context.Context) (newest wire.Record, _ error) {
	err := r.Retry(ctx, func(func()) error {
		return Scan(ctx, r.Log, Span{Filters: []string{r.Subject("*", "*", "*")}, Start: Start{Last: true}}, func(msg wire.Message) error {
			newest = msg.Record
			return ErrEnough
		})
	})
	return newest, err
}
