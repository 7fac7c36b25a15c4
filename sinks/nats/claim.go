package nats

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

// Claim makes this process the stream's one writer, and then reads what the feeds
// need to resume. It keeps trying until ctx ends, unless the stream is refused.
// The connection must not buffer while it reconnects.
func Claim(ctx context.Context, js jetstream.JetStream, options Options) (*Sink, *pipeline.Recovery, error) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	options.Log = options.Log.With("stream", options.Stream)
	a := newAPI(js, options.Stream, options.Log)
	var s *Sink
	var recovery *pipeline.Recovery
	lost := false // once seen, it holds for later tries, which find this process's own claim
	err := a.retry(ctx, "claim the stream", func() (err error) {
		s = &Sink{api: a, options: options}
		err = s.claim(ctx)
		options.After, lost = max(options.After, s.epoch), lost || s.lost
		if err == nil {
			recovery, err = s.replay(ctx)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if s.lost = lost; !s.limits.atomic {
		options.Log.Warn("the stream takes no atomic batches, so messages go one at a time; for more speed use NATS 2.12 or later, with allow_atomic")
	}
	return s, recovery, nil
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
	if err := a.vet(o, &info.Config); err != nil {
		return backoff.Permanent(err)
	}
	previous, lastOnSubject, err := s.lastClaim(ctx)
	if err != nil {
		return err
	}
	if err := vetFormat(o.Stream, previous.header.Get(headerFormat)); err != nil {
		return backoff.Permanent(err)
	}
	var beat struct {
		Data event.Heartbeat `json:"data"`
	}
	if previous.data != nil {
		if err := json.Unmarshal(previous.data, &beat); err != nil {
			o.Log.Warn("the last heartbeat cannot be read, so the stream's cluster is not known", "error", err)
		}
	}

	s.lost = previous.sequence == 0 && info.State.LastSeq > 0
	s.epoch = max(uint64(time.Now().UnixMilli()), epochOf(previous.header)+1, o.After+1)
	message, err := o.Announce(s.epoch, beat.Data, a.limitsOf(&info.Config).maxMessage)
	if err != nil {
		return backoff.Permanent(err)
	}
	s.claimed, s.skew, s.holes = info.State, info.skew, holesIn(&info.State)
	if info, err = a.adjust(ctx, o, info); err != nil {
		return err
	}
	s.limits = a.limitsOf(&info.Config)
	s.ledger.limit = uint64(s.limits.maxBytes)
	s.out = publisher{conn: a.js.Conn(), epoch: fmt.Sprintf("%013d", s.epoch), maxBatch: maxBatch}
	if o.Held != nil {
		if err := o.Held(ctx); err != nil {
			return err
		}
	}

	// On the subject's sequence, since a claim on the stream's would starve behind a busy writer.
	request := s.out.request(&message)
	s.out.headers.add(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(lastOnSubject, 10))
	ack, err := ask[pubAck](ctx, s.out.conn, request)
	s.last.Store(ack.Sequence)
	return err
}

// lastClaim returns the newest heartbeat, or a zero one, and the sequence of its subject's last message.
func (s *Sink) lastClaim(ctx context.Context) (claim storedMessage, lastOnSubject uint64, err error) {
	subject := s.options.bridgeSubject()
	last, err := s.api.get(ctx, getRequest{LastBySubject: subject})
	if last == nil {
		return claim, 0, err
	}
	if epochOf(last.header) != 0 {
		return *last, last.sequence, nil
	}
	// A foreign message must not hide whose stream this is. JetStream cannot search backwards.
	for from := uint64(1); from < last.sequence; {
		m, err := s.api.get(ctx, getRequest{Sequence: from, NextBySubject: subject})
		if m == nil {
			return claim, last.sequence, err
		}
		if from = m.sequence + 1; epochOf(m.header) != 0 {
			claim = *m
		}
	}
	return claim, last.sequence, nil
}
