// Package route delivers the stream's events to other systems: webhooks, Slack and Postgres.
//
// Routes read through a NATS connection of their own, and each has its own position, so none can slow the bridge
// or another route. Any number of processes may run the same routes: one at a time has each route's turn.
// Delivery is at least once, and in order for each object. An event that cannot be delivered is tried
// for ever, or set aside in NATS if the fault is with the event. None is dropped.
//
// The decisions are in rule, HTTP is in post, the table in postgres, and what NATS keeps in state.
package route

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/config/reload"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/route/post"
)

// Service runs a config's routes, and follows the file.
type Service struct {
	// Input is read again on a reload. Config is what it gave at the start.
	Input  config.Input
	Config *config.Config
	Log    *slog.Logger

	// reloaded, if set, is told the outcome of each reload. Beside a bridge it is not, since that reports them.
	reloaded func(*config.Config, error)
	gates    post.Gates

	mu sync.Mutex
	// conn is nil until there is a route, so that a bridge with none pays nothing.
	conn    *nats.Conn
	runners map[string]*runner
}

// Run runs the routes until ctx ends. A route's failures never end it: they are logged, counted and tried again.
// Its signature is that of the bridge's hook, which knows the address of an embedded server.
func (s *Service) Run(ctx context.Context, server config.NATS, metrics *telemetry.Metrics) error {
	metrics.Register(collector{s})
	defer s.close()
	if err := s.apply(ctx, server, s.Config.Routes); err != nil {
		return err
	}
	path := s.Input.Path
	if _, err := os.Stat(path); err != nil && len(s.Input.Resources) > 0 {
		path = ""
	}
	reload.Watch(ctx, path, func() {
		next, err := config.Load(s.Input)
		if err == nil {
			if err := s.apply(ctx, server, next.Routes); err != nil {
				s.Log.Error("cannot start the routes", "error", err)
			}
		}
		if s.reloaded != nil {
			s.reloaded(next, err)
		}
	})
	return nil
}

// apply leaves each route that is as it was alone. One that changed starts again at its position.
func (s *Service) apply(ctx context.Context, server config.NATS, routes []config.Route) error {
	s.stop(func(r *runner) bool {
		return !slices.ContainsFunc(routes, func(route config.Route) bool { return reflect.DeepEqual(route, r.route) })
	})
	if len(routes) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil {
		conn, err := natsconn.Service(server, s.Log.With("connection", "routes"))
		if err != nil {
			return err
		}
		s.conn, s.runners = conn, map[string]*runner{}
	}
	js, err := natsconn.JetStream(s.conn, server)
	if err != nil {
		return err
	}
	for _, route := range routes {
		if s.runners[route.Name] == nil {
			s.runners[route.Name] = start(ctx, route, newReader(js, server, s.Log.With("route", route.Name)), &s.gates)
		}
	}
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

func (s *Service) close() {
	s.stop(func(*runner) bool { return true })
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
	if s.conn == nil && len(s.Config.Routes) > 0 || s.conn != nil && !s.conn.IsConnected() {
		return errors.New("not connected to NATS")
	}
	for name, r := range s.runners {
		if !r.health.snapshot().placed {
			return fmt.Errorf("route %s has no position in the stream yet", name)
		}
	}
	return nil
}
