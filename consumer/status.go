package consumer

import "time"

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
	// Syncing means that the feed is starting or in a resync, that the copy does not have all of it,
	// or that the stream went back in time and no bridge has made up for that yet.
	Syncing Health = "syncing"
	// Failing means that the bridge runs but cannot watch the feed.
	Failing Health = "failing"
	// Silent means that the bridge has stopped, or has not been heard for 90 seconds.
	// A tenant gets no heartbeats, so it notices only after 11 minutes without a checkpoint.
	Silent Health = "silent"
)
