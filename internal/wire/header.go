// Package wire is the codec for what is stored: headers, envelopes and the parts of large events. The writer
// and every reader use it, and no other code parses a stored header. It does no I/O. docs/messages.md has the format.
package wire

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

// Format is the version of the stored format that this build reads and writes.
const Format = 1

// The headers that only kubewake reads. Package event has those for subscribers.
const (
	// HeaderFormat has a heartbeat's [Format].
	HeaderFormat = "Kubewake-Format"
	// HeaderBytes has a running count of about the bytes written.
	HeaderBytes = "Kubewake-Offset"
	// HeaderRemoved says on a marker about how many of its feed's removals the stream has.
	HeaderRemoved = "Kubewake-Removed"

	headerEpoch  = "Kubewake-Epoch"
	headerFeed   = "Kubewake-Feed"
	headerObject = "Kubewake-Object"
)

// ErrNewerFormat means that the stream's writer is too new for this program.
var ErrNewerFormat = errors.New("newer stream format")

// CheckFormat refuses a heartbeat of a format above [Format].
func CheckFormat(stream string, h nats.Header) error {
	if format := Number(h, HeaderFormat); format > Format {
		return fmt.Errorf("%w: stream %s has format %d, and this program reads up to format %d; upgrade it", ErrNewerFormat, stream, format, Format)
	}
	return nil
}

// Header holds the header values that a feed decides. Empty ones are not sent.
type Header struct {
	Type   event.Type
	Count  string
	Digest string
	// Feed is the feed's [FeedState] after the message.
	Feed string
	// Object is the [IndexEntry] that the message sets.
	Object string
}

// HeaderOf reads a stored message's.
func HeaderOf(h nats.Header) Header {
	return Header{event.Type(h.Get(event.HeaderType)), h.Get(event.HeaderCount), h.Get(event.HeaderDigest), h.Get(headerFeed), h.Get(headerObject)}
}

// Epoch returns a message's epoch, or zero if the message is not kubewake's.
func Epoch(h nats.Header) uint64 {
	const digits = 13
	if len(h.Get(headerEpoch)) != digits {
		return 0
	}
	return Number(h, headerEpoch)
}

// Number returns a numeric header, or zero.
func Number(h nats.Header, key string) uint64 {
	if value := h.Get(key); value != "" { // the error for an empty one would be allocated for most messages
		if n, err := strconv.ParseUint(value, 10, 63); err == nil {
			return n
		}
	}
	return 0
}

// HeaderWriter fills one NATS header again for each message, without allocating.
type HeaderWriter struct {
	Header nats.Header
	values [16]string
}

// Reset starts the next message's header.
func (w *HeaderWriter) Reset(h *Header, epoch string) {
	if w.Header == nil {
		w.Header = make(nats.Header, len(w.values))
	}
	clear(w.Header)
	w.Add("Content-Type", event.ContentType)
	w.Add(event.HeaderType, string(h.Type))
	w.Add(headerEpoch, epoch)
	w.Add(event.HeaderCount, h.Count)
	w.Add(event.HeaderDigest, h.Digest)
	w.Add(headerFeed, h.Feed)
	w.Add(headerObject, h.Object)
	if h.Type == event.TypeHeartbeat {
		w.AddNumber(HeaderFormat, Format)
	}
}

// Add adds a value, unless it is empty.
func (w *HeaderWriter) Add(key, value string) {
	if n := len(w.Header); value != "" {
		w.values[n] = value
		w.Header[key] = w.values[n : n+1]
	}
}

// AddNumber adds a number.
func (w *HeaderWriter) AddNumber(key string, n uint64) { w.Add(key, strconv.FormatUint(n, 10)) }
