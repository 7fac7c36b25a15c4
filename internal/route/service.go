// Package route delivers the stream's events to other systems: webhooks, Slack and Postgres.
//
// Routes read through a NATS connection of their own, and each has its own position, so none can slow the bridge
// or another route. Any number of processes may run the same routes: one at a time holds each route's lock.
// Delivery is at least once, and in order for each object. An event that cannot be delivered is tried
// for ever, or set aside in NATS if the fault is with the event. None is dropped, and an object that fails holds up no other.
//
// The decisions are in rule, HTTP is in post, the table in postgres, and what NATS keeps in store.
package route

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/post"
)

// Service runs a config's routes. Its owner calls Attach, Prepare for each config, and Stop, one at a time.
type Service struct {
	// Config is the config at the start.
	Config *config.Config
	Log    *slog.Logger
	// Beside, if set, starts what else reads the stream in this process, and stops with the routes.
	Beside func(config.NATS, *telemetry.Metrics) (stop func())

	server     config.NATS
	gates      post.Gates
	stopBeside func()

	mu sync.Mutex
	// conn and stream are nil until there is a route, so that a bridge with none pays nothing.
	conn    *nats.Conn
	stream  *jslog.Stream
	runners map[string]*runner
}

// Attach names the NATS server, which may differ from the config's, as the embedded one does. It starts no route.
func (s *Service) Attach(server config.NATS, metrics *telemetry.Metrics) {
	s.server = server
	metrics.Register(collector{s})
	if s.Beside != nil {
		s.stopBeside = s.Beside(server, metrics)
	}
}

// Prepare does all that can fail of a change to other routes, and leaves the running ones alone. apply then makes the change.
// A route that is as it was does not notice, and one that changed starts again at its position.
// Routes run until apply's context ends. Their failures never end them: those are logged, counted and tried again.
func (s *Service) Prepare(routes []config.Route) (apply func(context.Context), _ error) {
	if len(routes) > 0 {
		if err := s.connect(); err != nil {
			return nil, err
		}
	}
	// A new route starts from here, so that it misses nothing of a source that comes with it.
	began := time.Now()
	return func(ctx context.Context) {
		s.stop(func(r *runner) bool {
			return !slices.ContainsFunc(routes, func(route config.Route) bool { return reflect.DeepEqual(route, r.route) })
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, route := range routes {
			if s.runners[route.Name] == nil {
				s.runners[route.Name] = s.start(ctx, route, began)
			}
		}
	}, nil
}

func (s *Service) connect() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		return nil
	}
	conn, err := natsconn.Service(s.server, s.Log.With("connection", "routes"))
	if err != nil {
		return fmt.Errorf("cannot start the routes: %w", err)
	}
	if s.stream, err = natsconn.Stream(conn, s.server); err != nil {
		conn.Close()
		return fmt.Errorf("cannot start the routes: %w", err)
	}
	s.conn, s.runners = conn, map[string]*runner{}
	return nil
}

// stop ends the chosen routes, and waits for them.
func (s *Service) stop(chosen func(*runner) bool) {
	stopping := slices.DeleteFunc(s.running(), func(r *runner) bool { return !chosen(r) })
	for _, r := range stopping {
		r.cancel()
	}
	for _, r := range stopping {
		r.done.Wait()
		s.mu.Lock()
		delete(s.runners, r.route.Name)
		s.mu.Unlock()
	}
}

// Stop ends all routes, and waits for them.
func (s *Service) Stop() {
	s.stop(func(*runner) bool { return true })
	if s.stopBeside != nil {
		s.stopBeside()
	}
	if s.conn != nil {
		s.conn.Close()
	}
}

func (s *Service) running() []*runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.runners))
}

// notReady is nil once each route has its position, so that whatever happens from then on reaches it.
// A receiver's health does not count, since no restart or other replica would mend that.
func (s *Service) notReady() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && !s.conn.IsConnected() {
		return errors.New("not connected to NATS")
	}
	for name, r := range s.runners {
		if !r.health.snapshot().placed {
			return fmt.Errorf("route %s has no position in the stream yet", name)
		}
	}
	return nil
}
