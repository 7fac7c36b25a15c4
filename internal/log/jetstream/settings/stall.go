package settings

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Two settings work until the stream is full, and then stop all writing. A stream that no bridge has
// written to is refused for them. One that is in use is not, since that would turn a later stall into an outage now.
const (
	// DiscardNew describes a stream for which [DiscardsNew] holds.
	DiscardNew = "the stream has `discard: new`, so once it is full it refuses every message: set its discard to old"
	// NoSpare describes a stream for which [QuotaIsTight] holds.
	NoSpare = "nats.stream.maxBytes (the stream's max_bytes) leaves no room in the account's storage quota, and NATS stores a message before it drops " +
		"old ones, so a full stream refuses every message: lower maxBytes by 1 MiB or more, or raise the account's max_file"
)

// quotaTimeout is short, since the request for the quota is never answered if the user may not make it.
const quotaTimeout = 2 * time.Second

// Refusal is the error for a stream that no bridge has written to, and that would stall.
func Refusal(name, stall string) error { return fmt.Errorf("refusing stream %s: %s", name, stall) }

// DiscardsNew reports whether the stream has a limit in bytes, or is to get maxBytes as one, at which it refuses messages.
func DiscardsNew(c *jetstream.StreamConfig, maxBytes int64) bool {
	return c.Discard == jetstream.DiscardNew && max(c.MaxBytes, maxBytes) > 0
}

// Spare is the room that an account needs beyond a stream's limit in bytes: a message, or a share of a small limit.
func Spare(maxBytes, maxPayload int64) int64 { return max(min(maxPayload, maxBytes/64), 1) }

// QuotaIsTight reports whether the account lacks [Spare] room beyond maxBytes for a stream with that many replicas.
// current is the stream as it is now, or zero. The bridge's user needs no right to ask, so an error means only that it is not known.
func QuotaIsTight(ctx context.Context, js jetstream.JetStream, current *jetstream.StreamConfig, maxBytes int64, replicas int) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return false, err
	}
	// A tier's quota counts a stream once, and an account without tiers counts each replica.
	tier, tiered := account.Tiers["R"+strconv.Itoa(replicas)]
	copies, copiesNow := int64(1), int64(1)
	if !tiered {
		tier, copies, copiesNow = account.Tier, int64(replicas), int64(current.Replicas)
	}
	quota, reserved := tier.Limits.MaxStore, int64(tier.ReservedStore)
	if current.Storage == jetstream.MemoryStorage {
		quota, reserved = tier.Limits.MaxMemory, int64(tier.ReservedMemory)
	}
	others := max(reserved-max(current.MaxBytes, 0)*copiesNow, 0)
	return quota > 0 && (maxBytes+Spare(maxBytes, js.Conn().MaxPayload()))*copies > quota-others, nil
}
