package route

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

// Deliver is [Service.Run] for a process that does nothing else, and so serves the health checks and metrics itself.
func (s *Service) Deliver(ctx context.Context) error {
	s.Log.Info("starting", "version", version.Version(), "stream", s.Config.NATS.Stream.Name, "routes", len(s.Config.Routes))
	metrics := telemetry.NewReaderMetrics(s.notReady)
	server, err := telemetry.Listen(s.Config.HTTP, metrics)
	if err != nil {
		return err
	}
	s.reloaded = func(next *config.Config, err error) {
		metrics.Reload(err == nil)
		if err != nil {
			s.Log.Error("the new config is not usable; the old one runs on", "error", err)
			return
		}
		if keys := config.RestartKeys(s.Config, next); len(keys) > 0 {
			s.Log.Warn("these keys have changed, but need a restart to take effect", "keys", strings.Join(keys, ", "))
		}
		s.Log.Info("config reloaded")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx) })
	group.Go(func() error { return s.Run(ctx, s.Config.NATS, metrics) })
	if err := group.Wait(); err != nil {
		return err
	}
	s.Log.Info("stopped")
	return nil
}
