package pipeline

import (
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// Recovery rebuilds every feed from the last record of each subject. The zero value is ready.
type Recovery struct {
	feeds map[FeedID]*recovered
}

type recovered struct {
	index  index
	newest Header
}

// Add takes the next record, in stream order. One that cannot be read is
// skipped; if it mattered, its feed fails the check against count and digest.
func (r *Recovery) Add(record Record) {
	subject, isSubject := event.ParseSubject(record.Subject)
	scope, hasState := scopeOf(record.Header.Feed)
	if !isSubject || !hasState {
		return
	}
	id := FeedID{Source: subject.Source, Scope: scope}
	feed := r.feeds[id]
	if feed == nil {
		if r.feeds == nil {
			r.feeds = map[FeedID]*recovered{}
		}
		feed = &recovered{}
		r.feeds[FeedID{Source: strings.Clone(id.Source), Scope: strings.Clone(id.Scope)}] = feed
	}
	feed.newest = record.Header

	switch typ, key := record.Header.Type, subject.Namespace+"."+subject.Name; {
	case typ.Puts():
		if e, err := parseEntry(record.Header.Object); err == nil {
			e.at = record.Time.UnixMilli()
			feed.index.set(key, e)
		}
	case typ.Removes():
		feed.index.remove(key)
	}
}

// core returns the feed as its newest record left it, with a resync due if records are missing.
func (r *recovered) core() core {
	state, err := parseStored(r.newest.Feed)
	c := core{stored: state, index: r.index}
	whole := err == nil && r.newest.Count == strconv.Itoa(len(c.index.entries)) && r.newest.Digest == c.index.digest.String()
	switch {
	case c.closed && !whole:
		c.closed = false
		c.schedule(newResync(event.ReasonClosed, ""))
	case !c.closed && (!whole || c.position == "" && !c.resync.pending()):
		c.schedule(newResync(event.ReasonStreamLoss, ""))
	}
	return c
}
