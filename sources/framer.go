package sources

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	// idleBuffer is small, since each of thousands of watches has one.
	idleBuffer = 4 << 10
	// busyBuffer is for a backlog. HTTP/2 sends the server a window update after each read.
	busyBuffer = 32 << 10
)

// framer cuts a watch's body into its events. The stock one parses each event to find its end.
type framer struct{}

func (framer) NewFrameWriter(w io.Writer) io.Writer { return w }

func (framer) NewFrameReader(body io.ReadCloser) io.ReadCloser {
	return &watchBody{body: body, frames: frameReader{in: bufio.NewReaderSize(body, idleBuffer)}}
}

// watchBody fits its buffer to the traffic.
type watchBody struct {
	body   io.ReadCloser
	frames frameReader
}

func (w *watchBody) Close() error { return w.body.Close() }

func (w *watchBody) Read(p []byte) (int, error) {
	n, err := w.frames.Read(p)
	in := w.frames.in
	// More than a line break after an event means that the next had already arrived.
	behind := in.Buffered() > 1
	switch {
	case err != nil:
	case behind && in.Size() < busyBuffer:
		w.resize(busyBuffer)
	case !behind && in.Size() > idleBuffer && n < idleBuffer/4: // such as a bookmark
		w.resize(idleBuffer)
	}
	return n, err
}

func (w *watchBody) resize(size int) {
	unread, _ := w.frames.in.Peek(w.frames.in.Buffered())
	w.frames.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(unread), w.body), size)
	_, _ = w.frames.in.Peek(len(unread)) // so that the next resize finds it all here
}

// frameReader reads JSON objects one by one. Unlike gjson, it finds their ends in text that is still arriving.
type frameReader struct {
	in                *bufio.Reader
	depth             int
	inString, escaped bool
}

// Read returns one whole JSON object, or as much as fits in p with [io.ErrShortBuffer].
func (r *frameReader) Read(p []byte) (int, error) {
	n := 0
	for n < len(p) {
		if _, err := r.in.Peek(1); err != nil {
			if errors.Is(err, io.EOF) && r.depth > 0 {
				err = io.ErrUnexpectedEOF
			}
			return 0, err
		}
		chunk, _ := r.in.Peek(min(r.in.Buffered(), len(p)-n))
		used, done := r.scan(chunk)
		n += copy(p[n:], chunk[:used])
		_, _ = r.in.Discard(used) // they are buffered
		if done {
			return n, nil
		}
	}
	return n, io.ErrShortBuffer
}

// appendFrame appends one whole JSON object to b.
func (r *frameReader) appendFrame(b []byte) ([]byte, error) {
	for {
		b = slices.Grow(b, idleBuffer)
		n, err := r.Read(b[len(b):cap(b)])
		if b = b[:len(b)+n]; !errors.Is(err, io.ErrShortBuffer) {
			return b, err
		}
	}
}

// scan returns how much of chunk belongs to the current object, and whether that ends it.
func (r *frameReader) scan(chunk []byte) (int, bool) {
	for i := 0; i < len(chunk); i++ {
		switch c := chunk[i]; {
		case r.escaped:
			r.escaped = false
		case r.inString:
			for c != '"' && c != '\\' && i+1 < len(chunk) {
				i++
				c = chunk[i]
			}
			r.inString, r.escaped = c != '"', c == '\\'
		case c == '"':
			r.inString = true
		case c == '{':
			r.depth++
		case c == '}':
			if r.depth = max(r.depth-1, 0); r.depth == 0 {
				return i + 1, true
			}
		}
	}
	return len(chunk), false
}
