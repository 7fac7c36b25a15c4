package jetstream

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// A hub stores each message again when it copies it, which can be a day after it happened. So there a time is compared
// with the event's own. Those times rise within a feed, and nearly so within a cluster, but not from one cluster to the next.
// This file is all that knows of that.

const (
	// headerSource is where a hub notes from which stream it copied a message, and the message's offset there.
	headerSource = "Nats-Stream-Source"
	// hubDisorder is as long as a bridge may go unheard.
	hubDisorder = 90 * time.Second
)

func isHub(info *jetstream.StreamInfo) bool { return len(info.Config.Sources) > 0 }

func recordOf(msg *nats.Msg, meta *nats.MsgMetadata) wire.Record {
	record := wire.Record{Offset: meta.Sequence.Stream, Stored: meta.Timestamp, At: meta.Timestamp}
	if _, rest, copied := strings.Cut(msg.Header.Get(headerSource), " "); copied {
		digits, _, _ := strings.Cut(rest, " ")
		record.Origin, _ = strconv.ParseUint(digits, 10, 64)
		if own := gjson.GetBytes(msg.Data, "time").Time(); !own.IsZero() {
			record.At = own
		}
	}
	return record
}

// Info implements [log.Log].
func (s *Stream) Info(ctx context.Context, selection log.Selection) (log.Info, error) {
	stream, err := s.StreamInfo(ctx)
	if err != nil {
		return log.Info{}, err
	}
	info := log.Info{Now: stream.TimeStamp, End: stream.State.LastSeq, Dropped: stream.State.FirstSeq > 1, MaxAge: stream.Config.MaxAge}
	if info.Messages, info.Bytes = stream.State.Msgs, stream.State.Bytes; info.Messages > 0 {
		info.First = stream.State.FirstTime
	}
	if !isHub(stream) {
		return info, nil
	}
	info.Disorder = hubDisorder
	if selection.Cluster == "" {
		return info, nil
	}
	oldest, err := s.oldest(ctx, selection)
	info.First, info.Dropped = oldest.At, oldest.Origin > 1
	return info, err
}

// oldest returns the record of the cluster's first message, or a zero one.
func (s *Stream) oldest(ctx context.Context, selection log.Selection) (wire.Record, error) {
	c, err := s.open(ctx, log.Span{Filters: []string{selection.Subject("*", "*", "*")}})
	if err != nil {
		return wire.Record{}, err
	}
	defer c.Close()
	for c.limit = 1; err == nil && !c.CaughtUp(); {
		var batch []wire.Message
		if batch, err = c.Next(ctx); len(batch) > 0 {
			return batch[0].Record, nil
		}
	}
	return wire.Record{}, err
}

// After implements [log.Log].
func (s *Stream) After(ctx context.Context, selection log.Selection, t time.Time) (uint64, error) {
	info, err := s.StreamInfo(ctx)
	if err != nil {
		return 0, err
	}
	if !isHub(info) {
		return s.storedBefore(ctx, t.Add(time.Nanosecond))
	}
	beat, err := s.heartbeatAfter(ctx, selection, t.Add(hubDisorder))
	return cmp.Or(beat, info.State.LastSeq), err
}

// Before implements [log.Log].
func (s *Stream) Before(ctx context.Context, selection log.Selection, t time.Time) (offset uint64, _ error) {
	info, err := s.StreamInfo(ctx)
	if err != nil {
		return 0, err
	}
	if !isHub(info) {
		return s.storedBefore(ctx, t)
	}
	// A heartbeat can wait for its commit behind an event that was made just after it.
	t = t.Add(-log.ClockSlack)
	later, err := s.heartbeatAfter(ctx, selection, t)
	if err != nil {
		return 0, err
	}
	err = log.SearchBack(ctx, s, []string{selection.Heartbeats()}, cmp.Or(later, info.State.LastSeq+1), func(msg wire.Message) error {
		if msg.At.Before(t) {
			offset = msg.Offset
		}
		return nil
	}, func() bool { return offset != 0 })
	return offset, err
}

func (s *Stream) storedBefore(ctx context.Context, t time.Time) (uint64, error) {
	offset, _, err := log.Measure(ctx, s, log.Span{Start: log.Start{Time: t}})
	return offset, err
}

// heartbeatAfter returns the offset of the cluster's first heartbeat whose own time is after t, or zero if there is none.
func (s *Stream) heartbeatAfter(ctx context.Context, selection log.Selection, t time.Time) (offset uint64, err error) {
	// Nothing is copied before it happens. If the bridge's clock is ahead, this finds a later heartbeat, which only costs time.
	err = log.Scan(ctx, s, log.Span{Filters: []string{selection.Heartbeats()}, Start: log.Start{Time: t}}, func(msg wire.Message) error {
		if !msg.At.After(t) {
			return nil
		}
		offset = msg.Offset
		return log.ErrEnough
	})
	return offset, err
}
