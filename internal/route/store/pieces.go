package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// pieceBytes is the most of a notice in one message.
const pieceBytes = 256 << 10

// encodeIfRoom returns a notice's JSON, unless that would fill the stream beyond a share of its limit. fix says how to make room.
func (s *Store) encodeIfRoom(ctx context.Context, n *rule.Notice, share float64, fix string) ([]byte, error) {
	data := wire.Encode(n)
	if data == nil {
		return nil, errors.New("the event is not valid JSON")
	}
	info, err := s.own.StreamInfo(ctx)
	if err != nil {
		return nil, err
	}
	if limit := info.Config.MaxBytes; limit > 0 && float64(info.State.Bytes)+float64(len(data)) > share*float64(limit) {
		return nil, fmt.Errorf("stream %q is full; %s, or raise its max_bytes", s.own.Stream, fix)
	}
	return data, nil
}

// putPieces stores data in numbered subjects below a record's, and returns their number.
// Each piece is at most half of max_payload, since the reply to a get holds it in base64.
func (s *Store) putPieces(ctx context.Context, record string, data []byte) (count int, _ error) {
	for piece := range slices.Chunk(data, min(pieceBytes, max(int(s.own.JS.Conn().MaxPayload())/2, 1<<10))) {
		if err := s.put(ctx, record+"."+strconv.Itoa(count), piece); err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

// removePieces drops a record and its pieces. The record goes first, so that none is left without its pieces.
func (s *Store) removePieces(ctx context.Context, record string) error {
	return s.manage(ctx, func(ctx context.Context, own jetstream.Stream) error {
		if err := own.Purge(ctx, jetstream.WithPurgeSubject(record)); err != nil {
			return err
		}
		return own.Purge(ctx, jetstream.WithPurgeSubject(record+".*"))
	})
}
