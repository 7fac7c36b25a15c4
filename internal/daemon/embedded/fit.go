package embedded

import (
	"fmt"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/kubewake/kubewake/internal/config"
)

const (
	mebibyte = 1 << 20
	// routesRoom is the most that the routes' stream reserves, and leastRoom has space for the least and for a message.
	routesRoom, leastRoom = 256 * mebibyte, 8 * mebibyte
)

// volume is what a server found at its start, in bytes.
type volume struct {
	// capacity is the free space and what the server stores. size, unless zero, is the most of that which is kubewake's.
	capacity, size int64
	// stored and limit are the event stream's. others is what the other streams hold or have reserved.
	stored, limit, others int64
}

func measure(ns *server.Server, cfg config.NATS) (volume, error) {
	info, err := ns.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Config: true})
	if err != nil {
		return volume{}, fmt.Errorf("measuring the store: %w", err)
	}
	// Left to itself, the server allows three quarters of the capacity.
	v := volume{capacity: info.Config.MaxStore / 3 * 4, size: cfg.Embedded.Size}
	for _, account := range info.AccountDetails {
		for _, s := range account.Streams {
			if stored, limit := int64(s.State.Bytes), max(s.Config.MaxBytes, 0); s.Name == cfg.Stream.Name {
				v.stored, v.limit = stored, limit
			} else if s.Config.Storage == server.FileStorage {
				v.others += max(stored, limit)
			}
		}
	}
	return v, nil
}

// fit returns the event stream's limit, and the least limit that the server needs for it and the other streams.
// The server refuses a message at its own limit before the stream can drop an old one, so the stream's must come first.
func (v volume) fit() (maxBytes, maxStore int64) {
	capacity := v.capacity
	if v.size > 0 {
		capacity = min(capacity, v.size)
	}
	// The rest is for the routes' stream, the store's indexes and partly emptied blocks, and the disk's other users.
	share := capacity / 100 * 45
	headroom := max(capacity-v.stored, 0) / 8
	maxBytes = (max(share, v.stored+headroom)/mebibyte + 1) * mebibyte
	// Free space is never the same twice, so a limit stays unless the volume has changed much. Only the share raises it,
	// or a full stream would grow with each start.
	switch {
	case v.limit <= share/4*3:
	case v.limit <= share/2*3:
		maxBytes = v.limit
	default:
		maxBytes = min(maxBytes, v.limit)
	}
	others := v.others
	if v.stored > 0 && maxBytes > v.limit {
		others = max(others, routesRoom) // Routes may make their stream before the bridge has set the new limit.
	}
	// A server that is below a stream's old limit does not let it be changed.
	return maxBytes, max(maxBytes, v.limit) + others + leastRoom
}
