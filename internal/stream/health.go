package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Health tells a feed that is only quiet from one that is not being followed. The consumer package explains each value.
type Health string

// The values of Health.
const (
	Live    Health = "live"
	Syncing Health = "syncing"
	Failing Health = "failing"
	Silent  Health = "silent"
)

const (
	// BridgeSilence is three missed heartbeats.
	BridgeSilence = 90 * time.Second
	// feedSilence is two missed checkpoints.
	feedSilence = 11 * time.Minute
)

// FeedHealth is an open feed of a copy, at one moment.
type FeedHealth struct {
	Feed    Key
	Health  Health
	Error   string
	Objects int
	Heard   time.Time
}

func (f *fold) health(now time.Time) []FeedHealth {
	var feeds []FeedHealth
	for _, fd := range f.sortedFeeds() {
		health := Live
		switch b := f.bridges[fd.Key.Cluster]; {
		case fd.Phase == Closed:
			continue
		case b.Stopped, b.Epoch != "" && now.Sub(b.Heard) > BridgeSilence, now.Sub(fd.Heard) > feedSilence:
			health = Silent
		case fd.State == event.StateFailing:
			health = Failing
		case fd.Phase != Whole || fd.starting() || fd.owed != "" || !f.following:
			health = Syncing
		}
		feeds = append(feeds, FeedHealth{Feed: fd.Key, Health: health, Error: fd.Error, Objects: len(fd.objects), Heard: fd.Heard})
	}
	return feeds
}

var errReading = errors.New("still reading the stream")

// missing says why the copy is not complete, or returns nil.
func (f *fold) missing(confined bool) error {
	if !f.following {
		return errReading
	}
	for _, fd := range f.feeds {
		if err := fd.missing(confined); err != nil {
			return err
		}
	}
	for _, source := range f.selection.Sources {
		if !f.hasSource(source, confined) {
			return fmt.Errorf("the stream has no feed of source %q in the selected namespaces: `kubewake status` lists the feeds", source)
		}
	}
	if !f.hasSource("", confined) {
		return errors.New("the stream has no feed in the selection: `kubewake status` lists the feeds")
	}
	if len(f.unseen) > 0 {
		return fmt.Errorf("%d objects of the copy are not in the stream, and wait for their feeds", len(f.unseen))
	}
	return nil
}

// hasSource reports whether the build has met a feed of that source, or with no name of any. A confined
// reader does not count a feed for all namespaces, since it cannot see whether that is still open.
func (f *fold) hasSource(source string, confined bool) bool {
	for met := range f.sources {
		if (source == "" || met.name == source) && (!confined || met.perNamespace) {
			return true
		}
	}
	return false
}

func (fd *Feed) missing(confined bool) error {
	switch {
	case confined && fd.Key.Namespace == "" && len(fd.objects) > 0:
		return fmt.Errorf("feed %s covers all namespaces, so a tenant cannot see its markers: give its source `namespaces` or `namespaceSelector: {}`", fd.Source)
	case confined && fd.Key.Namespace == "":
		return nil // It may have closed, which a tenant cannot see.
	case fd.owed != "":
		return fmt.Errorf("feed %s went back in time: the stream has lost what it had up to %s, and no bridge has published that again", fd.Source, fd.owed)
	case fd.Phase == Whole, fd.Phase == Closed:
		return nil
	case fd.State == event.StateFailing:
		return fmt.Errorf("feed %s is failing: %q", fd.Source, fd.Error)
	case fd.Phase == Lacking:
		return fmt.Errorf("the stream lacks objects of feed %s: a running bridge mends that, at once with `kubewake resync --full`", fd.Source)
	}
	return fmt.Errorf("feed %s has not finished its list", fd.Source)
}
