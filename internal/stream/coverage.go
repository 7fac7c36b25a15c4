package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Cause is why the stream did not follow the cluster for a while.
type Cause string

// The causes. The first three are of the bridge, and the rest of one feed.
const (
	// BridgeStopped means that it shut down cleanly.
	BridgeStopped Cause = "stopped"
	// BridgeLost means that it ended without a word, and another term followed.
	BridgeLost Cause = "lost"
	// BridgeSilent means that nothing came from it, and that it may have been running all the while.
	BridgeSilent Cause = "silent"
	FeedFailing  Cause = "failing"
	FeedClosed   Cause = "closed"
	// FeedGap means that a list showed afterwards that the feed had missed changes.
	FeedGap Cause = "gap"
)

// Outage is a time in which changes were not stored as they happened. Its times are those of [Event.At].
type Outage struct {
	Cause Cause
	// Feed has only a Cluster if the outage is the bridge's.
	Feed Key
	// From is the last moment that the stream is known to have followed. To is zero while the outage lasts.
	From, To time.Time
	// Error is that of a failing feed.
	Error string
	// Reason is that of the resync which ends a gap.
	Reason event.Reason
}

// A watch does not say when it has caught up. It sends what it missed in one burst, so
// that is taken to end with the feed's first pause, or on a feed that never pauses after a while.
const (
	burstPause   = 2 * time.Second
	longestBurst = 30 * time.Second
)

// Coverage follows one cluster's events, and finds the outages among them and the events that were seen late for one. It does no I/O.
type Coverage struct {
	// Silence is how long the bridge may write nothing. See [SilenceOf].
	Silence time.Duration
	// Heard is the last event's [Event.At], and zero before the first.
	Heard time.Time

	epoch uint64
	// open holds the outages that have not ended, by their Feed.
	open  map[Key]*Outage
	feeds map[Key]*feedCoverage
}

type feedCoverage struct {
	// behind is the start of the outage whose changes the feed is still catching up on, and else zero.
	behind time.Time
	// resumed is when it watched again after that, and last when it has last published since. Both are zero until it does.
	resumed, last time.Time
	watching      bool
}

// SilenceOf returns how long a bridge can go without a heartbeat before it counts as down: three of them, and a moment more.
// Heartbeats come more often in a stream that keeps messages for under two minutes.
func SilenceOf(maxAge time.Duration) time.Duration {
	return within(BridgeSilence, maxAge*3/4) + 5*time.Second
}

// See takes the next event. It returns the outages that this ends, and for an
// object event that was seen late the time from which its change may have happened.
func (c *Coverage) See(e *Event) (ended []Outage, lateSince time.Time) {
	if c.open == nil {
		c.open, c.feeds = map[Key]*Outage{}, map[Key]*feedCoverage{}
	}
	if outage := c.seeBridge(e); outage != nil {
		ended = append(ended, *outage)
	}
	if !e.IsObject() && e.Marker == nil && e.Checkpoint == nil {
		return ended, time.Time{}
	}
	fd := c.feeds[e.Feed]
	if fd == nil {
		fd = new(feedCoverage)
		c.feeds[e.Feed] = fd
	}
	burstOver := !fd.resumed.IsZero() && (e.At().Sub(fd.last) > burstPause || e.At().Sub(fd.resumed) > longestBurst)
	// A list leaves nothing to catch up on.
	if burstOver || e.Type == event.TypeResyncEnd {
		fd.behind, fd.resumed = time.Time{}, time.Time{}
	}
	if gap := gapOf(e); gap != nil {
		ended = append(ended, *gap)
	}
	if e.Checkpoint != nil {
		if outage := c.seeCheckpoint(fd, e); outage != nil {
			ended = append(ended, *outage)
		}
	}
	if !e.IsObject() || e.Type == event.TypeSnapshot {
		return ended, time.Time{}
	}
	fd.last = e.At()
	return ended, fd.behind
}

