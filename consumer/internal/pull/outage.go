package pull

import (
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// outageCodes are what a NATS cluster answers while it lacks a server or a leader.
var outageCodes = []jetstream.ErrorCode{
	10005, // no suitable peers
	10008, // temporarily unavailable
	10009, // not the leader
	10118, // the stream is offline
	10119, // the consumer is offline
}

// IsOutage reports whether err can come from a lost connection, a restart or an election.
func IsOutage(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && slices.Contains(outageCodes, refusal.ErrorCode) {
		return true
	}
	return errors.Is(err, ErrLost) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrReconnectBufExceeded)
}
