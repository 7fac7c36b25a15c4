package history

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// generationBytes bounds each of the two generations in which a [Forms] with no Keep caches objects.
	generationBytes = 16 << 20
	// lookupsPerLoad is about how many earlier forms can be looked up, with a consumer each, in the time that it takes to read a source.
	lookupsPerLoad = 48
)

// Forms finds the form that an object had before an event. It spares most reads by caching the objects that it is shown.
// It must be shown every event of an object, in order, since the last [Forms.Reset].
type Forms struct {
	Reader log.Reader
	// Keep, if set, returns what to cache of an object, or nil. None of that is evicted. After the first few lookups in a source, that
	// source's state is read once. Without it the latest objects are cached, and the methods are safe for concurrent use.
	Keep func(*wire.Event) json.RawMessage
	// FromStart says that the events began with the log's first message, so there is nothing earlier to read.
	FromStart bool

	mu         sync.Mutex
	young, old map[wire.Key]form
	// bytes is the size of what young holds.
	bytes int
	// lookups counts those of each source. One that has reached lookupsPerLoad has been read.
	lookups map[string]int
	ahead   ahead
}

// form is an object as it was put at an offset.
type form struct {
	offset uint64
	uid    string
	body   json.RawMessage
}

// Reset empties the cache, for when events may have gone to another program.
func (f *Forms) Reset() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.young, f.old = nil, nil
}

// See caches an object event's form.
func (f *Forms) See(e *wire.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.young == nil || f.Keep == nil && f.bytes > generationBytes {
		f.young, f.old, f.bytes = map[wire.Key]form{}, f.young, 0
	}
	delete(f.young, e.Key)
	delete(f.old, e.Key)
	body := e.Object
	if f.Keep != nil {
		body = f.Keep(e)
	}
	if e.Type.Puts() && body != nil {
		// An object keeps its whole message in memory.
		f.young[e.Key], f.bytes = form{e.Offset, e.Ref.UID, body}, f.bytes+len(e.Data)+256
	}
}

func (f *Forms) cached(e *wire.Event) json.RawMessage {
	if e.Previous != nil {
		return e.Previous
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	last, ok := f.young[e.Key]
	if !ok {
		last = f.old[e.Key]
	}
	// A later offset means a repeat, or a stream that was recreated.
	if last.offset < e.Offset && last.uid == e.Ref.UID {
		return last.body
	}
	return nil
}

// Before returns the object as it stood before an event, or nil if the log no longer has that. Call it before [Forms.See].
func (f *Forms) Before(ctx context.Context, e *wire.Event) (json.RawMessage, error) {
	return f.find(ctx, e, true)
}

// kept is Before, but may return nil if Keep did not accept that form.
func (f *Forms) kept(ctx context.Context, e *wire.Event) (json.RawMessage, error) {
	return f.find(ctx, e, false)
}

func (f *Forms) find(ctx context.Context, e *wire.Event, evenUnkept bool) (json.RawMessage, error) {
	loaded := f.FromStart || f.lookups[e.Key.Source] >= lookupsPerLoad
	if body := f.cached(e); body != nil || loaded && !evenUnkept {
		return body, nil
	}
	if f.Keep == nil || loaded {
		return f.earlier(ctx, e)
	}
	if f.lookups == nil {
		f.lookups = map[string]int{}
	}
	if f.lookups[e.Key.Source]++; f.lookups[e.Key.Source] < lookupsPerLoad {
		return f.earlier(ctx, e)
	}
	if err := f.load(ctx, e); err != nil {
		return nil, err
	}
	return f.find(ctx, e, evenUnkept)
}

// load reads an event's source from its last full resync up to that event.
func (f *Forms) load(ctx context.Context, e *wire.Event) error {
	r := f.Reader.Select(e.Key.Source, "")
	floor, err := log.Try(ctx, r, func() (uint64, error) { return state.Floor(ctx, r, e.At) })
	if err != nil {
		return err
	}
	return r.Read(ctx, log.Start{Offset: floor}, e.Offset-1, func(earlier *wire.Event) error {
		if earlier.IsObject() {
			f.See(earlier)
		}
		return nil
	})
}

// earlier reads the form that an event's object had before it. It returns nil if the log no longer has that.
func (f *Forms) earlier(ctx context.Context, e *wire.Event) (json.RawMessage, error) {
	return formBefore(ctx, f.Reader, e, func() (wire.Message, error) { return f.ahead.find(ctx, f.Reader, e) })
}

// formBefore returns the object in the message that find gives, if that puts an event's object.
func formBefore(ctx context.Context, r log.Reader, e *wire.Event, find func() (wire.Message, error)) (json.RawMessage, error) {
	return log.Try(ctx, r, func() (json.RawMessage, error) {
		last, err := find()
		if err != nil || last.Msg == nil {
			return nil, err
		}
		before, err := r.Decoder().Decode(ctx, last)
		if before == nil || !before.Type.Puts() || before.Ref.UID != e.Ref.UID {
			return nil, err
		}
		return before.Object, err
	})
}
