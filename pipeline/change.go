// Package pipeline decides what a feed publishes and carries it, in order, from
// a [Source] to a [Sink].
//
// The decisions (index, diff, numbering, markers) do no I/O. Each message holds
// the feed's state after it, so the stream alone is enough to resume.
package pipeline

import (
	"context"

	"github.com/kubewake/kubewake/event"
)

// Source is the Kubernetes side of one feed.
type Source interface {
	// Run lists and watches until ctx ends. The position lives in the pipeline, so
	// Run asks start before every list or watch. emit blocks, which is the back-pressure,
	// and keeps nothing of a change. If it fails, the step is tried again.
	Run(ctx context.Context, start func() Start, emit func(Change) error)
	// Surviving returns the UIDs of those objects that are outside the feed's
	// selectors but still exist, or may. It is called while a ListEnd is emitted, and
	// answers for that list's version. A ref has an empty name if the name is not known.
	Surviving(ctx context.Context, objects []event.Ref) (map[string]bool, error)
}

// Start says where a feed stands. Both fields are opaque resourceVersions.
type Start struct {
	// Position is where to watch from. Without one, the source must list.
	Position string
	// Newest is the last version received. A list must be made exactly there, if it is set.
	Newest string
}

// Kind tells changes apart.
type Kind uint8

// The kinds of change.
const (
	// Put is an object that was listed, added or modified.
	Put Kind = iota + 1
	// Deleted is an object that is gone.
	Deleted
	// Left is an object that left the selectors, and is not known to have been deleted by that change.
	Left
	// Bookmark moves the position to Ref.ResourceVersion.
	Bookmark
	// ListBegin comes with a list's first page.
	ListBegin
	// ListEnd follows a list's last page. Ref.ResourceVersion is the list's.
	ListEnd
	// Expired says that the API server can no longer serve the start.
	Expired
	// Rewound says that the start lies in the API server's future.
	Rewound
	// Resumed says that the feed goes on from its position after a break, in which it may have missed changes without knowing.
	Resumed
	// Watching says that a watch is open.
	Watching
	// Failing says that the source is backing off, because of Err.
	Failing
)

// Change is one thing that a source saw.
type Change struct {
	Kind Kind
	Ref  event.Ref
	// Object is the shaped object, as JSON.
	Object []byte
	// Filtered marks an object that fails the source's filter.
	Filtered bool
	// Hash, unless zero, lets a Put be skipped when it equals that of the published form.
	Hash [16]byte
	// Replayed marks the event with which a reopened watch repeats the newest one.
	// If it reads differently this time, that is no change to the object.
	Replayed bool
	// ManagedFields is that of the object as the server sent it, if the feed has [FeedOptions.Changes].
	ManagedFields []byte
	// User, if set, names who made a watch event. It is called if that is published, with the object's version from before, if the feed had it.
	User func(previous string) *event.User
	Err  error
}
