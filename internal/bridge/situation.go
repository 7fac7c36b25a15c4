package bridge

import (
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/pipeline"
)

// This file is reconcile's decisions. They do no I/O.

// action is the next step with a feed.
type action string

const (
	leaveFeed  action = "leave"
	startFeed  action = "start"
	retireFeed action = "retire" // stop it, so that a later step can start or close it
	closeFeed  action = "close"
	holdFeed   action = "hold" // keep its objects, and say why it does not run
)

// situation is all that decides the next step with a feed that the writer has.
type situation struct {
	status pipeline.FeedStatus
	// spec is what the plan wants of the feed, or nil. Then undecided, if set, says why it may still be wanted.
	spec      *plan.Feed
	undecided error
	// job is the feed's latest, or nil. busy says that it has not ended.
	job  *job
	busy bool
}

func (s situation) next() action {
	unwanted := s.spec == nil && s.undecided == nil
	switch {
	case s.busy && s.job.running && !s.job.retiring && (unwanted || s.spec != nil && differs(s.job.spec, s.spec)):
		return retireFeed
	case s.busy:
		return leaveFeed
	case s.status.State == event.StateClosed: // just now, and the writer has dropped it
		return leaveFeed
	case s.status.Closing, unwanted:
		return closeFeed
	case s.spec != nil:
		return startFeed
	case s.status.State != event.StateFailing:
		return holdFeed
	}
	return leaveFeed
}

func differs(a, b *plan.Feed) bool {
	return a.Fingerprint != b.Fingerprint || a.Config.Previous != b.Config.Previous || a.Config.Resync != b.Config.Resync ||
		a.Config.Changes != b.Config.Changes
}

// openFeeds are those that the writer has. The zero value has none.
type openFeeds struct {
	feeds   map[pipeline.FeedID]bool
	sources map[string]bool
}

func (o *openFeeds) add(id pipeline.FeedID) {
	if o.feeds == nil {
		o.feeds, o.sources = map[pipeline.FeedID]bool{}, map[string]bool{}
	}
	o.feeds[id], o.sources[id.Source] = true, true
}

// mayOpen reports whether a new feed may open. A source's feed
// for all namespaces has the same subjects as its feeds for single ones.
func (o *openFeeds) mayOpen(id pipeline.FeedID) bool {
	if id.Scope == event.TokenAll {
		return !o.sources[id.Source]
	}
	return !o.feeds[id] && !o.feeds[pipeline.FeedID{Source: id.Source, Scope: event.TokenAll}]
}

// listsAsAdded reports whether a feed's first list is of objects that were added while the stream was being
// written. A stream with no earlier heartbeat starts at this claim, whose epoch is its time.
func listsAsAdded(created time.Time, previous event.Heartbeat, epoch uint64) bool {
	return !created.IsZero() && (previous.Epoch != "" || uint64(created.UnixMilli()) >= epoch)
}
