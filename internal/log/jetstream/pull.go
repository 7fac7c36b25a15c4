package jetstream

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wait"
)

// This file decides how much a cursor asks for at once.

const (
	// Pulls start small and grow, so that a reader that wants only a few messages is not sent megabytes.
	firstBatch    = 64
	batchMessages = 4096
	batchBytes    = 4 << 20
	pullExpiry    = 2 * time.Second
	// listBytes is the most that a pull without a byte limit can bring. A server drops a client that is 64 MiB behind.
	listBytes  = 48 << 20
	listExpiry = 5 * time.Second
	// pullGrace is how long a pull may stay silent after the server should have said that it expired,
	// and how long a new consumer may take to listen for pulls.
	pullGrace   = 3 * time.Second
	listenPause = 20 * time.Millisecond
)

func (c *cursor) expiry() time.Duration {
	if c.listing() {
		return within(listExpiry, c.info.Config.MaxRequestExpires)
	}
	return within(pullExpiry, c.info.Config.MaxRequestExpires)
}

// within lowers a value to a limit of the server's, for which zero means none.
func within[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

func (c *cursor) pull() error {
	if c.expected > 0 {
		return nil
	}
	conn, cfg := c.stream.JS.Conn(), &c.info.Config
	// A reader with many filters often wants one message of each, and needs one more to see that it is past its end.
	batch, maxBytes := min(max(firstBatch, len(cfg.FilterSubjects)+1)<<min(2*c.pulls, 16), batchMessages), 0
	switch largest := int(max(conn.MaxPayload(), 1)); {
	case !c.listing():
		maxBytes = within(max(batchBytes, 2*largest), cfg.MaxRequestMaxBytes)
	case !cfg.HeadersOnly && !isOutline(cfg):
		batch = min(max(listBytes/largest, 1), batch)
	}
	c.pulls++
	c.expected = within(within(batch, c.limit), cfg.MaxRequestBatch)
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, c.expected, maxBytes, c.expiry())
	return conn.PublishRequest(c.stream.subject("CONSUMER.MSG.NEXT", c.info.Name), c.inbox+strconv.Itoa(c.pulls), request)
}

// repeatFirstPull follows a first pull that reached nobody. In a busy cluster, the answer that a consumer was made
// can overtake the news that it listens. Making another consumer would only run the same race again.
func (c *cursor) repeatFirstPull(ctx context.Context) error {
	if !wait.Sleep(ctx, listenPause) {
		return ctx.Err()
	}
	c.pulls, c.expected = 0, 0
	return c.pull()
}

// isOutline reports whether a consumer reads only markers, checkpoints, descriptions and heartbeats, which are small.
func isOutline(cfg *jetstream.ConsumerConfig) bool {
	for filter := range strings.FieldsSeq(cfg.FilterSubject + " " + strings.Join(cfg.FilterSubjects, " ")) {
		subject, _ := event.ParseSubject(filter)
		if subject.Name != event.TokenResync && subject.Name != event.TokenCheckpoint && subject.Name != event.TokenDescription && subject.Source != event.TokenBridge {
			return false
		}
	}
	return cfg.FilterSubject != "" || len(cfg.FilterSubjects) > 0
}
