package archive

import (
	"cmp"
	"context"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// firstFrom returns the record of the stream's first message from a start on, or a zero one.
func firstFrom(ctx context.Context, stream log.Log, start log.Start) (first wire.Record, _ error) {
	err := log.Scan(ctx, stream, log.Span{Start: start, HeadersOnly: true}, func(msg wire.Message) error {
		first = msg.Record
		return log.ErrEnough
	})
	return first, err
}

// The reasons for a hole.
const (
	overtaken = "retention or a purge took messages from the stream before they were archived"
	replaced  = "the stream was recreated, or went back in time"
)

// findSeam returns the stream's offset at which it goes on after a position, and why something may be missing before that, or "".
// A position has a time, since offsets come again in a stream that was recreated or restored.
func findSeam(ctx context.Context, stream log.Log, selection log.Selection, p Position) (next uint64, hole string, _ error) {
	info, err := stream.Info(ctx, selection)
	if err != nil || p.Stream == 0 {
		return 1, "", err
	}
	var found wire.Record
	if info.End >= p.Stream {
		if found, err = firstFrom(ctx, stream, log.Start{Offset: p.Stream}); err != nil {
			return 0, "", err
		}
	}
	switch {
	case found.Offset == p.Stream && found.Stored.Equal(p.Stored), found.Offset == p.Stream+1, found.Offset == 0 && info.End == p.Stream:
		return p.Stream + 1, "", nil
	case found.Offset != p.Stream && info.End > p.Stream:
		return cmp.Or(found.Offset, info.End+1), overtaken, nil
	}
	before, err := stream.After(ctx, selection, p.Stored)
	return before + 1, replaced, err
}

// identityOf returns the cluster's identity in a log's last heartbeat, or "".
func identityOf(ctx context.Context, l log.Log, selection log.Selection) (id string, _ error) {
	err := log.Scan(ctx, l, log.Span{Filters: []string{selection.Heartbeats()}, Start: log.Start{LastOfEach: true}}, func(msg wire.Message) error {
		if e, _ := wire.Parse(msg); e != nil && e.Heartbeat != nil {
			id = e.Heartbeat.ClusterID
		}
		return nil
	})
	return id, err
}
