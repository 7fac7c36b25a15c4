package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Cause is the kind of a [Problem].
type Cause string

// The outages, in which changes were not stored as they happened. The first four are the bridge's, and the rest one feed's.
const (
	// BridgeStopped means that it shut down cleanly, and BridgeLost that it ended without a last heartbeat.
	BridgeStopped Cause = "stopped"
	BridgeLost    Cause = "lost"
	// BridgeSilent means that nothing came from it, and that it may have been running all the while.
	BridgeSilent Cause = "silent"
	// BridgeFailing means that it runs, and reports an error.
	BridgeFailing Cause = "error"
	FeedFailing   Cause = "failing"
	FeedClosed    Cause = "closed"
	// FeedGap means that a list showed afterwards that the feed had missed changes.
	FeedGap Cause = "gap"
)

// The causes for which a state may lack objects.
const (
	// NoFeed means that nothing followed the source, and NotListed that its feed had not finished a list.
	NoFeed    Cause = "noFeed"
	NotListed Cause = "notListed"
	// InResync means that a feed was in a resync that changes its objects, and InRefresh in one that may not.
	InResync  Cause = "resync"
	InRefresh Cause = "refresh"
	// Removed means that retention or a purge has taken messages, and WentBack that the stream was restored from a backup.
	Removed  Cause = "removed"
	WentBack Cause = "wentBack"
	// BeforeStart means that the log has nothing from that time.
	BeforeStart Cause = "beforeStart"
	// Unknown means that the reader cannot tell, or not yet.
	Unknown Cause = "unknown"
)

// Problem is one reason why an answer may differ from the cluster's. It is the one answer to "is this complete, and why not?".
type Problem struct { //nolint:errname // It is most often a plain value.
	Cause Cause
	// Feed has only a Cluster if the problem concerns all of that.
	Feed wire.Key
	// From is when an outage began, and To when it ended, or zero while it lasts. Both are zero for a problem of the moment that was read.
	From, To time.Time
	// Detail is an error's text or a resync's reason. For the last four causes it is the whole sentence.
	Detail string
}

// Severity says what a problem does to an answer.
type Severity int

// The severities.
const (
	// Unsettled leaves the answer right, unless the resync finds a difference.
	Unsettled Severity = iota
	// Stale leaves the answer the newest that there is, but the cluster may have moved on.
	Stale
	// Incomplete means that the answer may not be what was asked for.
	Incomplete
)

// Severity returns the problem's.
func (p Problem) Severity() Severity {
	switch {
	case p.Cause == InRefresh:
		return Unsettled
	case p.From.IsZero() && slices.Contains([]Cause{BridgeStopped, BridgeLost, BridgeSilent, BridgeFailing, FeedFailing}, p.Cause):
		return Stale
	}
	return Incomplete
}

// Only returns the problems of one severity.
func Only(severity Severity, problems []Problem) []Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return p.Severity() != severity })
}

var outageWords = map[Cause]string{BridgeStopped: "stopped", BridgeLost: "down", BridgeSilent: "silent", FeedFailing: "failing", FeedClosed: "closed"}

// Error says the problem in a sentence, with local times. Text from the cluster in it has not been made safe.
func (p Problem) Error() string {
	who, when := cmp.Or(p.Feed.FeedName(), "the bridge"), "from "+words.Clock(p.From)+" on"
	if !p.To.IsZero() {
		when = fmt.Sprintf("from %s to %s (%s)", words.Clock(p.From), words.Clock(p.To), words.Lasting(p.To.Sub(p.From)))
	}
	switch word := outageWords[p.Cause]; {
	case word != "" && p.From.IsZero():
		return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", who, word, p.Detail), ": ")
	case word != "":
		return strings.TrimSuffix(fmt.Sprintf("%s was %s %s: %s", who, word, when, p.Detail), ": ")
	case p.Cause == FeedGap && p.To.IsZero():
		return who + " may have missed changes " + when
	case p.Cause == FeedGap:
		return fmt.Sprintf("%s may have missed changes %s, and was listed again (%s)", who, when, p.Detail)
	case p.Cause == NoFeed:
		return cmp.Or(p.Detail, who+" was not being followed at that time")
	case p.Cause == NotListed:
		return who + " has not finished its list"
	case p.Cause == InResync, p.Cause == InRefresh:
		return fmt.Sprintf("%s is in the middle of a resync (%s)", who, p.Detail)
	}
	return p.Detail
}

// Discreet returns the problem without an error's text or a count, either of which may tell of another namespace.
func (p Problem) Discreet() Problem {
	switch {
	case p.Cause == BridgeFailing:
		p.Detail = "the bridge does not follow the cluster"
	case p.Cause == FeedFailing:
		p.Detail = ""
	case p.Feed.Source != "" && slices.Contains([]Cause{Removed, WentBack, Unknown}, p.Cause):
		p.Detail = "the stream may lack objects of " + p.Feed.FeedName()
	}
	return p
}

