package route

import (
	"context"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/config/reload"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

// Deliver runs the routes in a process that does nothing else, and so serves the health checks and metrics, and follows the file, itself.
func (s *Service) Deliver(ctx context.Context, input config.Input) error {
	s.Log.Info("starting", "version", version.Version(), "stream", s.Config.NATS.Stream.Name, "routes", len(s.Config.Routes))
	metrics := telemetry.NewReaderMetrics(s.notReady)
	server, err := telemetry.Listen(s.Config.HTTP, metrics)
	if err != nil {
		return err
	}
	s.Attach(s.Config.NATS, metrics)
	start, err := s.Prepare(s.Config.Routes)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	start(ctx)
	group.Go(func() error { return server.Serve(ctx) })
	reload.Watch(ctx, input.Path, func() {
		err := s.reload(ctx, input)
		metrics.Reload(err == nil)
		if err != nil {
			s.Log.Error("the new config is not usable; the old one runs on", "error", err)
			return
		}
		s.Log.Info("config reloaded")
	})
	s.Stop()
	if err := group.Wait(); err != nil {
		return err
	}
	s.Log.Info("stopped")
	return nil
}

// reload takes the file whole or not at all.
func (s *Service) reload(ctx context.Context, input config.Input) error {
	next, err := config.Load(input)
	if err != nil {
		return err
	}
	apply, err := s.Prepare(next.Routes)
	if err != nil {
		return err
	}
	if keys := config.RestartKeys(s.Config, next); len(keys) > 0 {
		s.Log.Warn("these keys have changed, but need a restart to take effect", "keys", strings.Join(keys, ", "))
	}
	apply(ctx)
	return nil
}
