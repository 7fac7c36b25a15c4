// Package history is what one run leaves behind for the checker: the cluster's
// changes as etcd made them, the stream's messages, and what was configured when.
package history

import "time"

// History is one run.
type History struct {
	Seed uint64
	// Subjects is the first two tokens of every subject, such as "k8s.prod".
	Subjects string
	// MaxAge is the stream's retention. Zero is for ever.
	MaxAge time.Duration
	Feeds  []Feed
	// Changes is the truth, in the order of its revisions, without what a restore undid.
	Changes []Change
	// Messages is all that the stream ever held, in its order, without what a rollback took.
	Messages []Message
	Samples  []Sample
	Faults   []Fault
	Purges   []Purge
	// Restores and Rollbacks are in the order of their times.
	Restores    []Restore
	Rollbacks   []Rollback
	Stalls      []Stall
	Subscribers []Subscriber
	// Archive is nil if the run had none.
	Archive *Archive
}

// Archive is the rows of an archive's files, in their order.
type Archive struct {
	Rows  []Row
	Holes []Hole
}

// Row is the columns that hold a message.
type Row struct {
	Seq     int64  `parquet:"seq"`
	Subject string `parquet:"subject"`
	Event   string `parquet:"event"`
}

// Hole is a time for which an archive says that it lacks messages.
type Hole struct{ From, To time.Time }

// Change is one write to etcd.
type Change struct {
	// Revision is etcd's, which the API server shows as the resourceVersion.
	Revision                       int64
	Resource, Namespace, Name, UID string
	Deleted                        bool `json:",omitempty"`
	Content
}

// Content is the part of an object that the traffic writes.
type Content struct {
	Labels map[string]string `json:",omitempty"`
	Data   map[string]string `json:",omitempty"`
}

// Message is one stored message.
type Message struct {
	// Seq is its stream sequence. The count goes on through a recreated stream.
	Seq     uint64
	Stored  time.Time
	Subject string
	// Epoch, Type, Count and Digest are the Kubewake- headers of those names.
	Epoch, Type, Count, Digest string
	Body                       string
	// Horizon is a revision that etcd reported after the message was read.
	// The bridge cannot have known of any later change.
	Horizon int64
}

// Sample says which messages the stream held at a moment when every feed was healthy.
type Sample struct {
	First, Last uint64
}

// Purge is the removal, at some time or a little later, of all messages below a sequence.
type Purge struct {
	At    time.Time
	Below uint64
	// Recreated means that the stream was deleted, perhaps with a few more messages that were never recorded.
	Recreated bool `json:",omitempty"`
}

// Restore is etcd's return to a snapshot, revisions included.
type Restore struct {
	// At is after the last answer from the old etcd, and before the first from the restored one.
	At time.Time
	// Revision is the snapshot's, and Undone the changes that had followed it.
	Revision int64
	Undone   []Change
	// Overtaken means that no bridge ran until the restored etcd had passed every revision of the old one.
	Overtaken bool `json:",omitempty"`
}

// Stall is a time in which the writer's watches stayed open and brought nothing.
type Stall struct {
	From, To time.Time
}

// Rollback is the stream's return to an earlier copy of its store, as after a power cut.
type Rollback struct {
	// After is a sequence that the copy had. Tail is what had been recorded after it, of which the copy may have had some too.
	After uint64
	Tail  []Message
}

// Subscriber is what the programs that shared one durable position were given.
type Subscriber struct {
	Name string
	// It is owed the events after the sequence After, of these Types (without "io.kubewake.") and Sources. Empty means all.
	After          uint64
	Types, Sources []string
	// ByObject means that its order holds for each object and around each marker, and not for the whole stream.
	ByObject bool
	// Receipts are in the order of handling, with any repeats.
	Receipts []Receipt
}

// Receipt is one event that a subscriber has handled.
type Receipt struct {
	At time.Time
	// Source and Sequence are the event's attributes of those names.
	Source, Sequence string
}

// Fault is one fault that took effect.
type Fault struct {
	Kind   string
	Target string
	At     time.Time
}

// Feed is a feed that the config had at some time.
type Feed struct {
	Source, Resource string
	// Namespace is empty for a feed over all namespaces.
	Namespace string
	// Settings are in the order that they were written. The last one holds at the end.
	Settings []Setting
}

// Scope returns the feed's scope token.
func (f Feed) Scope() string {
	if f.Namespace == "" {
		return "_all"
	}
	return f.Namespace
}

// Setting is what the config file said about a feed from some time on.
type Setting struct {
	From time.Time
	View View
}

// The label that views select on, and the data key that they filter on.
const (
	TierLabel = "tier"
	ColourKey = "colour"
)

// View is a source's options, as far as they decide what its feeds hold.
type View struct {
	// Off means that the config does not have the source.
	Off bool `json:",omitempty"`
	// Tiers is the label selector: the values of [TierLabel] that match. Empty matches all.
	Tiers []string `json:",omitempty"`
	// Colours is the filter: the values of [ColourKey] that pass. Empty passes all.
	Colours []string `json:",omitempty"`
	// Keep is the projection: the data keys that stay. Empty keeps all of them, and the labels.
	Keep          []string `json:",omitempty"`
	MetadataOnly  bool     `json:",omitempty"`
	SkipUnchanged bool     `json:",omitempty"`
	Previous      bool     `json:",omitempty"`
}
