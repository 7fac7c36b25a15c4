package nats

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

// Claim makes this process the stream's one writer, and then reads what the feeds
// need to resume. It keeps trying until ctx ends, unless the stream is refused.
// The connection must not buffer while it reconnects.
func Claim(ctx context.Context, js jetstream.JetStream, options Options) (*Sink, *pipeline.Recovery, error) {
	options.Log = options.Log.With("stream", options.Stream)
	a := newAPI(js, options.Stream, options.Log)
	a.onFailure = options.OnFailure
	var s *Sink
	var recovery *pipeline.Recovery
	lost := false // once seen, it holds for later tries, which find this process's own claim
	err := a.retry(ctx, taskClaim, func() error {
		isLast, err := s.claimIsLast(ctx)
		if err == nil && !isLast {
			s = &Sink{api: a, options: options}
			err = s.claim(ctx)
			options.After, lost = max(options.After, s.epoch), lost || s.lost
		}
		if err == nil {
			recovery, err = s.recover(ctx)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	s.lost = lost
	if !s.limits.atomic && !s.limits.fast {
		options.Log.Warn("the stream takes no batches, so messages go one at a time; for more speed use NATS 2.12 or later with allow_atomic, and 2.14 or later with allow_batched")
	}
	return s, recovery, nil
}

// claimIsLast reports whether an earlier try's claim is still the stream's last. s is nil on the first try.
// If so, only the read after it failed, and another claim would add nothing but a message.
func (s *Sink) claimIsLast(ctx context.Context) (bool, error) {
	if s == nil || s.last.Load() == 0 {
		return false, nil
	}
	claim, _, err := s.lastClaim(ctx)
	if jslog.CodeOf(err) == jetstream.JSErrCodeStreamNotFound {
		return false, nil
	}
	return claim.Sequence == s.last.Load() && wire.Epoch(claim.Header) == s.epoch, err
}

func (s *Sink) claim(ctx context.Context) error {
	a, o := s.api, &s.options
	if !a.js.Conn().IsConnected() {
		return nats.ErrDisconnected
	}
	info, err := a.find(ctx, o)
	if err != nil {
		return err
	}
	if err := a.checkSettings(o, &info.Config); err != nil {
		return backoff.Permanent(err)
	}
	previous, lastOnSubject, err := s.lastClaim(ctx)
	if err != nil {
		return err
	}
	if err := settings.VetFormat(o.Stream, previous.Header.Get(wire.HeaderFormat)); err != nil {
		return backoff.Permanent(err)
	}
	var beat struct {
		Data event.Heartbeat `json:"data"`
	}
	if previous.Data != nil {
		if err := json.Unmarshal(previous.Data, &beat); err != nil {
			o.Log.Warn("the last heartbeat cannot be read, so the stream's cluster is not known", "error", err)
		}
	}

	s.lost = previous.Sequence == 0 && info.State.LastSeq > 0
	s.epoch = max(uint64(time.Now().UnixMilli()), wire.Epoch(previous.Header)+1, o.After+1)
	message, err := o.Announce(s.epoch, beat.Data, a.limitsOf(&info.Config).maxMessage)
	if err != nil {
		return backoff.Permanent(err)
	}
	s.claimed, s.skew, s.holes = info.State, info.skew, holesIn(&info.State)
	s.placement = info.Cluster // which the answer to an update may lack
	if s.stalls, info, err = a.stalls(ctx, o, info); err != nil {
		return err
	}
	if info, err = a.adjust(ctx, o, info); err != nil {
		return err
	}
	s.limits = a.limitsOf(&info.Config)
	s.written.limit = uint64(s.limits.maxBytes)
	s.out = publisher{conn: a.js.Conn(), epoch: fmt.Sprintf("%013d", s.epoch), removals: removals{}}
	s.router = newRouter(s.limits)
	// A small stream is ready at once, and a lost request should not hold up a failover.
	readTimeout := min(requestTimeout+time.Duration(s.claimed.NumSubjects)*50*time.Microsecond, replayTimeout)
	s.reader = &jslog.Stream{JS: a.js, Stream: o.Stream, Timeout: readTimeout, NoConsumerInfo: true}
	s.confirmed = a.connection()
	if o.Held != nil {
		if err := o.Held(ctx); err != nil {
			return err
		}
	}

	// The claim expects its subject's last sequence. One that expected the stream's would starve behind a busy writer.
	request := s.out.request(&message)
	s.out.headers.Add(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(lastOnSubject, 10))
	connection := a.connection()
	ack, err := ask[pubAck](ctx, requestTimeout, s.out.conn, request)
	s.last.Store(ack.Sequence)
	if errors.Is(err, errNoAnswer) && a.connection() == connection {
		if _, now, err := s.lastClaim(ctx); err == nil && now == lastOnSubject {
			return s.notStoringError()
		}
	}
	return s.withRemedy(err)
}

// lastClaim returns the newest heartbeat, or a zero one, and the sequence of its subject's last message.
func (s *Sink) lastClaim(ctx context.Context) (claim jetstream.RawStreamMsg, lastOnSubject uint64, err error) {
	subject := s.options.selection().Heartbeats()
	last, err := s.api.get(ctx, getRequest{LastBySubject: subject})
	if last == nil {
		return claim, 0, err
	}
	if wire.Epoch(last.Header) != 0 {
		return *last, last.Sequence, nil
	}
	// A foreign message must not hide whose stream this is. JetStream cannot search backwards.
	for from := uint64(1); from < last.Sequence; {
		m, err := s.api.get(ctx, getRequest{Sequence: from, NextBySubject: subject})
		if m == nil {
			return claim, last.Sequence, err
		}
		if from = m.Sequence + 1; wire.Epoch(m.Header) != 0 {
			claim = *m
		}
	}
	return claim, last.Sequence, nil
}
