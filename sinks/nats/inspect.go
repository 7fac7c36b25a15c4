package nats

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

// recheckDelay is the delay before a stream that seems too short is read again: the answer may have come from a replaced leader.
const recheckDelay = time.Second

// inspect makes sure that the stream is still this writer's, and holds all that was acknowledged.
func (s *Sink) inspect(ctx context.Context) (*streamInfo, error) {
	acknowledged := s.last.Load()
	info, epoch, err := s.readState(ctx)
	if err == nil && info.Config.Replicas > 1 && (info.State.LastSeq < acknowledged || s.isOlderEpoch(epoch)) {
		wait.Sleep(ctx, recheckDelay)
		info, epoch, err = s.readState(ctx)
	}
	if err != nil {
		return nil, lostIfMissing(err)
	}
	now := s.api.limitsOf(&info.Config)
	switch {
	case epoch > s.epoch:
		err = fmt.Errorf("%w, with epoch %d", ErrDeposed, epoch)
	case info.State.LastSeq < acknowledged:
		err = fmt.Errorf("%w: it ends at sequence %d, but %d was acknowledged", ErrStreamLost, info.State.LastSeq, acknowledged)
	case s.isOlderEpoch(epoch):
		err = fmt.Errorf("%w: this writer's claim is gone, and the last one has epoch %d", ErrStreamLost, epoch)
	case now.id != s.limits.id && now.id != "" && s.limits.id != "":
		err = fmt.Errorf("%w: it was created again", ErrStreamLost)
	case now != s.limits || s.api.checkSettings(&s.options, &info.Config) != nil:
		err = fmt.Errorf("%w: it has other settings", ErrChanged)
	default:
		return info, nil
	}
	return nil, backoff.Permanent(err)
}

// readState returns the stream's state, and the epoch of its last claim or zero.
func (s *Sink) readState(ctx context.Context) (*streamInfo, uint64, error) {
	info, err := s.api.info(ctx)
	if err != nil {
		return nil, 0, err
	}
	claim, _, err := s.lastClaim(ctx)
	return info, wire.Epoch(claim.Header), err
}

// isOlderEpoch reports whether epoch is that of an earlier writer.
func (s *Sink) isOlderEpoch(epoch uint64) bool { return epoch != 0 && epoch < s.epoch }

// resolveUnsure finds out what became of a commit that was refused or not acknowledged.
func (s *Sink) resolveUnsure(ctx context.Context, c *commit) error {
	info, err := s.inspect(ctx)
	if err != nil {
		return err
	}
	// Backwards, since this writer's newest message proves that all before it are stored.
	var offset, foreign uint64
	for sequence := info.State.LastSeq; sequence > s.last.Load() && offset == 0; sequence-- {
		m, err := s.api.get(ctx, getRequest{Sequence: sequence})
		switch {
		case err != nil:
			return lostIfMissing(err)
		case m == nil:
			return backoff.Permanent(fmt.Errorf("%w: sequence %d is gone before it could be read", ErrStreamLost, sequence))
		case wire.Epoch(m.Header) == 0 || !strings.HasPrefix(m.Subject, s.options.Prefix+"."+s.options.Cluster+"."):
			foreign++
		case wire.Epoch(m.Header) != s.epoch:
			return backoff.Permanent(fmt.Errorf("%w, with epoch %d", ErrDeposed, wire.Epoch(m.Header)))
		case wire.Number(m.Header, wire.HeaderBytes) <= s.written.total():
			foreign++ // someone published a copy of an earlier message
		default:
			offset = wire.Number(m.Header, wire.HeaderBytes)
		}
	}
	if foreign > 0 {
		s.options.Log.Warn("the stream has messages that are not kubewake's; allow only the bridge to publish to its subjects",
			"count", foreign, "after", s.last.Load())
	}
	s.advance(c, info.State.LastSeq, offset)
	c.unsure = false
	return nil
}

// Usage is what [Sink.Check] found.
type Usage struct {
	Bytes int64
	// Gone is the time before which no record is left, if any were removed in this term.
	Gone time.Time
}

// Check looks for what commits do not notice, such as a purge. It tries once,
// and only [ErrDeposed], [ErrStreamLost] and [ErrChanged] end the term. Calls must not overlap.
func (s *Sink) Check(ctx context.Context) (Usage, error) {
	info, err := s.inspect(ctx)
	if err != nil {
		return Usage{}, err
	}
	state := &info.State
	// Retention removes from the start only, so it can lower the number of holes but not raise it.
	before := s.holes
	if s.holes = holesIn(state); s.holes > before {
		return Usage{}, fmt.Errorf("%w: messages were removed from its middle", ErrChanged)
	}
	usage := Usage{Bytes: int64(state.Bytes)}
	switch {
	case state.Msgs == 0:
		usage.Gone = time.Now()
	case state.FirstSeq > max(s.claimed.FirstSeq, 1):
		usage.Gone = state.FirstTime.Add(s.skew)
	}
	return usage, nil
}

func holesIn(state *jetstream.StreamState) uint64 {
	if state.Msgs == 0 {
		return 0
	}
	span := state.LastSeq - state.FirstSeq + 1
	return span - min(span, state.Msgs)
}
