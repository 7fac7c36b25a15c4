package stream

import (
	"context"
	"net/url"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// This file finds resourceVersions in the stream. They are only ever compared for equality.

// feedState is a Kubewake-Feed header.
type feedState string

func (s feedState) get(key string) string { return headerField(string(s), key) }

// headerField is url.ParseQuery for one key, without the map that a scan would pay for in every message.
func headerField(header, key string) string {
	for field := range strings.SplitSeq(header, "&") {
		if name, escaped, _ := strings.Cut(field, "="); name == key {
			value, _ := url.QueryUnescape(escaped)
			return value
		}
	}
	return ""
}

func (s feedState) newest() string {
	if s.get("resync") != "" {
		return ""
	}
	return s.get("newest")
}

// Newest returns the last version that the feed had received, or "" while a resync is due or under way.
func (e *Event) Newest() string { return e.state.newest() }

// Newest is [Event.Newest] of the feed's last message.
func (fd *Feed) Newest() string { return fd.state.newest() }

// Resyncing returns the reason of the resync that was due or under way, or "". An end marker has none.
func (e *Event) Resyncing() event.Reason { return event.Reason(e.state.get("resync")) }

// Whereabouts says where a stream has a version, up to some place.
type Whereabouts struct {
	// First is the first place at which it was a feed's newest or was given to an object, or zero.
	First uint64
	// Reached means that it was a feed's newest somewhere, and not only the version of a listed object.
	Reached bool
	// Settled means that it was reached at First, and that nothing has changed since.
	Settled bool
	// From is where a [Reader.Replay] must begin to know the state at First. Messages is how many it then reads.
	From     uint64
	Messages int
}

// Locate looks for a version in the headers of all that the selection has up to a place.
func (r *Reader) Locate(ctx context.Context, version string, until uint64) (Whereabouts, error) {
	return attempt(ctx, r, func() (Whereabouts, error) {
		l := &locator{version: version, feeds: map[string]*locatedFeed{}}
		err := r.Stream.Scan(ctx, Span{Filters: r.subjects("*"), Until: until, HeadersOnly: true}, l.see)
		// A feed repeats its newest version for as long as it is quiet. So if retention
		// has taken the place where it reached that, a sibling's changes may have gone too.
		l.Settled = l.Settled && (!l.repeated || len(l.feeds) == 1)
		l.Messages = l.read - l.skipped
		return l.Whereabouts, err
	})
}

type locator struct {
	Whereabouts
	version string
	// feeds is by source token and scope.
	feeds map[string]*locatedFeed
	// listed is set once any feed has ended a list. No reader has handed out what came before that.
	listed bool
	// repeated means that the message at First may only repeat the version.
	repeated bool
	// read counts the messages so far, and skipped those before From.
	read, skipped int
}

type locatedFeed struct {
	state feedState
	// begun is the begin marker of the last full resync, and floor that of the last one that ended. Both are zero if not retained.
	begun, floor locatedBegin
}

type locatedBegin struct {
	place uint64
	// before is how many messages precede it.
	before int
}

func (l *locator) see(msg Message) error {
	state, kind := feedState(msg.Header.Get(headerFeed)), event.Type(msg.Header.Get(event.HeaderType))
	subject, _ := event.ParseSubject(msg.Subject)
	l.read++
	if state == "" {
		return nil
	}
	name := subject.Source + "/" + state.get("scope")
	fd := l.feeds[name]
	if fd == nil {
		fd = new(locatedFeed)
		l.feeds[name] = fd
	}
	reason, reached := event.Reason(state.get("resync")), state.newest() == l.version
	isObject := kind.Puts() || kind.Removes()
	changes := isObject && (kind != event.TypeSnapshot || reason != event.ReasonRetention) && (l.listed || reason != event.ReasonInitial)
	switch {
	case l.First != 0:
		l.Settled = l.Settled && !changes && reason != event.ReasonRewound
	case reached || changes && headerField(msg.Header.Get("Kubewake-Object"), "rv") == l.version:
		l.First, l.Settled, l.repeated = msg.Place, reached, !isObject && fd.state.get("gap") == ""
		l.chooseStart()
	}
	l.Reached = l.Reached || reached
	switch {
	case kind == event.TypeResyncBegin && state.get("mode") == string(event.ModeFull):
		fd.begun = locatedBegin{msg.Place, l.read - 1}
	case kind == event.TypeResyncEnd:
		fd.floor, l.listed = fd.begun, true
	}
	fd.state = state
	return nil
}

func (l *locator) chooseStart() {
	l.From, l.skipped = l.First, l.read-1
	for _, fd := range l.feeds {
		if fd.state.get("closed") == "" && fd.floor.place < l.From {
			l.From, l.skipped = fd.floor.place, fd.floor.before
		}
	}
}

// Markers returns every marker of the selection that the stream retains, oldest first.
func (r *Reader) Markers(ctx context.Context) ([]event.Marker, error) {
	return attempt(ctx, r, func() (markers []event.Marker, _ error) {
		err := r.Stream.Scan(ctx, Span{Filters: r.subjects(event.TokenResync)}, r.decoder().each(ctx, func(e *Event) error {
			if e.Marker != nil {
				markers = append(markers, *e.Marker)
			}
			return nil
		}))
		return markers, err
	})
}
