package pipeline

import (
	"cmp"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// This file is how other goroutines ask a running feed for a resync.

// Request asks for a resync, which begins as soon as the feed is watching.
func (f *Feed) Request(full bool) {
	f.mu.Lock()
	mode := f.mode
	f.mu.Unlock()
	if full {
		mode = event.ModeFull
	}
	f.want(newResync(event.ReasonRequested, mode))
}

// NoteSchema tells the feed the hash of its resource's schema. A feed that has none yet
// stores it. Another one than it has stored means a full resync, but only if it is lasting:
// the caller has seen it for long enough to rule out API servers that disagree. It never waits.
func (f *Feed) NoteSchema(hash string, lasting bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case hash == "":
	case f.schema == "":
		f.newSchema = cmp.Or(f.newSchema, hash)
	case hash != f.schema && lasting:
		f.newSchema = hash
	default:
		f.newSchema = ""
	}
	f.interruptIfWanted()
}

func (f *Feed) want(r wire.Resync) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted = merge(f.wanted, r)
	f.interruptIfWanted()
}

func (f *Feed) interruptIfWanted() {
	if (f.wanted.Pending() || f.newSchema != "") && f.status.State == event.StateWatching {
		f.interrupt()
	}
}

func (f *Feed) takeWanted() (wanted wire.Resync, schema string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wanted, f.wanted = f.wanted, wire.Resync{}
	schema, f.newSchema = f.newSchema, ""
	return wanted, schema
}
