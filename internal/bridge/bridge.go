// Package bridge is the service: it wires config, sources, pipeline and sink together.
package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"github.com/kubewake/kubewake/internal/attribution"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/bridge/election"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/collector"
	"github.com/kubewake/kubewake/internal/daemon/embedded"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/sinks/nats"
)

// Options are what `run` was given.
type Options struct {
	// Input is read again on a reload. Config is what it gave at the start.
	Input  config.Input
	Config *config.Config
	// AcceptCluster is the identity of a cluster that may take over another's stream.
	AcceptCluster string
	Routes        Routes
	Log           *slog.Logger
}

// Routes runs the config's routes beside the bridge, which does not import them.
type Routes interface {
	// Attach is given the way to the bridge's NATS server, which may be the embedded one.
	Attach(nats config.NATS, metrics *telemetry.Metrics)
	// Prepare refuses the routes of a config, or returns a function that switches to them and cannot fail.
	Prepare([]config.Route) (apply func(context.Context), _ error)
	// Stop waits for the routes to end. The embedded server is stopped only after that.
	Stop()
}

type bridge struct {
	Options
	instance string
	rest     *rest.Config
	js       jetstream.JetStream
	metrics  *telemetry.Metrics
	plans    *plans
	// attribution is nil if it is off.
	attribution *attribution.Service
	// maxBytes is the limit that a managed stream gets: the config's, or the embedded server's choice.
	maxBytes int64

	leading atomic.Bool
	term    atomic.Pointer[term]
	// sinkFailure says why the sink is stuck, and rejected why the newest config is not the one that runs.
	sinkFailure, rejected problemText
}

// Run runs the bridge until ctx ends, and then stops it cleanly.
func Run(ctx context.Context, options Options) error {
	cfg, log := options.Config, options.Log
	b := &bridge{Options: options, instance: instanceName(), plans: newPlans(log)}
	var err error
	if b.rest, err = kube.RESTConfig(cfg.Kubernetes); err != nil {
		return err
	}
	log.Info("starting", "version", version.Version(), "instance", b.instance, "cluster", cfg.Cluster, "stream", cfg.NATS.Stream.Name)

	natsConfig := cfg.NATS
	b.maxBytes = natsConfig.Stream.MaxBytes
	if natsConfig.URL == "" {
		server, err := embedded.Start(natsConfig, log)
		if err != nil {
			return err
		}
		defer server.Stop()
		natsConfig.URL, b.maxBytes = server.URL(), server.MaxBytes()
	}
	conn, err := natsconn.Service(natsConfig, log)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := natsconn.Stream(conn, natsConfig)
	if err != nil {
		return err
	}
	b.js = stream.JS
	b.metrics = telemetry.NewMetrics(b.status)
	http, err := telemetry.Listen(cfg.HTTP, b.metrics)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	if cfg.Attribution.Listen != "" {
		if b.attribution, err = attribution.New(cfg, natsConfig, b.leading.Load, b.metrics, log); err != nil {
			return err
		}
		group.Go(func() error { return b.attribution.Run(ctx) })
	}
	b.Routes.Attach(natsConfig, b.metrics)
	go collector.Tune(ctx)
	group.Go(func() error { return http.Serve(ctx) })
	group.Go(func() error { return natsClosed(ctx, conn) })
	group.Go(func() error { return b.follow(ctx) })
	group.Go(func() error { return b.serve(ctx) })
	err = group.Wait()
	b.Routes.Stop()
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	log.Info("stopped")
	return nil
}

// serve writes, or stands by to. It waits for a plan first, so that a config that cannot be resolved writes nothing.
func (b *bridge) serve(ctx context.Context) error {
	if !b.plans.await(ctx) {
		return nil
	}
	if !b.Config.LeaderElection.Enabled {
		err := b.lead(ctx, nil)
		if errors.Is(err, nats.ErrDeposed) {
			return fmt.Errorf("%w: run one bridge per stream, or set leaderElection.enabled on all of them", err)
		}
		return err
	}
	options := election.Options{
		REST: b.rest, Namespace: b.Config.LeaderElection.Namespace, Stream: b.Config.NATS.Stream.Name, Instance: b.instance, Log: b.Log,
	}
	return election.Run(ctx, options, func(ctx context.Context, held func(context.Context) error) error {
		err := b.lead(ctx, held)
		if errors.Is(err, nats.ErrDeposed) {
			b.Log.Warn("deposed; standing by", "cause", err)
			return nil
		}
		return err
	})
}

// lead runs one term after another. Whatever happened to the stream, recovery
// is the same as at the start: drop everything, claim, and read the stream.
func (b *bridge) lead(ctx context.Context, held func(context.Context) error) error {
	b.leading.Store(true)
	defer b.leading.Store(false)
	// From before the claim, since a stream that stores nothing cannot say why.
	unsubscribe, err := b.answerRequests()
	if err != nil {
		return err
	}
	defer unsubscribe()
	pause := wait.Backoff(100*time.Millisecond, 10*time.Second)
	var past lastTerm
	for {
		began := time.Now()
		t, err := b.claim(ctx, held, past)
		if err == nil {
			b.term.Store(t)
			err = t.run(ctx)
			b.term.Store(nil)
			past = t.lastTerm(err)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case !errors.Is(err, nats.ErrStreamLost) && !errors.Is(err, nats.ErrChanged):
			return err
		}
		b.Log.Warn("claiming the stream again", "cause", err)
		if time.Since(began) > pause.MaxInterval {
			pause.Reset()
		}
		wait.Sleep(ctx, pause.NextBackOff())
	}
}

// natsClosed waits for the one thing that nats.go does not retry: a protocol error that it does not know.
func natsClosed(ctx context.Context, conn *natsgo.Conn) error {
	select {
	case <-conn.StatusChanged(natsgo.CLOSED):
		return fmt.Errorf("the NATS server ended the connection for good: %w", conn.LastError())
	case <-ctx.Done():
		return nil
	}
}

// instanceName tells replicas apart, also two on one host and one that restarted.
func instanceName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "kubewake"
	}
	return host + "-" + strings.ToLower(rand.Text()[:6])
}

// signal wakes the one reader of a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
