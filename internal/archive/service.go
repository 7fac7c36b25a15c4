package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// idleEvery is how long heartbeats and checkpoints may wait if nothing else comes, which keeps an idle archive cheap.
	idleEvery = time.Hour
	// stopGrace is how long a stop waits for the last file.
	stopGrace = 5 * time.Second
	// A replica that has waited standbyAfter for the lock leaves the metrics to its holder.
	standbyAfter = 15 * time.Second
	// measureEvery is how often the stream is asked how much it retains.
	measureEvery = 10 * time.Second
)

// service keeps an archive up to date, on a NATS connection of its own.
type service struct {
	cfg    config.Archive
	stream *jslog.Stream
	reader log.Reader
	// stopping is closed when the last file is due.
	stopping chan struct{}

	mu sync.Mutex
	// saved is the time of the last message in the bucket, or zero while another replica writes.
	saved time.Time
	// retention is how long the stream keeps a message, or zero for ever.
	retention time.Duration
	failing   time.Time
	holes     int
}

// Start writes the config's archive, if it has one, until stop is called. Any number of processes may, and one at a time does. A failure is logged and tried again.
func Start(cfg *config.Config, server config.NATS, metrics *telemetry.Metrics, logger *slog.Logger) (stop func()) {
	if cfg.Archive.URL == "" {
		return func() {}
	}
	s := &service{cfg: cfg.Archive, stopping: make(chan struct{})}
	s.register(metrics)
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() {
		logger := logger.With("archive", cfg.Archive.URL)
		_ = backoff.RetryNotify(func() error { return s.run(ctx, cfg.Cluster, server, logger) }, backoff.WithContext(wait.Backoff(time.Second, time.Minute), ctx), s.failed(logger))
	})
	return func() {
		close(s.stopping)
		defer time.AfterFunc(stopGrace, cancel).Stop()
		s.locked(func() {
			if s.saved.IsZero() {
				cancel()
			}
		})
		done.Wait()
	}
}

func (s *service) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// failed logs a failure when it starts and when it changes. A stream that is not there yet is the bridge's to explain.
func (s *service) failed(logger *slog.Logger) func(error, time.Duration) {
	var last string
	return func(err error, _ time.Duration) {
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return
		}
		s.locked(func() {
			if s.failing.IsZero() || err.Error() != last {
				logger.Error("cannot write the archive, and will keep trying", "error", err)
			}
			s.failing, last = cmp.Or(s.failing, time.Now()), err.Error()
		})
	}
}

func (s *service) register(metrics *telemetry.Metrics) {
	read := func(value func() float64) func() float64 {
		return func() (v float64) {
			s.locked(func() { v = value() })
			return v
		}
	}
	age := func(t time.Time) float64 {
		return time.Since(cmp.Or(t, time.Now())).Truncate(time.Millisecond).Seconds()
	}
	gauge := func(name, help string, value func() float64) {
		metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read(value)))
	}
	gauge("kubewake_archive_lag_seconds", "The age of the last message in the archive.", func() float64 { return age(s.saved) })
	gauge("kubewake_archive_behind_ratio", "That age over the stream's retention. From 1 on the archive may get a hole.", func() float64 {
		return age(s.saved) / cmp.Or(s.retention.Seconds(), math.Inf(1))
	})
	gauge("kubewake_archive_failing_seconds", "How long writing the archive has been failing.", func() float64 { return age(s.failing) })
	metrics.Register(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "kubewake_archive_holes_total", Help: "Holes that this replica has recorded."},
		read(func() float64 { return float64(s.holes) })))
}

// run connects, and then returns only at the end.
func (s *service) run(ctx context.Context, cluster string, server config.NATS, logger *slog.Logger) error {
	store, err := bucket.Open(s.cfg)
	if err != nil {
		return err
	}
	conn, err := natsconn.Service(server, logger)
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.stream, err = natsconn.Stream(conn, server); err != nil {
		return err
	}
	// With that, the bridge's own permissions are enough.
	s.stream.NoConsumerInfo = true
	s.reader = s.stream.Reader(log.Selection{Prefix: server.SubjectPrefix, Cluster: cluster}, logger)
	delays, failed := wait.Backoff(100*time.Millisecond, 15*time.Second), s.failed(logger)
	return backoff.RetryNotify(func() error {
		s.measure(ctx)
		standby := time.AfterFunc(standbyAfter, func() { s.locked(func() { s.saved, s.failing = time.Time{}, time.Time{} }) })
		defer standby.Stop()
		// The lock only saves work. The manifest's conditional writes keep two writers apart.
		return s.stream.WithLock(ctx, s.reader.Selection, "archive "+s.cfg.URL, func(ctx context.Context) error {
			standby.Stop()
			w, err := NewWriter(ctx, store, s.cfg, s.reader)
			if err == nil {
				err = s.write(ctx, w, delays.Reset)
			}
			return err
		})
	}, backoff.WithContext(delays, ctx), func(err error, d time.Duration) {
		failed(err, d)
		if errors.Is(err, errRefused) {
			wait.Sleep(ctx, time.Minute)
		}
	})
}

