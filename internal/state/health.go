package state

import (
	"time"

	"github.com/kubewake/kubewake/internal/wire"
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
	// bridgeSilence is three missed heartbeats.
	bridgeSilence = 90 * time.Second
	// feedSilence is two missed checkpoints.
	feedSilence = 11 * time.Minute
)

// FeedHealth is an open feed of a copy, at one moment.
type FeedHealth struct {
	Feed    wire.Key
	Health  Health
	Error   string
	Objects int
	Heard   time.Time
}

func (f *fold) health(now time.Time) (feeds []FeedHealth) {
	for _, fd := range f.outline().Feeds {
		health := Live
		switch bridge := f.bridges[fd.Key.Cluster].Problem(now); {
		case fd.Phase == Closed:
			continue
		case bridge != nil && bridge.Cause != BridgeFailing, now.Sub(fd.Heard) > feedSilence:
			health = Silent
		case fd.failure() != nil:
			health = Failing
		case fd.lacks() != nil || fd.starting() || !f.following:
			health = Syncing
		}
		feeds = append(feeds, FeedHealth{Feed: fd.Key, Health: health, Error: fd.Error, Objects: len(fd.objects), Heard: fd.Heard})
	}
	return feeds
}