func (c *Coverage) seeBridge(e *Event) (ended *Outage) {
	bridge, epoch := Key{Cluster: e.Feed.Cluster}, epochOf(e.ID)
	switch stopped := c.open[bridge]; {
	case c.Heard.IsZero():
	case stopped != nil && epoch != c.epoch:
		ended = stopped
		delete(c.open, bridge)
	case epoch != c.epoch:
		ended = &Outage{Cause: BridgeLost, Feed: bridge, From: c.Heard}
	case e.At().Sub(c.Heard) > c.Silence:
		ended = &Outage{Cause: BridgeSilent, Feed: bridge, From: c.Heard}
	}
	c.Heard, c.epoch = e.At(), epoch
	if e.Heartbeat != nil && e.Heartbeat.Stopped {
		c.open[bridge] = &Outage{Cause: BridgeStopped, Feed: bridge, From: e.At()}
	}
	if ended == nil {
		return nil
	}
	ended.To = e.At()
	for key, fd := range c.feeds {
		if open := c.open[key]; open != nil && open.Cause == FeedClosed {
			continue
		}
		fd.fallBehind(ended.From)
		// A bridge that was only cut off from NATS goes on with the watches that it has.
		if ended.Cause == BridgeSilent && fd.watching {
			fd.resumed, fd.last = e.At(), e.At()
		}
	}
	return ended
}

func (fd *feedCoverage) fallBehind(since time.Time) {
	if fd.behind.IsZero() || !fd.resumed.IsZero() {
		fd.behind = since
	}
	fd.resumed = time.Time{}
}

func (c *Coverage) seeCheckpoint(fd *feedCoverage, e *Event) (ended *Outage) {
	state, open := e.Checkpoint.State, c.open[e.Feed]
	if open != nil && (state == event.StateWatching || (state == event.StateClosed) != (open.Cause == FeedClosed)) {
		ended, open = open, nil
		ended.To = e.At()
		delete(c.open, e.Feed)
	}
	switch state {
	case event.StateWatching:
		if !fd.behind.IsZero() && fd.resumed.IsZero() {
			fd.resumed, fd.last = e.At(), e.At()
		}
	case event.StateFailing:
		open = cmp.Or(open, &Outage{Cause: FeedFailing, Feed: e.Feed, From: e.At()})
		open.Error, c.open[e.Feed] = e.Checkpoint.Error, open
		fd.fallBehind(open.From)
	case event.StateClosed:
		c.open[e.Feed] = cmp.Or(open, &Outage{Cause: FeedClosed, Feed: e.Feed, From: e.At()})
		*fd = feedCoverage{}
	case event.StateListing, event.StateResuming:
		fd.resumed = time.Time{}
	}
	fd.watching = state == event.StateWatching
	return ended
}

// Open returns the outages that have not ended: the bridge's first, and then the feeds' in order.
func (c *Coverage) Open() []Outage {
	var open []Outage
	for _, outage := range c.open {
		open = append(open, *outage)
	}
	slices.SortFunc(open, func(a, b Outage) int { return a.Feed.Compare(b.Feed) })
	return open
}

// Follows reports whether a feed of a source has been heard of, and has not closed.
func (c *Coverage) Follows(source string) bool {
	for key := range c.feeds {
		if open := c.open[key]; key.Source == source && (open == nil || open.Cause != FeedClosed) {
			return true
		}
	}
	return false
}

// CatchingUp reports whether any feed may still be bringing the changes of an outage.
func (c *Coverage) CatchingUp() bool {
	for _, fd := range c.feeds {
		if !fd.behind.IsZero() {
			return true
		}
	}
	return false
}

// Owes reports whether events may still come for changes that happened before a time.
func (c *Coverage) Owes(before time.Time) bool {
	for key, fd := range c.feeds {
		stopped := c.open[Key{Cluster: key.Cluster}]
		bursting := fd.resumed.IsZero() || c.Heard.Sub(fd.last) <= burstPause
		if stopped != nil && stopped.From.Before(before) || !fd.behind.IsZero() && fd.behind.Before(before) && bursting {
			return true
		}
	}
	return false
}