func (s *service) measure(ctx context.Context) {
	if info, err := s.stream.Info(ctx, s.reader.Selection); err == nil {
		s.locked(func() {
			if s.retention = info.MaxAge; info.Dropped && !info.First.IsZero() {
				s.retention = max(info.Now.Sub(info.First), time.Second)
			}
		})
	}
}

// arrival is some of the stream's messages. hole is why others may be missing before the first.
type arrival struct {
	messages []wire.Message
	hole     string
}

// follow sends all that comes after a position, and outlasts outages.
func (s *service) follow(ctx context.Context, p Position, out chan<- arrival) error {
	return s.reader.Retry(ctx, func(opened func()) error {
		opened()
		next, hole, err := findSeam(ctx, s.stream, s.reader.Selection, p)
		if err != nil {
			return err
		}
		cursor, err := s.stream.Open(ctx, log.Span{Start: log.Start{Offset: next}, Description: "kubewake's archive"})
		if err != nil {
			return err
		}
		defer cursor.Close()
		for {
			batch, err := cursor.Next(ctx)
			if err != nil {
				return err
			} else if len(batch) == 0 {
				continue
			}
			select {
			case out <- arrival{batch, hole}:
			case <-ctx.Done():
				return ctx.Err()
			}
			p.Stream, p.Stored, hole = batch[len(batch)-1].Offset, batch[len(batch)-1].Stored, ""
		}
	})
}

// write returns nil after a stop. worked is called after each file.
func (s *service) write(ctx context.Context, w *Writer, worked func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer cancel(nil)
	arrivals, from := make(chan arrival), w.read
	follower.Go(func() { cancel(s.follow(ctx, from, arrivals)) })
	s.locked(func() { s.saved = cmp.Or(w.latest, time.Now()) })
	err := w.findStrays(ctx)
	tick, measured, flushed, stopping := time.Tick(min(s.cfg.Every/5, time.Second)), time.Now(), time.Now(), s.stopping
	// end is the stream's when the stop came.
	for end, saved := uint64(math.MaxUint64), w.manifest.Position.Offset; err == nil; {
		select {
		case a := <-arrivals:
			for i := 0; i < len(a.messages) && err == nil; i++ {
				holes := len(w.holes) + len(w.manifest.Holes)
				err, a.hole = w.Add(ctx, a.messages[i], a.hole), ""
				s.locked(func() { s.holes += len(w.holes) + len(w.manifest.Holes) - holes })
			}
		case <-tick:
		case <-stopping:
			info, _ := s.stream.Info(ctx, s.reader.Selection) // With no answer, what has been read is all.
			end, stopping = info.End, nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if time.Since(measured) > measureEvery {
			s.measure(ctx)
			measured = time.Now()
		}
		switch {
		case err != nil:
		case w.read.Stream >= end:
			return w.Flush(ctx)
		case !w.news.IsZero() && time.Since(w.news) >= s.cfg.Every*4/5, time.Since(flushed) >= max(s.cfg.Every, min(idleEvery, cmp.Or(s.retention/4, idleEvery))):
			err, flushed = w.Flush(ctx), time.Now()
		}
		if err == nil && w.manifest.Position.Offset != saved {
			saved, err = w.manifest.Position.Offset, s.afterFile(ctx, w)
			worked()
		}
	}
	return err
}

func (s *service) afterFile(ctx context.Context, w *Writer) error {
	s.locked(func() { s.saved = w.manifest.Position.Stored })
	err := w.Upkeep(ctx)
	if damage, ok := errors.AsType[Damage](err); ok {
		s.failed(s.reader.Logger)(fmt.Errorf("its file %s %s, so files are not merged or removed; new ones are still written", damage.File, damage.What), 0)
		return nil
	}
	s.locked(func() {
		if err == nil && !s.failing.IsZero() {
			s.failing = time.Time{}
			s.reader.Logger.Info("writing the archive")
		}
	})
	return err
}
