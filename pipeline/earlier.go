package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"strconv"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// This file finds the form that was published before an event, and says how the two differ.

// prefetched is what was looked up for a change before the feed accepted it. Any field may be zero.
type prefetched struct {
	managedFields []byte
	// entry is the object's, from before the change.
	entry entry
	// body is the last message of the object's subject, as it was read ahead.
	body []byte
	// object is that of an earlier change that waited together with this one. Only entry can say whether it was published.
	object []byte
}

// lastBody returns the body of a subject's newest message, which may still be queued, or nil.
func (f *Feed) lastBody(ctx context.Context, subject string) ([]byte, error) {
	if body, queued := f.writer.queue.last(&f.lane, subject); queued {
		return body, nil
	}
	return f.writer.sink.Last(ctx, subject)
}

// lastPublished returns the data of the last event of a decision's object. It uses what was read ahead, if anything was.
func (f *Feed) lastPublished(ctx context.Context, d *decision) (_ event.ObjectData, err error) {
	subject, modified, known := f.encoder.subjects+d.key, d.typ == event.TypeModified, &f.current
	var body []byte
	if modified {
		if known.entry.is(known.object) {
			return event.ObjectData{Ref: d.data.Ref, Object: known.object}, nil
		}
		body = known.body
	}
	if body == nil {
		if body, err = f.lastBody(ctx, subject); err != nil {
			return event.ObjectData{}, err
		}
	}
	if object := known.entry.objectIn(body, d.key); modified && object != nil {
		return event.ObjectData{Ref: d.data.Ref, Object: object}, nil
	}
	// What is missing or is not kubewake's gives empty data, not an error.
	last, foreign := wire.Parse(wire.Bare(subject, body))
	if foreign != nil || !json.Valid(body) { // Parse does not look inside the object, which is about to be published again.
		return event.ObjectData{}, nil //nolint:nilerr // See above.
	}
	if last.Parts != nil {
		_, err = last.Join(func(subject string) ([]byte, error) {
			body, err := f.lastBody(ctx, subject)
			return wire.Piece(wire.Bare(subject, body)), err
		})
	}
	return last.ObjectData, err
}

// is reports whether an object is the form that the entry stands for.
func (e entry) is(object []byte) bool { return len(object) > 0 && checksum(object) == e.sum }

// objectIn returns the entry's object from its message without parsing that, since the entry tells its
// length and checksum. It returns nil for any other message, and for one that came in parts.
func (e entry) objectIn(body []byte, key string) []byte {
	_, rest, _ := bytes.Cut(body, []byte(`,"object":`))
	length := int(e.size) - 3*len(key) - recordOverhead
	if length <= 0 || length > len(rest) || !e.is(rest[:length]) {
		return nil
	}
	return rest[:length]
}

// addChanges adds the changes and managers to an event, if the feed asks for them. earlier is nil for an added object.
func (f *Feed) addChanges(d *decision, earlier []byte) {
	if f.options.Changes == nil {
		return
	}
	data := &d.data
	f.options.Changes(data, earlier, f.current.managedFields)
	if len(data.Object)+len(data.Previous)+len(data.Ref.Name)+changesBytes(data) > f.encoder.capacity()-stubOverhead {
		data.Changes, data.ChangesOmitted, data.Managers = data.Changes[:0], data.ChangesOmitted+len(data.Changes), nil
	}
}

// changesBytes is at least what appendChanges appends.
func changesBytes(data *event.ObjectData) (size int) {
	const perEscape, perItem = len(`\u0000`), 64
	for _, c := range data.Changes {
		size += perItem + perEscape*(len(c.Path)+len(c.Manager)) + len(c.From) + len(c.To)
	}
	for _, manager := range data.Managers {
		size += perItem + perEscape*len(manager)
	}
	return size
}

// appendChanges appends the members of an event's data that describe its changes.
func appendChanges(b []byte, data *event.ObjectData) []byte {
	if data.Changes != nil {
		b = append(b, `,"changes":[`...)
		for i := range data.Changes {
			b = appendChange(appendComma(b, i), &data.Changes[i])
		}
		b = append(b, ']')
	}
	if data.ChangesOmitted > 0 {
		b = strconv.AppendInt(append(b, `,"changesOmitted":`...), int64(data.ChangesOmitted), 10)
	}
	if len(data.Managers) > 0 {
		b = append(b, `,"managers":[`...)
		for i, manager := range data.Managers {
			b = appendString(appendComma(b, i), manager)
		}
		b = append(b, ']')
	}
	return b
}

func appendChange(b []byte, c *event.Change) []byte {
	b = appendString(append(b, `{"path":`...), c.Path)
	if len(c.From) > 0 {
		b = append(append(b, `,"from":`...), c.From...)
	}
	if len(c.To) > 0 {
		b = append(append(b, `,"to":`...), c.To...)
	}
	if c.Manager != "" {
		b = appendString(append(b, `,"manager":`...), c.Manager)
	}
	return append(appendFlag(b, `,"cut":true`, c.Cut), '}')
}

func appendFlag(b []byte, field string, set bool) []byte {
	if !set {
		return b
	}
	return append(b, field...)
}

func appendComma(b []byte, index int) []byte { return appendFlag(b, ",", index > 0) }
