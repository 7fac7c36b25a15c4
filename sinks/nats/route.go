package nats

import (
	"errors"

	"github.com/nats-io/nats.go"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

const (
	maxBatch = 1000
	// On one replica an atomic batch has a fixed cost of some milliseconds, so a few messages are faster one by one.
	minAtomicOneReplica = 8
	// On several replicas an atomic batch is staged in memory, and a smaller fast-ingest batch is no faster.
	minIngestReplicated = 256
	// widenAfter is how many sends must succeed before batches that were made smaller are doubled.
	widenAfter = 64
	// maxSilentProbes is how often a fast-ingest probe may go unanswered before the term does without.
	maxSilentProbes = 2
)

// sendMode is how messages are sent.
type sendMode int

const (
	// sendPlain is one message, or an atomic batch.
	sendPlain sendMode = iota
	sendIngest
	// sendProbe is a fast-ingest batch of one message. A server on the way that hides the reply subject would turn a
	// longer one into pipelined writes, which have no fence. So each connection must first show that none does.
	sendProbe
)

// router chooses how the next messages are sent, and learns from how that went. It does no I/O.
type router struct {
	atomic, fast bool // the stream takes such batches
	replicas     int

	// maxAtomic is no more than the server's limit on an atomic batch, once the server has refused one.
	maxAtomic int
	// window is the most messages in any batch. A failure halves it, since servers drop what overfills their queues.
	window, successes int
	// oneByOne says that the last send was a batch that failed, which can hide the cause.
	oneByOne bool
	// proven is the number of the connection, counted from 1, that last passed a probe.
	proven       uint64
	silentProbes int
}

func newRouter(l limits) router {
	return router{atomic: l.atomic, fast: l.fast, replicas: l.replicas, maxAtomic: maxBatch, window: maxBatch}
}

// choose returns how many of the waiting messages to send on the given connection, and how.
func (r *router) choose(waiting int, connection uint64) (int, sendMode) {
	n := min(waiting, r.window)
	fast := r.fast && (r.replicas == 1 || !r.atomic || n >= minIngestReplicated)
	switch {
	case n == 1 || r.oneByOne:
		return 1, sendPlain
	case fast && r.proven != connection:
		return 1, sendProbe
	case fast:
		return n, sendIngest
	case !r.atomic || r.replicas == 1 && n < minAtomicOneReplica:
		return 1, sendPlain
	default:
		return min(n, r.maxAtomic), sendPlain
	}
}

// learn takes the outcome of a send that choose asked for.
func (r *router) learn(n int, how sendMode, connection uint64, ack pubAck, err error) {
	r.oneByOne = err != nil && (n > 1 || how == sendProbe || r.oneByOne)
	switch {
	case how == sendProbe && err == nil:
		r.fast, r.proven, r.silentProbes = ack.Batch != "", connection, 0
	case how == sendProbe && (errors.Is(err, errNoAnswer) || errors.Is(err, nats.ErrPermissionViolation)):
		r.silentProbes++
		r.fast = r.silentProbes < maxSilentProbes
	case jslog.CodeOf(err) == codeBatchTooLarge:
		r.maxAtomic = max(n/2, 1)
	case err != nil && n > 1:
		r.window, r.successes = max(n/2, 1), 0
	case err == nil && r.window < maxBatch:
		r.successes++
		if r.successes == widenAfter {
			r.window, r.successes = min(2*r.window, maxBatch), 0
		}
	}
}
