package pipeline

import (
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Describing reports whether a description still waits to be committed. A caller
// that holds back further ones meanwhile cannot fill the queue during an outage.
func (w *Writer) Describing() bool { return w.queue.holds(&w.heartbeats, event.TypeDescription) }

// Describe queues the description of the source with the given token. It never waits. Of one that is too large for
// a message, it leaves out what came from the CRD. It fails if that is not enough, since the rest must be whole to be true.
func (w *Writer) Describe(source string, d event.Description) error {
	o := w.options
	a := attributes{id: w.nextID(), source: "/" + o.Cluster + "/" + source + "/" + event.TokenAll, typ: event.TypeDescription, time: time.Now()}
	subject := event.Subject{Prefix: o.Prefix, Cluster: o.Cluster, Source: source, Namespace: event.TokenAll, Name: event.TokenDescription}
	m := Message{Subject: subject.String(), Header: wire.Header{Type: event.TypeDescription}, Body: envelope(&a, d)}
	if m.Size() > min(w.sink.MaxMessage(), maxHeartbeat) {
		d.Columns, d.SelectableFields = nil, nil
		m.Body = envelope(&a, d)
	}
	if m.Size() > w.sink.MaxMessage() {
		return fmt.Errorf("it takes %d bytes, and a message may have %d: raise the server's max_payload or the stream's max_msg_size", m.Size(), w.sink.MaxMessage())
	}
	w.queue.push(&w.heartbeats, []Message{m})
	return nil
}
