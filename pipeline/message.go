package pipeline

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Sink is the stream, already claimed. It retries what can be retried, so an
// error ends the writer's term.
type Sink interface {
	// Commit appends the messages, in order and once. It must not keep their bodies.
	Commit(ctx context.Context, batch []Message) error
	// Last returns the body of a subject's last message, or nil.
	Last(ctx context.Context, subject string) ([]byte, error)
	// MaxMessage is the largest [Message.Size] that Commit takes.
	MaxMessage() int
}

// Message is an event as it is stored.
type Message struct {
	Subject string
	Header  wire.Header
	Body    []byte
	// End is the data of a resync.end, for those who count them.
	End *event.Marker
	// buffer, if set, holds Body, and is used again after the commit.
	buffer *[]byte
}

// Bodies would be most of a busy bridge's garbage. Each pool has buffers of a power of two, up to 64 KiB.
var bodyPools [17]sync.Pool

// newBody returns an empty body with room for so many bytes.
func (m *Message) newBody(size int) []byte {
	class := bits.Len(uint(size))
	if class >= len(bodyPools) {
		return make([]byte, 0, size)
	}
	if m.buffer, _ = bodyPools[class].Get().(*[]byte); m.buffer == nil {
		m.buffer = new(make([]byte, 0, 1<<class))
	}
	return *m.buffer
}

func (m *Message) releaseBody() {
	if m.buffer != nil {
		bodyPools[bits.Len(uint(cap(*m.buffer)-1))].Put(m.buffer)
	}
}

// Size counts the subject, the header values and the body.
func (m *Message) Size() int {
	h := &m.Header
	return len(m.Subject) + len(h.Type) + len(h.Count) + len(h.Digest) + len(h.Feed) + len(h.Object) + len(m.Body)
}

// Record is a stored message without its body.
type Record struct {
	Subject string
	Header  wire.Header
	// Time is when it was stored, by this machine's clock.
	Time time.Time
}

// FeedID names a feed by its subject tokens.
type FeedID struct {
	Source, Scope string
}

// String returns "<source>/<scope>".
func (id FeedID) String() string { return id.Source + "/" + id.Scope }
