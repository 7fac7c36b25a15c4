package sources

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

const (
	// idleBuffer is small, since each of thousands of watches has one.
	idleBuffer = 4 << 10
	// busyBuffer is for a backlog. HTTP/2 sends the server a window update after each read.
	busyBuffer = 64 << 10
)

// newDecoder returns one that finds the end of a value and validates it in one pass. It takes what encoding/json takes.
func newDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// eachMember reads one JSON object. visit must read the member's value.
func eachMember(d *jsontext.Decoder, visit func(name string) error) error {
	if open, err := d.ReadToken(); err != nil {
		return readError(err)
	} else if open.Kind() != '{' {
		return errNotAList
	}
	for {
		name, err := d.ReadToken()
		if err != nil || name.Kind() == '}' {
			return readError(err)
		}
		if err := visit(name.String()); err != nil {
			return err
		}
	}
}

// readError returns the connection's own error, which client-go looks for, and never the decoder's, which quotes the response.
func readError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return io.ErrUnexpectedEOF
	}
	if _, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return errNotJSON
	}
	return cmp.Or(errors.Unwrap(err), err)
}

// framer cuts a watch's body into its events. A frame is the event's object, a line break and its type, so that the codec need not parse it again.
type framer struct{}

func (framer) NewFrameWriter(w io.Writer) io.Writer { return w }

func (framer) NewFrameReader(body io.ReadCloser) io.ReadCloser {
	w := &watchBody{ReadCloser: body, in: bufio.NewReaderSize(body, idleBuffer)}
	w.events = newDecoder(w.in)
	return w
}

type watchBody struct {
	io.ReadCloser
	in     *bufio.Reader
	events *jsontext.Decoder
	// unread is what Read has yet to return of frame.
	frame, unread []byte
}

// Read returns one whole frame, or as much as fits in p with [io.ErrShortBuffer].
func (w *watchBody) Read(p []byte) (int, error) {
	if len(w.unread) == 0 {
		if err := w.nextFrame(); err != nil {
			return 0, err
		}
	}
	n := copy(p, w.unread)
	if w.unread = w.unread[n:]; len(w.unread) > 0 {
		return n, io.ErrShortBuffer
	}
	w.fitBuffers()
	return n, nil
}

func (w *watchBody) nextFrame() error {
	var typ string
	w.frame = w.frame[:0]
	err := eachMember(w.events, func(name string) error {
		value, err := w.events.ReadValue()
		switch name {
		case "type":
			typ = gjson.ParseBytes(value).Str
		case "object":
			w.frame = append(w.frame[:0], value...)
		}
		return readError(err)
	})
	if err == nil {
		w.frame = append(append(w.frame, '\n'), typ...)
		w.unread = w.frame
	}
	return err
}

// fitBuffers makes them large behind a backlog, and small again after a small event such as a bookmark.
func (w *watchBody) fitBuffers() {
	// More than a line break after an event means that the next had already arrived.
	behind := len(w.events.UnreadBuffer())+w.in.Buffered() > 1
	var size int
	switch {
	case behind && w.in.Size() < busyBuffer:
		size = busyBuffer
	case !behind && len(w.frame) < idleBuffer/4 && (w.in.Size() > idleBuffer || cap(w.frame) > idleBuffer):
		size, w.frame, w.unread = idleBuffer, nil, nil
	default:
		return
	}
	buffered, _ := w.in.Peek(w.in.Buffered())
	ahead := slices.Concat(w.events.UnreadBuffer(), buffered)
	w.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(ahead), w.ReadCloser), max(size, len(ahead)))
	_, _ = w.in.Peek(len(ahead)) // so that the next call finds it all here
	w.events = newDecoder(w.in)
}
