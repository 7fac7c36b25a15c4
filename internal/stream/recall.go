package stream

import (
	"context"
	"encoding/json"
)

// lookupsPerLoad is about how many earlier forms can be looked up, with a consumer each, in the time that it takes to read a source.
const lookupsPerLoad = 48

// Recall finds the earlier forms of a run of events that may touch many objects. It looks up the first few of
// each source one by one, and then reads that source's state once. It holds the last form of each live object
// that Keep accepts, and nothing of any other. It must be shown every event of the run, and is not safe for concurrent use.
type Recall struct {
	Reader *Reader
	Keep   func(*Event) bool
	// FromStart says that the run began with the stream's first message, so there is nothing earlier to load.
	FromStart bool

	forms map[Key]form
	// lookups counts those of each source. One that has reached lookupsPerLoad has been loaded.
	lookups map[string]int
}

// Kept returns the object as it stood before an event. It may return nil if Keep did not accept that form. Call it before [Recall.See].
func (c *Recall) Kept(ctx context.Context, e *Event) (json.RawMessage, error) {
	if body := c.held(e); body != nil || c.loaded(e.Key.Source) {
		return body, nil
	}
	if c.lookups == nil {
		c.lookups = map[string]int{}
	}
	c.lookups[e.Key.Source]++
	if !c.loaded(e.Key.Source) {
		return c.Reader.Earlier(ctx, e)
	}
	err := c.load(ctx, e)
	return c.held(e), err
}

// Before returns the object as it stood before an event, or nil if the stream no longer has that. Call it before [Recall.See].
func (c *Recall) Before(ctx context.Context, e *Event) (json.RawMessage, error) {
	wasLoaded := c.loaded(e.Key.Source)
	body, err := c.Kept(ctx, e)
	if lookedUp := !wasLoaded && !c.loaded(e.Key.Source); body != nil || err != nil || lookedUp {
		return body, err
	}
	return c.Reader.Earlier(ctx, e)
}

// See remembers an object event.
func (c *Recall) See(e *Event) {
	if c.forms == nil {
		c.forms = map[Key]form{}
	}
	if e.Type.Puts() && c.Keep(e) {
		c.forms[e.Key] = form{place: e.Place, uid: e.Ref.UID, body: e.Object}
	} else {
		delete(c.forms, e.Key)
	}
}

func (c *Recall) loaded(source string) bool {
	return c.FromStart || c.lookups[source] >= lookupsPerLoad
}

func (c *Recall) held(e *Event) json.RawMessage {
	if e.Previous != nil {
		return e.Previous
	}
	if last := c.forms[e.Key]; last.place < e.Place && last.uid == e.Ref.UID {
		return last.body
	}
	return nil
}

// load reads an event's source from its last full resync up to that event.
func (c *Recall) load(ctx context.Context, e *Event) error {
	r := c.Reader.Select(e.Key.Source, "")
	return r.retry(ctx, func(func()) error {
		// In the middle of a full resync the floor is still that of the one before, which has the forms that this one replaces.
		m, err := r.moment(ctx, e.At())
		if err != nil || e.Place == 1 {
			return err
		}
		span := Span{Filters: r.filters(), Start: FromPlace(m.from), Until: e.Place - 1}
		return r.Stream.Scan(ctx, span, r.decoder().each(ctx, func(earlier *Event) error {
			if earlier.IsObject() {
				c.See(earlier)
			}
			return nil
		}))
	})
}
