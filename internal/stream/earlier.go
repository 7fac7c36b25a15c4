package stream

import (
	"context"
	"encoding/json"
	"sync"
)

// Earlier returns the object as it stood before an event, or nil if the stream no longer has that.
func (r *Reader) Earlier(ctx context.Context, e *Event) (json.RawMessage, error) {
	return attempt(ctx, r, func() (json.RawMessage, error) {
		var before *Event
		err := r.Stream.searchBack(ctx, []string{e.Address}, e.Place, func(msg Message) error {
			if found, _ := parse(msg); found != nil && found.IsObject() {
				before = found
			}
			return nil
		}, func() bool { return before != nil })
		if err != nil || before == nil || !before.Type.Puts() || before.Ref.UID != e.Ref.UID {
			return nil, err
		}
		if before.Parts != nil {
			err = r.decoder().join(ctx, before)
		}
		return before.Object, err
	})
}

// generationBytes bounds each of the two generations in which a [Forms] remembers objects.
const generationBytes = 16 << 20

// Forms finds the earlier forms of a run of events, and spares most reads by remembering the objects that it was shown lately.
// It must be shown every event of an object, in order, since the last [Forms.Reset]. It is safe for concurrent use.
type Forms struct {
	Reader *Reader

	mu         sync.Mutex
	young, old map[Key]form
	// bytes is the size of what young holds.
	bytes int
}

// Reset forgets all objects, for when events may have gone to another program.
func (f *Forms) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.young, f.old = nil, nil
}

// form is an object as it was put at a place.
type form struct {
	place uint64
	uid   string
	body  json.RawMessage
}

// Before returns the object as it stood before an event, or nil if the stream no longer has that. Call it before [Forms.See].
func (f *Forms) Before(ctx context.Context, e *Event) (json.RawMessage, error) {
	if e.Previous != nil {
		return e.Previous, nil
	}
	f.mu.Lock()
	last, ok := f.young[e.Key]
	if !ok {
		last = f.old[e.Key]
	}
	f.mu.Unlock()
	// A later place means a repeat, or a stream that was recreated.
	if last.body != nil && last.place < e.Place && last.uid == e.Ref.UID {
		return last.body, nil
	}
	return f.Reader.Earlier(ctx, e)
}

// See remembers an object event.
func (f *Forms) See(e *Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.young == nil || f.bytes > generationBytes {
		f.young, f.old, f.bytes = map[Key]form{}, f.young, 0
	}
	seen := form{place: e.Place, uid: e.Ref.UID}
	if e.Type.Puts() {
		seen.body = e.Object
	}
	// An object keeps its whole message in memory, and even a removal takes room.
	f.bytes += len(e.Data) + 256
	f.young[e.Key] = seen
}
