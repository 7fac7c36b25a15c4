package preflight

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
)

// checkStream checks the stream as the bridge will at its start.
func checkStream(ctx context.Context, js jetstream.JetStream, cfg *config.Config, r *report) error {
	want := cfg.NATS.Stream
	reader := &jslog.Stream{JS: js, Stream: want.Name, Timeout: requestTimeout}
	info, err := reader.StreamInfo(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) && want.Manage:
		r.ok("stream %s does not exist yet; the bridge will create it", want.Name)
		checkRoom(ctx, js, &jetstream.StreamInfo{}, cfg, r)
		return nil
	case errors.Is(err, jetstream.ErrStreamNotFound):
		r.fail("stream %s does not exist, and nats.stream.manage is false; create it", want.Name)
		return nil
	case err != nil:
		return fmt.Errorf("JetStream does not answer for stream %s; check that the server and the account have it enabled, and nats.domain: %w", want.Name, err)
	}
	r.ok("stream %s exists", want.Name)
	if err := settings.Vet(&info.Config, cfg.NATS.SubjectPrefix+"."+cfg.Cluster+".*.*.*", js.Conn().MaxPayload()); err != nil {
		r.fail("%v", err)
		return nil
	}
	checkRoom(ctx, js, info, cfg, r)
	checkConsumer(ctx, reader, r)
	return nil
}

// checkRoom reports the settings that stop all writing once the stream is full.
func checkRoom(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo, cfg *config.Config, r *report) {
	want := cfg.NATS.Stream
	if !want.Manage {
		want.MaxBytes, want.Replicas = info.Config.MaxBytes, info.Config.Replicas
	}
	stalls := func(stall string) {
		if info.State.LastSeq == 0 {
			r.fail("%v", settings.Refusal(want.Name, stall))
		} else {
			r.warn("stream %s: %s", want.Name, stall)
		}
	}
	if settings.DiscardsNew(&info.Config, want.MaxBytes) {
		stalls(settings.DiscardNew)
	}
	if want.MaxBytes <= 0 {
		return
	}
	switch tight, err := settings.QuotaIsTight(ctx, js, &info.Config, want.MaxBytes, want.Replicas); {
	case err != nil:
		r.warn("stream %s: this user cannot read the account's storage quota, which must be 1 MiB or more above the stream's limit in bytes", want.Name)
	case tight:
		stalls(settings.NoSpare)
	}
}

// checkConsumer asks for a consumer and deletes it. Only a refusal shows the account's and the server's limits.
func checkConsumer(ctx context.Context, reader *jslog.Stream, r *report) {
	if _, _, err := log.Measure(ctx, reader, log.Span{Start: log.Start{Next: true}, HeadersOnly: true}); err != nil {
		r.warn("no new subscriber can read, and the bridge restarts more slowly: %v", err)
	}
	_ = reader.JS.Conn().FlushTimeout(requestTimeout) // If the delete is lost, the server drops the consumer once it has been idle.
}
