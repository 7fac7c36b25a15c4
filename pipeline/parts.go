package pipeline

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// partOverhead is more than a part needs beside its piece and two copies of the feed's subject.
	partOverhead = 512
	// stubOverhead is more than a large event needs beside its list of parts, with its name cut.
	stubOverhead = 4096
)

func (e *encoder) pieceSize() int {
	return base64.StdEncoding.DecodedLen(e.limit - partOverhead - 2*len(e.subjects))
}

// capacity is the largest data whose list of parts still fits in one message.
func (e *encoder) capacity() int {
	const namespaceAndName = 100
	return (e.limit - stubOverhead) / (len(e.subjects) + namespaceAndName) * e.pieceSize()
}

func (e *encoder) tooLarge(size int) error {
	return fmt.Errorf("an event of %d bytes does not fit even in parts of %d: raise the server's max_payload or the stream's max_msg_size", size, e.limit)
}

// split appends m's data as parts, and then m with a list of them in its place.
func (e *encoder) split(messages []Message, m Message, a attributes, d *decision) ([]Message, error) {
	whole := appendObjectData(m.Body[:0], &d.data)
	sum := sha256.Sum256(whole)
	parts := event.Parts{Size: len(whole), SHA256: hex.EncodeToString(sum[:])}
	namespace, name, _ := strings.Cut(d.key, ".")
	for size := e.pieceSize(); len(whole) > 0; {
		piece := whole[:min(size, len(whole))]
		whole = whole[len(piece):]
		subject := e.subjects + namespace + "." + event.TokenPart + wire.PartName(&parts, len(parts.Subjects)+1)
		parts.Subjects = append(parts.Subjects, subject)
		part := attributes{id: e.nextID(), source: a.source, typ: event.TypePart, time: a.time}
		body := part.open(make([]byte, 0, partOverhead+len(a.source)+base64.StdEncoding.EncodedLen(len(piece))))
		body = append(base64.StdEncoding.AppendEncode(append(body, '"'), piece), `"}`...)
		messages = append(messages, Message{Subject: subject, Header: wire.Header{Type: event.TypePart}, Body: body})
	}

	if d.typ.Puts() {
		stored := d.entry.stored()
		stored.LastPart = wire.PartName(&parts, len(parts.Subjects))
		m.Header.Object = stored.Header()
	}
	stub := event.ObjectData{Ref: d.data.Ref, Inferred: d.data.Inferred, Reason: d.data.Reason, Parts: &parts}
	if m.setObject(&a, &stub); m.Size() > e.limit {
		// The name itself is too long. The parts have it whole.
		stub.Ref.Name = name
		a.subject = subjectAttribute(stub.Ref)
		m.setObject(&a, &stub)
	}
	if m.Size() > e.limit {
		return nil, e.tooLarge(parts.Size)
	}
	return append(messages, m), nil
}
