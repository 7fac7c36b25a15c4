package serve

import (
	"errors"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// chunkBytes is how much is gathered before it is sent.
const chunkBytes = 128 << 10

// chunks lends buffers, so that a watcher with nothing to send holds none.
var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// output is the body of a successful answer. After a failed send it drops what it is given.
type output struct {
	w       http.ResponseWriter
	control *http.ResponseController
	// chunk is nil, or has used bytes that wait to be sent.
	chunk *[chunkBytes]byte
	used  int
	// sends counts the chunks so far, and flushed those up to the last flush. That is -1 until the header has gone.
	sends, flushed int
	err            error
	aborted        atomic.Bool
}

func newOutput(w http.ResponseWriter) *output {
	w.Header().Set("Content-Type", mediaJSON)
	return &output{w: w, control: http.NewResponseController(w), flushed: -1}
}

// write adds data and then the texts.
func (o *output) write(data []byte, texts ...string) {
	add(o, data)
	for _, text := range texts {
		add(o, text)
	}
}

func add[T string | []byte](o *output, data T) {
	for len(data) > 0 && o.err == nil {
		if o.chunk == nil {
			o.chunk, _ = chunks.Get().(*[chunkBytes]byte)
		}
		n := copy(o.chunk[o.used:], data)
		o.used, data = o.used+n, data[n:]
		if o.used == chunkBytes {
			o.send()
		}
	}
}

func (o *output) send() {
	if o.chunk == nil {
		return
	}
	_ = o.control.SetWriteDeadline(time.Now().Add(writeTimeout)) // If that fails, so does the write.
	if o.aborted.Load() {
		o.abort()
	}
	_, o.err = o.w.Write(o.chunk[:o.used])
	chunks.Put(o.chunk)
	o.chunk, o.used = nil, 0
	o.sends++
}

// abort makes the send that is under way time out, and every later one. Any goroutine may call it.
func (o *output) abort() {
	o.aborted.Store(true)
	_ = o.control.SetWriteDeadline(time.Now())
}

// flush sends what waits, and reports whether there was anything.
func (o *output) flush() bool {
	o.send()
	if o.sends == o.flushed || o.err != nil {
		return false
	}
	o.flushed, o.err = o.sends, o.control.Flush()
	return o.sends > 0
}

// close also gives the end of the body its time to be sent, however long a watch has been quiet.
func (o *output) close() {
	o.send()
	if o.err == nil {
		_ = o.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	}
}

func (o *output) timedOut() bool { return errors.Is(o.err, os.ErrDeadlineExceeded) }
