package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 5 * time.Second
	// abandonAfter is how long the server keeps a temporary consumer that nobody reads.
	abandonAfter = time.Minute
	// createTries bounds how often a consumer is asked for, when a refusal may pass or has taught something.
	createTries = 8
)

// Stream names a stream and the way to it. It is safe for concurrent use, and must not be copied.
type Stream struct {
	JS   jetstream.JetStream
	Name string
	// Confined means that the user may only make consumers with one filter, and may not delete them.
	Confined bool
	// NoConsumerInfo means that the user may not ask for a consumer's state, so a cursor in doubt counts as lost.
	NoConsumerInfo bool
	// Timeout bounds each request. The default is 5 s, which is too short to list millions of subjects.
	Timeout time.Duration

	// Limits that a reader has no right to look up are learned from the server's refusals.
	// Once set, temporary consumers take that setting from the stream.
	inheritReplicas, inheritThreshold atomic.Bool
	// lagging holds the servers whose replica was behind at the last [Stream.Info].
	lagging atomic.Pointer[[]string]
}

// APIPrefix returns the start of JetStream's request subjects, with its final dot.
func APIPrefix(js jetstream.JetStream) string {
	switch options := js.Options(); {
	case options.Domain != "":
		return "$JS." + options.Domain + ".API."
	case options.APIPrefix != "":
		return strings.TrimSuffix(options.APIPrefix, ".") + "."
	}
	return jetstream.DefaultAPIPrefix
}

// Info returns the stream as its leader sees it. Later cursors keep away from the replicas that it shows to be behind.
// Subscribers do not call it, since a tenant has no right to.
func (s *Stream) Info(ctx context.Context) (info *jetstream.StreamInfo, err error) {
	err = s.request(ctx, "STREAM.INFO", func(ctx context.Context) error {
		found, err := s.JS.Stream(ctx, s.Name)
		if err == nil {
			info = found.CachedInfo()
		}
		return err
	})
	if err != nil || info.Cluster == nil {
		return info, err
	}
	if info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		return nil, fmt.Errorf("stream %q has no leader: %w", s.Name, nats.ErrTimeout)
	}
	var lagging []string
	for _, replica := range info.Cluster.Replicas {
		if !replica.Current {
			lagging = append(lagging, replica.Name)
		}
	}
	s.lagging.Store(&lagging)
	return info, nil
}

// Open makes a temporary consumer for a span. The cursor goes on past the span's Until.
func (s *Stream) Open(ctx context.Context, span Span) (*Cursor, error) {
	for try := 1; ; try++ {
		consumer, err := s.createTemporary(ctx, span.config(), abandonAfter, s.JS.CreateOrUpdateConsumer)
		if err != nil {
			return nil, err
		}
		cursor, err := newCursor(s, consumer, false)
		if err != nil || !s.lags(cursor.Info) {
			return cursor, err
		}
		// The server picks a replica by chance, so another try may get a better one.
		cursor.Close()
		if try == createTries {
			s.lagging.Store(nil)
			return nil, fmt.Errorf("%w: the replica on %s is behind", ErrLost, cursor.Info.Cluster.Leader)
		}
	}
}

func (s *Stream) lags(consumer *jetstream.ConsumerInfo) bool {
	lagging := s.lagging.Load()
	return lagging != nil && consumer.Cluster != nil && slices.Contains(*lagging, consumer.Cluster.Leader)
}

// creator is one of nats.go's ways to make a consumer.
type creator func(context.Context, string, jetstream.ConsumerConfig) (jetstream.Consumer, error)

// createTemporary makes the cheapest consumer that the server allows, to be dropped once it has been idle.
func (s *Stream) createTemporary(ctx context.Context, cfg jetstream.ConsumerConfig, idle time.Duration, create creator) (jetstream.Consumer, error) {
	cfg.AckPolicy, cfg.MemoryStorage = jetstream.AckNonePolicy, true
	var pause pause
	for try := 1; ; try++ {
		cfg.Replicas, cfg.InactiveThreshold = 1, idle
		if cfg.Durable != "" || s.inheritReplicas.Load() {
			// Only a consumer with a durable's name takes the stream's replicas. It is still dropped when idle.
			cfg.Durable, cfg.Replicas = cmp.Or(cfg.Durable, rand.Text()), 0
		}
		if s.inheritThreshold.Load() {
			cfg.InactiveThreshold = 0
		}
		consumer, err := s.create(ctx, cfg, create)
		switch code := CodeOf(err); {
		case try == createTries:
			return consumer, err
		case code == codeNoTier:
			s.inheritReplicas.Store(true)
		case code == codeInactiveThreshold:
			s.inheritThreshold.Store(true)
		case code == codeNoConsumerLeft && try < createTries/2 && pause.wait(ctx):
			// Nobody waits for a consumer to be deleted, so this reader's last one may be about to make room.
		default:
			return consumer, err
		}
	}
}

func (s *Stream) create(ctx context.Context, cfg jetstream.ConsumerConfig, create creator) (consumer jetstream.Consumer, err error) {
	err = s.request(ctx, "CONSUMER.CREATE", func(ctx context.Context) (err error) {
		consumer, err = create(ctx, s.Name, cfg)
		return err
	})
	return consumer, err
}

// request makes an API call with a time limit, and names the cause of a failure.
func (s *Stream) request(ctx context.Context, api string, call func(context.Context) error) error {
	before := s.JS.Conn().LastError()
	limited, cancel := context.WithTimeout(ctx, cmp.Or(s.Timeout, requestTimeout))
	defer cancel()
	err := call(limited)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("stream %q does not exist: check the cluster's name, and that its bridge has run: %w", s.Name, err)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return fmt.Errorf("stream %q: JetStream does not answer: check that it is enabled for this account, and its domain: %w", s.Name, err)
	case IsFull(err):
		return fmt.Errorf("stream %q has no room for another consumer: raise max_consumers, or delete those that are unused: %w", s.Name, err)
	case errors.Is(err, context.DeadlineExceeded):
		return cmp.Or(s.denied(before, api+"."+s.Name), ctx.Err(), fmt.Errorf("stream %q: no answer to %s: %w", s.Name, api, nats.ErrTimeout))
	}
	return fmt.Errorf("stream %q: %w", s.Name, err)
}

func (s *Stream) denied(before error, part string) error {
	switch denial := deniedSince(s.JS.Conn(), before, part); {
	case denial == nil:
		return nil
	case s.Confined:
		// Following the denial's advice on the bridge's stream would open every namespace.
		return fmt.Errorf("stream %q: %w, but only if this is the tenant's own stream, which Selection.Stream must name", s.Name, denial)
	default:
		return fmt.Errorf("stream %q: %w", s.Name, denial)
	}
}

func (s *Stream) subject(api, consumer string) string {
	return APIPrefix(s.JS) + api + "." + s.Name + "." + consumer
}

// discard deletes a temporary consumer without waiting. If that fails, the server drops it once it has been idle.
func (s *Stream) discard(name string) {
	if conn := s.JS.Conn(); !s.Confined && conn.IsConnected() {
		_ = conn.PublishRequest(s.subject("CONSUMER.DELETE", name), conn.NewInbox(), nil)
	}
}

const (
	shortestPause = 50 * time.Millisecond
	longestPause  = 5 * time.Second
)

// pause is a wait that doubles each time.
type pause time.Duration

// wait pauses, and returns false if ctx ends first.
func (p *pause) wait(ctx context.Context) bool {
	*p = min(max(2**p, pause(shortestPause)), pause(longestPause))
	return sleep(ctx, time.Duration(*p))
}

// sleep reports whether ctx outlasted the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
