package preflight

import (
	"context"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/attribution"
	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/render"
)

// checkAttribution checks the webhook's files, and asks the running bridge whether reviews arrive.
func checkAttribution(ctx context.Context, cfg *config.Config, r *report) {
	if _, err := attribution.Configuration(&config.Config{Attribution: cfg.Attribution}, nil); err != nil {
		r.fail("attribution: %v", err)
	}
	var beat event.Heartbeat
	err := natsconn.WithStream(ctx, cfg.NATS, func(stream *jslog.Stream) (err error) {
		beat, err = stream.Ping(ctx, log.Selection{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster})
		return err
	})
	if err != nil || beat.Attribution == nil {
		r.warn("attribution: no bridge that has it answers, so it is not known whether reviews arrive")
		return
	}
	reviews := cli.Reviews(*beat.Attribution, time.Now())
	say := map[render.Color]func(string, ...any){render.Green: r.ok, render.Yellow: r.warn, render.Red: r.fail}[reviews.Color]
	say("attribution: reviews: %s", reviews.Text)
}
