package pipeline

import (
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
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
	newest Header
	churn  churn                    // what the feed wrote since its floor
	large  map[string]event.Subject // the last part of each live object that has parts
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
	scope, hasState := scopeOf(record.Header.Feed)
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
	feed.churn.recall(&record)

	key := subject.Namespace + "." + subject.Name
	delete(feed.large, key)
	switch typ := record.Header.Type; {
	case typ.Puts():
		if _, last, ok := strings.Cut(record.Header.Object, partsField); ok {
			last, _, _ = strings.Cut(last, "&")
			subject.Name = event.TokenPart + last
			feed.large[key] = subject
		}
		if e, err := parseEntry(record.Header.Object); err == nil {
			e.at = record.Time.UnixMilli()
			feed.index.set(key, e)
		}
	case typ.Removes():
		feed.index.remove(key)
	}
}

// hasParts reports whether the stream has the given part and all before it.
func (r *Recovery) hasParts(part event.Subject) bool {
	stem := strings.TrimRight(part.Name, "0123456789")
	n, _ := strconv.Atoi(part.Name[len(stem):])
	for ; n > 0; n-- {
		if part.Name = stem + strconv.Itoa(n); !r.parts[part] {
			return false
		}
	}
	return true
}

// core returns a feed as its newest record left it, with a resync due if records are missing.
func (r *Recovery) core(feed *recovered) core {
	state, err := parseStored(feed.newest.Feed)
	c := core{stored: state, index: feed.index}
	c.unclean = c.unclean || r.Unclean
	whole := err == nil && feed.newest.Count == strconv.Itoa(len(c.index.entries)) && feed.newest.Digest == c.index.digest.String()
	for _, last := range feed.large {
		whole = whole && r.hasParts(last)
	}
	switch {
	case c.closed && !whole:
		c.closed = false
		c.schedule(newResync(event.ReasonClosed, ""))
	case !c.closed && (!whole || c.position == "" && !c.resync.pending()):
		c.schedule(newResync(event.ReasonStreamLoss, ""))
	}
	return c
}
