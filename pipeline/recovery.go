package pipeline

import (
	"slices"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Recovery rebuilds every feed from the last record of each subject. The zero value is ready.
type Recovery struct {
	// Unclean says that the last writer did not stop cleanly, so the stream may have lost its newest messages.
	Unclean bool

	feeds map[FeedID]*recovered
	parts map[event.Subject]bool
}

type recovered struct {
	index  index
	newest wire.Header
	churn  churn                    // what the feed wrote since its floor
	large  map[string]event.Subject // for each live object that has parts, their subject with the last one's name
}

// Add takes a feed's next record. For each feed it must be given, in stream order, the last record of each
// subject, or every record from the begin marker of its last finished full resync. One that cannot be read is
// skipped; if it mattered, its feed fails the check against count and digest.
func (r *Recovery) Add(record Record) {
	if r.feeds == nil {
		r.feeds, r.parts = map[FeedID]*recovered{}, map[event.Subject]bool{}
	}
	subject, isSubject := event.ParseSubject(record.Subject)
	if record.Header.Type == event.TypePart {
		r.parts[subject] = true
	}
	scope, hasState := wire.Scope(record.Header.Feed)
	if !isSubject || !hasState {
		return
	}
	id := FeedID{Source: subject.Source, Scope: scope}
	feed := r.feeds[id]
	if feed == nil {
		feed = &recovered{large: map[string]event.Subject{}}
		r.feeds[FeedID{Source: strings.Clone(id.Source), Scope: strings.Clone(id.Scope)}] = feed
	}
	feed.newest = record.Header
	feed.churn.noteRecovered(&record)

	key := subject.Namespace + "." + subject.Name
	delete(feed.large, key)
	switch typ := record.Header.Type; {
	case typ.Puts():
		if e, err := wire.ParseEntry(record.Header.Object); err == nil {
			feed.index.set(key, entry{version: e.UID + "/" + e.Version, hash: e.Hash, at: record.Time.UnixMilli(), size: e.Size, sum: e.Sum})
			if subject.Name = e.LastPart; e.LastPart != "" {
				feed.large[key] = subject
			}
		}
	case typ.Removes():
		feed.index.remove(key)
	}
}

// hasParts reports whether the stream has the given part and all before it.
func (r *Recovery) hasParts(part event.Subject) bool {
	return !slices.ContainsFunc(wire.PartNames(part.Name), func(name string) bool {
		part.Name = event.TokenPart + name
		return !r.parts[part]
	})
}

// core returns a feed as its newest record left it, with a resync due if records are missing.
func (r *Recovery) core(feed *recovered) core {
	state, err := wire.ParseFeed(feed.newest.Feed)
	c := core{FeedState: state, index: feed.index}
	c.Unclean = c.Unclean || r.Unclean
	whole := err == nil && feed.newest.Count == strconv.Itoa(c.index.entries.count) && feed.newest.Digest == c.index.digest.String()
	for _, last := range feed.large {
		whole = whole && r.hasParts(last)
	}
	switch {
	case c.Closed && !whole:
		c.Closed = false
		c.schedule(newResync(event.ReasonClosed, ""))
	case !c.Closed && (!whole || c.Position == "" && !c.Resync.Pending()):
		c.schedule(newResync(event.ReasonStreamLoss, ""))
	}
	return c
}
