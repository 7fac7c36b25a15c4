// Package jetstream is the [log.Log] of a JetStream stream, with its durables and locks. No other package makes a consumer.
//
// It reads through consumers alone. A direct get may be answered by a stale replica or mirror, and the reply
// to STREAM.MSG.GET is base64, which can pass max_payload and drop a leaf link. nats.go's ordered consumer
// is no use either: it resumes by sequence without saying so, also on a stream that was recreated.
package jetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wait"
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
	JS jetstream.JetStream
	// Stream is its name.
	Stream string
	// Tenant means that the user may only make consumers with one filter, and may not delete them.
	Tenant bool
	// NoConsumerInfo means that the user may not ask for a consumer's state, so a cursor in doubt counts as lost.
	NoConsumerInfo bool
	// Timeout bounds each request. The default is 5 s, which is too short to list millions of subjects.
	Timeout time.Duration

	// Limits that a reader has no right to look up are learned from the server's refusals.
	// Once set, temporary consumers take that setting from the stream.
	inheritReplicas, inheritThreshold atomic.Bool
	// lagging holds the servers whose replica was behind at the last [Stream.StreamInfo].
	lagging atomic.Pointer[[]string]
	// subjects is how many the stream had then.
	subjects atomic.Uint64
}

// Name implements [log.Log].
func (s *Stream) Name() string { return s.Stream }

// Reader returns a reader of a selection.
func (s *Stream) Reader(selection log.Selection, logger *slog.Logger) log.Reader {
	selection.Tenant = s.Tenant
	return log.Reader{Log: s, Selection: selection, Logger: logger}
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

// StreamInfo returns the stream as its leader sees it. Later cursors keep away from the replicas that it shows to be behind.
// Subscribers do not call it, since a tenant has no right to.
func (s *Stream) StreamInfo(ctx context.Context) (info *jetstream.StreamInfo, err error) {
	err = s.request(ctx, "STREAM.INFO", func(ctx context.Context) error {
		found, err := s.JS.Stream(ctx, s.Stream)
		if err == nil {
			info = found.CachedInfo()
			s.subjects.Store(info.State.NumSubjects)
		}
		return err
	})
	if err != nil || info.Cluster == nil {
		return info, err
	}
	if info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		return nil, fmt.Errorf("stream %q has no leader: %w", s.Stream, nats.ErrTimeout)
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

// Open implements [log.Log], with a temporary consumer.
func (s *Stream) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	if span.Sparse && len(span.Filters) > 1 && len(span.Filters) <= fewFilters && s.subjects.Load() > manySubjects {
		return s.gather(ctx, span)
	}
	return s.open(ctx, span)
}

func (s *Stream) open(ctx context.Context, span log.Span) (*cursor, error) {
	for try := 1; ; try++ {
		consumer, err := s.createTemporary(ctx, consumerConfig(span), abandonAfter, s.JS.CreateOrUpdateConsumer)
		if err != nil {
			return nil, err
		}
		c, err := newCursor(s, consumer, false)
		if err != nil {
			return nil, err
		}
		if c.until = span.Until; !s.lags(c.info) {
			return c, nil
		}
		// The server picks a replica by chance, so another try may get a better one.
		c.Close()
		if try == createTries {
			s.lagging.Store(nil)
			return nil, fmt.Errorf("%w: the replica on %s is behind", log.ErrLost, c.info.Cluster.Leader)
		}
	}
}

func consumerConfig(span log.Span) jetstream.ConsumerConfig {
	cfg := jetstream.ConsumerConfig{HeadersOnly: span.HeadersOnly, Description: span.Description}
	switch start := span.Start; {
	case start.Offset != 0:
		cfg.DeliverPolicy, cfg.OptStartSeq = jetstream.DeliverByStartSequencePolicy, start.Offset
	case start.Time.Unix() > 0:
		cfg.DeliverPolicy, cfg.OptStartTime = jetstream.DeliverByStartTimePolicy, &start.Time
	case start.Next:
		cfg.DeliverPolicy = jetstream.DeliverNewPolicy
	case start.Last:
		cfg.DeliverPolicy = jetstream.DeliverLastPolicy
	case start.LastOfEach:
		cfg.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	}
	setFilters(&cfg, span.Filters)
	return cfg
}

func setFilters(cfg *jetstream.ConsumerConfig, filters []string) {
	// Only FilterSubject shows in the request's subject, where permissions can see it.
	if len(filters) == 1 {
		cfg.FilterSubject, cfg.FilterSubjects = filters[0], nil
	} else {
		cfg.FilterSubject, cfg.FilterSubjects = "", filters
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
	delays := wait.Backoff(50*time.Millisecond, time.Second)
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
		case code == codeNoConsumerLeft && try < createTries/2 && wait.Sleep(ctx, delays.NextBackOff()):
			// Nobody waits for a consumer to be deleted, so this reader's last one may be about to make room.
		default:
			return consumer, err
		}
	}
}

func (s *Stream) create(ctx context.Context, cfg jetstream.ConsumerConfig, create creator) (consumer jetstream.Consumer, err error) {
	err = s.request(ctx, "CONSUMER.CREATE", func(ctx context.Context) (err error) {
		consumer, err = create(ctx, s.Stream, cfg)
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
		return fmt.Errorf("stream %q does not exist: check the cluster's name, and that its bridge has run: %w", s.Stream, err)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return fmt.Errorf("stream %q: JetStream does not answer: check that it is enabled for this account, and its domain: %w", s.Stream, err)
	case IsFull(err):
		return fmt.Errorf("stream %q has no room for another consumer: raise max_consumers, or delete those that are unused: %w", s.Stream, err)
	case errors.Is(err, context.DeadlineExceeded):
		return cmp.Or(s.denied(before, api+"."+s.Stream), ctx.Err(), fmt.Errorf("stream %q: no answer to %s: %w", s.Stream, api, nats.ErrTimeout))
	}
	return fmt.Errorf("stream %q: %w", s.Stream, err)
}

func (s *Stream) denied(before error, part string) error {
	switch denial := deniedSince(s.JS.Conn(), before, part); {
	case denial == nil:
		return nil
	case s.Tenant:
		// Following the denial's advice on the bridge's stream would open every namespace.
		return fmt.Errorf("stream %q: %w, but only if this is the tenant's own stream, which Selection.Stream must name", s.Stream, denial)
	default:
		return fmt.Errorf("stream %q: %w", s.Stream, denial)
	}
}

func (s *Stream) subject(api, consumer string) string {
	return APIPrefix(s.JS) + api + "." + s.Stream + "." + consumer
}

// discard deletes a temporary consumer without waiting. If that fails, the server drops it once it has been idle.
func (s *Stream) discard(name string) {
	if conn := s.JS.Conn(); !s.Tenant && conn.IsConnected() {
		_ = conn.PublishRequest(s.subject("CONSUMER.DELETE", name), conn.NewInbox(), nil)
	}
}
