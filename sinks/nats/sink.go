// Package nats writes a bridge's messages to a JetStream stream.
//
// Every write names the stream sequence that it expects, so the broker refuses
// a repeat, a reorder and a deposed writer alike.
package nats

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/pipeline"
)

// The errors that end a term. Any other error of this package is a refusal that trying again will not cure.
var (
	// ErrDeposed says that another writer has claimed the stream.
	ErrDeposed = errors.New("another writer has claimed the stream")
	// ErrStreamLost says that acknowledged messages are gone: claim again, and resync every feed.
	ErrStreamLost = errors.New("the stream has lost acknowledged messages")
	// ErrChanged says that someone changed the stream: claim again, to see what that did.
	ErrChanged = errors.New("the stream was changed")
)

// Options say which stream to claim, and how.
type Options struct {
	Stream string
	// Prefix and Cluster are the first two subject tokens.
	Prefix, Cluster string
	// Manage allows creating the stream, and setting Replicas, MaxAge and MaxBytes. A zero limit is none.
	Manage   bool
	Replicas int
	MaxAge   time.Duration
	MaxBytes int64
	// After is an epoch that the new one must be above, even if the stream has forgotten it.
	After uint64
	// Announce returns the claim's message, of at most limit bytes. previous is the last
	// writer's heartbeat, or zero. An error refuses the stream before anything is changed.
	Announce func(epoch uint64, previous event.Heartbeat, limit int) (pipeline.Message, error)
	// Held, if set, is asked right before the claim, and before the first write after a reconnect. An error puts that off.
	Held func(context.Context) error
	// OnFailure, if set, is told why the sink is stuck, with the remedy, and is told nil when that ends. It must not block.
	OnFailure func(error)
	Log       *slog.Logger
}

// Sink is a claimed stream, for one epoch. It implements [pipeline.Sink].
type Sink struct {
	api       *api
	reader    *jslog.Stream
	options   Options
	epoch     uint64
	limits    limits
	claimed   jetstream.StreamState  // as found just before the claim
	placement *jetstream.ClusterInfo // where the stream was then, if the server said
	skew      time.Duration          // this machine's clock minus the server's
	lost      bool
	stalls    []string
	// refusals counts the consumers that were refused since the claim.
	refusals int

	written   byteCounter
	oversized oversized
	last      atomic.Uint64 // the stream sequence that the next commit expects
	holes     uint64        // owned by Check

	// Owned by Commit.
	out    publisher
	router router
	// confirmed is the connection on which Held last agreed. Nothing is written on another.
	confirmed uint64
}

// Epoch returns the term's epoch.
func (s *Sink) Epoch() uint64 { return s.epoch }

// Lost reports whether the stream had been written to, but no longer held a claim.
func (s *Sink) Lost() bool { return s.lost }

// Limits returns the stream's retention limits. Zero is none.
func (s *Sink) Limits() (maxAge time.Duration, maxBytes int64) {
	return s.limits.maxAge, s.limits.maxBytes
}

// MaxMessage implements [pipeline.Sink].
func (s *Sink) MaxMessage() int { return s.limits.maxMessage }

// FilledBy returns the time since which about the given bytes have been written, or zero.
// It knows that only for a stream with a limit in bytes, and only up to that limit.
func (s *Sink) FilledBy(bytes int64) time.Time { return s.written.before(uint64(bytes)) }

// Warnings names the stream's settings that will stop all writing once it is full, each with its fix.
func (s *Sink) Warnings() []string { return s.stalls }

func (o *Options) selection() log.Selection {
	return log.Selection{Prefix: o.Prefix, Cluster: o.Cluster}
}

func (o *Options) subjects() string { return o.selection().Subject("*", "*", "*") }
