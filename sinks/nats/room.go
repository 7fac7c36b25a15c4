package nats

import (
	"context"
	"maps"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
)

// stalls names the settings that will stop all writing once the stream is full. If no bridge has written to
// the stream, it refuses it instead. It may leave a managed stream with too high a limit, for adjust to lower.
func (a *api) stalls(ctx context.Context, o *Options, info *streamInfo) (found []string, _ *streamInfo, _ error) {
	c, unused := &info.Config, info.State.LastSeq == 0 && o.After == 0
	maxBytes := c.MaxBytes
	if o.Manage {
		maxBytes = o.MaxBytes
	}
	if settings.DiscardsNew(c, maxBytes) {
		found = append(found, settings.DiscardNew)
	}
	tight := false
	switch {
	case maxBytes <= 0, unused && len(found) > 0:
	case !o.Manage && unused:
		// Nothing but the quota itself can tell, so this is worth a request that may be denied.
		tight, _ = settings.QuotaIsTight(ctx, a.js, c, maxBytes, c.Replicas)
	case o.Manage && c.MaxBytes < a.withSpare(maxBytes):
		var larger *streamInfo
		larger, tight = a.tryLarger(ctx, "UPDATE", o, o.withManaged(maps.Clone(info.config), c), c)
		if larger != nil {
			info = larger
		}
	}
	if tight {
		found = append(found, settings.NoSpare)
	}
	if unused && len(found) > 0 {
		return nil, nil, backoff.Permanent(settings.Refusal(o.Stream, found[0]))
	}
	return found, info, nil
}

func (a *api) withSpare(maxBytes int64) int64 {
	return maxBytes + settings.Spare(maxBytes, a.js.Conn().MaxPayload())
}

// tryLarger asks for a stream with a little more than o.MaxBytes, and returns it if that is granted.
// The bridge's user need not be able to read the account's quota, but the server refuses a limit that is beyond it.
func (a *api) tryLarger(ctx context.Context, verb string, o *Options, config rawConfig, current *jetstream.StreamConfig) (_ *streamInfo, tight bool) {
	put(config, "max_bytes", a.withSpare(o.MaxBytes))
	info, err := a.write(ctx, verb, config)
	if code := jslog.CodeOf(err); code != codeNoStorageLeft && code != codeNoMemoryLeft {
		return info, false
	}
	// The server's own limit gives the same refusal, and a stream may use all of that.
	tight, err = settings.QuotaIsTight(ctx, a.js, current, o.MaxBytes, o.Replicas)
	return nil, tight || err != nil
}
