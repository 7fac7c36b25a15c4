package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// A watch does not say when it has caught up. It sends what it missed in one burst, so
// that is taken to end with the feed's first pause, or on a feed that never pauses after a while.
const (
	burstPause   = 2 * time.Second
	longestBurst = 30 * time.Second
)

// coverage follows one cluster's events, and finds the outages among them and the events that were seen late for one. It does no I/O.
type coverage struct {
	// silence is how long the bridge may write nothing. See [SilenceOf].
	silence time.Duration
	// holes are the log's own.
	holes []log.Hole
	// heard is the last event's [wire.Record.At], and zero before the first.
	heard time.Time

	epoch uint64
	// open holds the outages that have not ended, by their Feed.
	open  map[wire.Key]*Problem
	feeds map[wire.Key]*feedCoverage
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
	return min(bridgeSilence, cmp.Or(maxAge*3/4, bridgeSilence)) + 5*time.Second
}

// see takes the next event. It returns the outages that this ends, and for an
// object event that was seen late the time from which its change may have happened.
func (c *coverage) see(e *wire.Event) (ended []Problem, lateSince time.Time) {
	if c.open == nil {
		c.open, c.feeds = map[wire.Key]*Problem{}, map[wire.Key]*feedCoverage{}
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
	burstOver := !fd.resumed.IsZero() && (e.At.Sub(fd.last) > burstPause || e.At.Sub(fd.resumed) > longestBurst)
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
	fd.last = e.At
	return ended, fd.behind
}

func (c *coverage) seeBridge(e *wire.Event) (ended *Problem) {
	bridge, epoch := wire.Key{Cluster: e.Feed.Cluster}, epochOf(e.ID)
	hole := slices.IndexFunc(c.holes, func(h log.Hole) bool { return c.heard.Before(h.To) && !e.At.Before(h.To) })
	switch stopped := c.open[bridge]; {
	case c.heard.IsZero():
	case e.Summary: // Only the last of these says how things stood.
		delete(c.open, bridge)
	case hole >= 0:
		ended = &Problem{Cause: Removed, Feed: bridge, From: cmp.Or(stopped, &Problem{From: c.holes[hole].From}).From, Detail: c.holes[hole].Text}
		delete(c.open, bridge)
	case stopped != nil && epoch != c.epoch:
		ended = stopped
		delete(c.open, bridge)
	case epoch != c.epoch:
		ended = &Problem{Cause: BridgeLost, Feed: bridge, From: c.heard}
	case e.At.Sub(c.heard) > c.silence:
		ended = &Problem{Cause: BridgeSilent, Feed: bridge, From: c.heard}
	}
	c.heard, c.epoch = e.At, epoch
	if e.Heartbeat != nil && e.Heartbeat.Stopped {
		c.open[bridge] = &Problem{Cause: BridgeStopped, Feed: bridge, From: e.At}
	}
	if ended == nil {
		return nil
	}
	ended.To = e.At
	for key, fd := range c.feeds {
		if open := c.open[key]; open != nil && open.Cause == FeedClosed {
			continue
		}
		fd.fallBehind(ended.From)
		// A bridge that was only cut off from NATS goes on with the watches that it has.
		if (ended.Cause == BridgeSilent || ended.Cause == Removed) && fd.watching {
			fd.resumed, fd.last = e.At, e.At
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

func (c *coverage) seeCheckpoint(fd *feedCoverage, e *wire.Event) (ended *Problem) {
	state, open := e.Checkpoint.State, c.open[e.Feed]
	if open != nil && (state == event.StateWatching || (state == event.StateClosed) != (open.Cause == FeedClosed)) {
		ended, open = open, nil
		ended.To = e.At
		delete(c.open, e.Feed)
	}
	switch state {
	case event.StateWatching:
		if !fd.behind.IsZero() && fd.resumed.IsZero() {
			fd.resumed, fd.last = e.At, e.At
		}
	case event.StateFailing:
		open = cmp.Or(open, &Problem{Cause: FeedFailing, Feed: e.Feed, From: e.At})
		open.Detail, c.open[e.Feed] = e.Checkpoint.Error, open
		fd.fallBehind(open.From)
	case event.StateClosed:
		c.open[e.Feed] = cmp.Or(open, &Problem{Cause: FeedClosed, Feed: e.Feed, From: e.At})
		*fd = feedCoverage{}
	case event.StateListing, event.StateResuming:
		fd.resumed = time.Time{}
	}
	fd.watching = state == event.StateWatching
	return ended
}

// openOutages returns the outages that have not ended: the bridge's first, and then the feeds' in order.
func (c *coverage) openOutages() []Problem {
	var open []Problem
	for _, outage := range c.open {
		open = append(open, *outage)
	}
	slices.SortFunc(open, func(a, b Problem) int { return a.Feed.Compare(b.Feed) })
	return open
}

// follows reports whether a feed of a source has been heard of, and has not closed.
func (c *coverage) follows(source string) bool {
	for key := range c.feeds {
		if open := c.open[key]; key.Source == source && (open == nil || open.Cause != FeedClosed) {
			return true
		}
	}
	return false
}

// catchingUp reports whether any feed may still be bringing the changes of an outage.
func (c *coverage) catchingUp() bool {
	for _, fd := range c.feeds {
		if !fd.behind.IsZero() {
			return true
		}
	}
	return false
}

// awaits reports whether events may still come for changes that happened before a time.
func (c *coverage) awaits(before time.Time) bool {
	for key, fd := range c.feeds {
		stopped := c.open[wire.Key{Cluster: key.Cluster}]
		bursting := fd.resumed.IsZero() || c.heard.Sub(fd.last) <= burstPause
		if stopped != nil && stopped.From.Before(before) || !fd.behind.IsZero() && fd.behind.Before(before) && bursting {
			return true
		}
	}
	return false
}

// gapOf returns the gap that an end marker closes, or nil. One in which nothing changed leaves the state right throughout.
func gapOf(e *wire.Event) *Problem {
	if e.Type != event.TypeResyncEnd || e.Marker.Since.IsZero() || e.Marker.Unchanged {
		return nil
	}
	// Since is on the bridge's clock, and an outage on the stream's.
	return &Problem{Cause: FeedGap, Feed: e.Feed, From: e.At.Add(e.Marker.Since.Sub(e.Time)), To: e.At, Detail: string(e.Marker.Reason)}
}
