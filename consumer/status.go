package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Status says how far a copy can be trusted.
type Status struct {
	// Err is nil if the copy is following the stream and has all of every feed. Otherwise it says what is missing.
	Err error
	// Feeds are the open feeds, sorted.
	Feeds []FeedStatus
}

// FeedStatus is what the stream says of one feed.
type FeedStatus struct {
	// Feed has no Name, and no Namespace if the feed covers all.
	Feed   Key
	Health Health
	// Error is the bridge's, for a failing feed.
	Error string
	// Objects is how many of the feed's objects the copy has.
	Objects int
	// Heard is the time of the feed's last message.
	Heard time.Time
}

// Health tells a feed that is only quiet from one that is not being followed.
type Health string

const (
	// Live means that the copy follows the cluster. If nothing arrives, nothing has changed.
	Live Health = "live"
	// Syncing means that the feed is starting or in a resync, or that the copy does not have all of it.
	Syncing Health = "syncing"
	// Failing means that the bridge runs but cannot watch the feed.
	Failing Health = "failing"
	// Silent means that the bridge has stopped, or has not been heard for 90 seconds.
	// A tenant gets no heartbeats, so it notices only after 11 minutes without a checkpoint.
	Silent Health = "silent"
)

const (
	bridgeSilence = 90 * time.Second // three heartbeats
	feedSilence   = 11 * time.Minute // two checkpoints
)

func (f *fold) health(fd *feed, now time.Time) Health {
	b := f.bridges[fd.key.Cluster]
	switch {
	case b.Stopped, b.Epoch != "" && now.Sub(b.heard) > bridgeSilence, now.Sub(fd.heard) > feedSilence:
		return Silent
	case fd.State == event.StateFailing:
		return Failing
	case !fd.whole || fd.starting || !f.caughtUp:
		return Syncing
	}
	return Live
}

func (f *fold) feedStatus(now time.Time) []FeedStatus {
	var feeds []FeedStatus
	for _, fd := range f.feeds {
		if !fd.closed {
			feeds = append(feeds, FeedStatus{Feed: fd.key, Health: f.health(fd, now), Error: fd.Error, Objects: len(fd.objects), Heard: fd.heard})
		}
	}
	slices.SortFunc(feeds, func(a, b FeedStatus) int { return compareKeys(a.Feed, b.Feed) })
	return feeds
}

var errReading = errors.New("still reading the stream")

// missing says why the copy is not complete, or returns nil.
func (f *fold) missing(selection *Selection) error {
	if !f.caughtUp {
		return errReading
	}
	found := map[string]bool{}
	for _, fd := range f.feeds {
		if selection.Tenant && fd.key.Namespace == "" {
			if len(fd.objects) == 0 {
				continue // It may have closed, which a tenant cannot see.
			}
			return fmt.Errorf("feed %s covers all namespaces, so a tenant cannot see its markers: give its source `namespaces` or `namespaceSelector: {}`", fd.source)
		}
		found[fd.key.Source] = true
		switch {
		case fd.whole || fd.closed:
		case fd.State == event.StateFailing:
			return fmt.Errorf("feed %s is failing: %q", fd.source, fd.Error)
		case fd.resyncing || !fd.listed:
			return fmt.Errorf("feed %s has not finished its list", fd.source)
		default:
			return fmt.Errorf("the stream lacks objects of feed %s: a running bridge mends that, at once with `kubewake resync --full`", fd.source)
		}
	}
	for _, source := range selection.Sources {
		if !found[source] {
			return fmt.Errorf("the stream has no feed of source %q in the selected namespaces: `kubewake status` lists the feeds", source)
		}
	}
	if len(found) == 0 {
		return errors.New("the stream has no feed in the selection: `kubewake status` lists the feeds")
	}
	if len(f.unseen) > 0 {
		return fmt.Errorf("%d objects of the copy are not in the stream, and wait for their feeds", len(f.unseen))
	}
	return nil
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