// Problem says why the bridge may not be following its cluster at a moment, or returns nil.
func (b Bridge) Problem(now time.Time) *Problem {
	p := &Problem{}
	if !b.Heard.IsZero() {
		p.Detail = "it was last heard at " + words.Clock(b.Heard)
	}
	switch {
	case b.Stopped:
		p.Cause = BridgeStopped
	case b.Down:
		p.Cause = BridgeLost
	case b.Epoch != "" && now.Sub(b.Heard) > bridgeSilence:
		p.Cause = BridgeSilent
	case b.Error != "":
		p.Cause, p.Detail = BridgeFailing, b.Error
	default:
		return nil
	}
	return p
}

// Problems says of each feed why a fold may lack its objects, and whether it is failing.
func (o Outline) Problems() (problems []Problem) {
	for _, fd := range o.Feeds {
		problems = slices.Concat(problems, fd.lacks(), fd.failure())
	}
	return problems
}

func (fd *Feed) failure() []Problem {
	if fd.State != event.StateFailing || fd.Phase == Closed {
		return nil
	}
	return []Problem{{Cause: FeedFailing, Feed: fd.Key, Detail: fd.Error}}
}

// lacks says why the fold may not have all of the feed.
func (fd *Feed) lacks() []Problem {
	p, name := Problem{Cause: Removed, Feed: fd.Key}, fd.Key.FeedName()
	switch {
	case fd.lostUpTo != "":
		p.Cause, p.Detail = WentBack, fmt.Sprintf("%s went back in time: the stream has lost what it had up to %s, and no bridge has published that again", name, fd.lostUpTo)
	case fd.Phase == Whole, fd.Phase == Closed:
		return nil
	case fd.Phase == Unlisted:
		p.Cause = NotListed
	case fd.Phase == Resyncing:
		p.Cause, p.Detail = InRefresh, string(fd.Resync.Reason)
		// Until the end of a resync with no fair base, the feed does not know all that it should hold.
		if r := fd.Header().Resync; !(wire.Resync{Reason: fd.Resync.Reason}).Compares() || r.Since != 0 && !r.Unchanged {
			p.Cause = InResync
		}
	case fd.Count > len(fd.objects):
		p.Detail = fmt.Sprintf("the stream lacks objects: %s had %d objects, and retention or a purge has removed the messages of %d", name, fd.Count, fd.Count-len(fd.objects))
	case fd.bodiless > 0:
		p.Detail = fmt.Sprintf("the stream lacks objects: the content of %d of %s is no longer in the stream", fd.bodiless, name)
	default:
		p.Detail = fmt.Sprintf("the stream lacks objects: the messages of %s do not add up to its digest, so some of them were removed", name)
	}
	return []Problem{p}
}

var errReading = Problem{Cause: Unknown, Detail: "still reading the stream"}

// missing says why a follower's copy is not complete, or returns nil. A feed that fails after its list leaves it complete.
func (f *fold) missing() error {
	if !f.following {
		return errReading
	}
	for _, fd := range f.feeds {
		switch lacks, hidden := fd.lacks(), f.selection.Tenant && fd.Key.Namespace == ""; {
		case hidden && len(fd.objects) > 0:
			return Problem{Cause: Unknown, Feed: fd.Key, Detail: "the feed of " + fd.Key.Source + " covers all namespaces, so a tenant cannot see its markers: give its source `namespaces` or `namespaceSelector: {}`"}
		case hidden, lacks == nil: // A hidden one may have closed, which a tenant cannot see.
		case lacks[0].Cause == Removed:
			return fmt.Errorf("%w; a running bridge mends that, at once with `kubewake resync --full`", lacks[0])
		default:
			return append(fd.failure(), lacks...)[0]
		}
	}
	for _, source := range f.selection.Sources {
		if !f.hasSource(source) {
			return Problem{Cause: NoFeed, Detail: fmt.Sprintf("the stream has no feed of source %q in the selected namespaces: `kubewake status` lists the feeds", source)}
		}
	}
	switch {
	case !f.hasSource(""):
		return Problem{Cause: NoFeed, Detail: "the stream has no feed in the selection: `kubewake status` lists the feeds"}
	case len(f.unseen) > 0:
		return Problem{Cause: Unknown, Detail: fmt.Sprintf("%d objects of the copy are not in the stream, and wait for their feeds", len(f.unseen))}
	}
	return nil
}

// hasSource reports whether the build has met a feed of that source, or with no name of any.
// A tenant does not count a feed for all namespaces, since it cannot see whether that is still open.
func (f *fold) hasSource(source string) bool {
	for met := range f.sources {
		if (source == "" || met.name == source) && (!f.selection.Tenant || met.perNamespace) {
			return true
		}
	}
	return false
}
