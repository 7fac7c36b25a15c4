package pipeline

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Envelopes are spliced by hand, so that an object's bytes are copied once and never parsed.

// attributes are the parts of an envelope that vary.
type attributes struct {
	id, source string
	typ        event.Type
	subject    string
	time       time.Time
	sequence   event.Sequence
}

// open appends the envelope up to the value of its data.
func (a *attributes) open(b []byte) []byte {
	b = append(append(b, `{"specversion":"1.0","id":"`...), a.id...)
	b = append(append(b, `","source":"`...), a.source...)
	b = append(append(append(b, `","type":"`...), a.typ...), '"')
	if a.subject != "" {
		b = appendString(append(b, `,"subject":`...), a.subject)
	}
	b = a.time.UTC().AppendFormat(append(b, `,"time":"`...), "2006-01-02T15:04:05.000Z")
	if a.typ == event.TypePart {
		return append(b, `","datacontenttype":"application/octet-stream","data_base64":`...)
	}
	b = append(b, `","datacontenttype":"application/json"`...)
	if a.sequence != "" {
		b = append(append(append(b, `,"sequence":"`...), a.sequence...), '"')
	}
	return append(b, `,"data":`...)
}

// beginData is a begin marker's data, which lacks the fields of an end.
type beginData struct {
	Resync event.Sequence `json:"resync"`
	Reason event.Reason   `json:"reason"`
	Mode   event.Mode     `json:"mode"`
}

// plain is the data that is not worth splicing.
type plain interface {
	string | beginData | event.Marker | event.Checkpoint | event.Heartbeat | event.Parts | event.Description | event.User
}

func appendJSON[T plain](b []byte, value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("pipeline: %T cannot be encoded: %v", value, err))
	}
	return append(b, text...)
}

func envelope[T plain](a *attributes, data T) []byte {
	return append(appendJSON(a.open(make([]byte, 0, 512)), data), '}')
}

// setObject makes an object event the message's body.
func (m *Message) setObject(a *attributes, data *event.ObjectData) {
	size := 512 + len(a.source) + 2*len(a.subject) + len(data.Ref.APIVersion) + len(data.Object) + len(data.Previous) + changesBytes(data)
	m.Body = append(appendObjectData(a.open(m.newBody(size)), data), '}')
}

func appendObjectData(b []byte, data *event.ObjectData) []byte {
	ref := &data.Ref
	b = appendString(append(b, `{"ref":{"apiVersion":`...), ref.APIVersion)
	b = appendString(append(b, `,"kind":`...), ref.Kind)
	if ref.Namespace != "" {
		b = appendString(append(b, `,"namespace":`...), ref.Namespace)
	}
	b = appendString(append(b, `,"name":`...), ref.Name)
	b = appendString(append(b, `,"uid":`...), ref.UID)
	b = append(appendString(append(b, `,"resourceVersion":`...), ref.ResourceVersion), '}')
	if data.Inferred {
		b = append(b, `,"inferred":true`...)
	}
	if data.Reason != "" {
		b = appendString(append(b, `,"reason":`...), string(data.Reason))
	}
	if data.Parts != nil {
		b = appendJSON(append(b, `,"parts":`...), *data.Parts)
	}
	if len(data.Object) > 0 {
		b = append(append(b, `,"object":`...), data.Object...)
	}
	if len(data.Previous) > 0 {
		b = append(append(b, `,"previous":`...), data.Previous...)
	}
	// Changes come last, so that nothing in their values can be taken for the object: see objectIn.
	if b = appendChanges(b, data); data.User != nil {
		b = appendJSON(append(b, `,"user":`...), *data.User)
	}
	return append(b, '}')
}

func appendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return appendJSON(b, s)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// subjectAttribute is the CloudEvents subject, in which control characters are not allowed.
func subjectAttribute(ref event.Ref) string {
	subject := words.ObjectName(ref.Namespace, ref.Name)
	if !strings.ContainsFunc(subject, unicode.IsControl) {
		return subject
	}
	var b []byte
	for _, r := range subject {
		if unicode.IsControl(r) {
			b = append(b, url.PathEscape(string(r))...)
		} else {
			b = append(b, string(r)...)
		}
	}
	return string(b)
}

// encoder turns one feed's decisions into messages.
type encoder struct {
	subjects string // "<prefix>.<cluster>.<source>."
	source   string // "/<cluster>/<source>/<scope>"
	scope    string
	limit    int
	nextID   func() string // for messages that have no sequence
}

// encode appends the messages for d, which c has just decided.
func (e *encoder) encode(messages []Message, c *core, d *decision) ([]Message, error) {
	m := Message{Header: wire.Header{
		Type:   d.typ,
		Count:  strconv.Itoa(c.index.entries.count),
		Digest: c.index.digest.String(),
		Feed:   c.Header(e.scope),
	}}
	a := attributes{source: e.source, typ: d.typ, time: c.now}
	if d.typ == event.TypeCheckpoint {
		health := c.health
		a.id, health.Checked = e.nextID(), timeOf(c.Checked)
		m.Subject, m.Body = e.subjects+e.scope+"."+event.TokenCheckpoint, envelope(&a, health)
		return append(messages, m), nil
	}
	a.sequence = event.NewSequence(c.epoch, c.Counter)
	a.id = string(a.sequence)
	switch d.typ {
	case event.TypeResyncBegin:
		m.Subject = e.subjects + e.scope + "." + event.TokenResync
		m.Body = envelope(&a, beginData{Resync: d.marker.Resync, Reason: d.marker.Reason, Mode: d.marker.Mode})
	case event.TypeResyncEnd:
		m.Subject = e.subjects + e.scope + "." + event.TokenResync
		m.Body, m.End = envelope(&a, d.marker), new(d.marker)
	default:
		if d.typ.Puts() {
			m.Header.Object = d.entry.stored().Header()
		}
		a.subject = subjectAttribute(d.data.Ref)
		m.Subject = e.subjects + d.key
		if m.setObject(&a, &d.data); m.Size() > e.limit {
			return e.split(messages, m, a, d)
		}
	}
	return append(messages, m), nil
}
