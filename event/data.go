package event

import (
	"encoding/json"
	"time"
)

// Ref identifies one version of an object.
type Ref struct {
	APIVersion      string `json:"apiVersion"`
	Kind            string `json:"kind"`
	Namespace       string `json:"namespace,omitempty"`
	Name            string `json:"name"`
	UID             string `json:"uid"`
	ResourceVersion string `json:"resourceVersion"`
}

// ObjectData is the data of an object event.
type ObjectData struct {
	Ref Ref `json:"ref"`
	// Inferred is set when the event was worked out by comparing a list with what was published.
	Inferred bool `json:"inferred,omitempty"`
	// Reason says why an object was released.
	Reason ReleaseReason `json:"reason,omitempty"`
	// Object is the shaped object. For an inferred delete or a release it is the
	// last published form, or empty if the stream no longer has that.
	Object json.RawMessage `json:"object,omitempty"`
	// Previous is the form published before a modification, if the source asks for it.
	Previous json.RawMessage `json:"previous,omitempty"`
	// Changes says how a modified object differs from the form published before, if the source asks for it.
	// It is nil if that is not known, and empty if no published field changed.
	Changes []Change `json:"changes,omitzero"`
	// ChangesOmitted is the number of further changes that there was no room for.
	ChangesOmitted int `json:"changesOmitted,omitempty"`
	// Managers names, sorted, the tools that own the changed fields, or any field of an added object.
	Managers []string `json:"managers,omitempty"`
	// User made the change, or asked for the deletion. It is nil unless the bridge has attribution, and is sure.
	User *User `json:"user,omitempty"`
	// Parts stands in for Object and Previous when they do not fit in one message.
	Parts *Parts `json:"parts,omitempty"`
}

// User is who made a change, as the API server knew them.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups"`
}

// Parts locates a large event's data. The pieces, joined in order, are the whole [ObjectData] as JSON.
type Parts struct {
	Subjects []string `json:"subjects"`
	Size     int      `json:"size"`
	SHA256   string   `json:"sha256"`
}

// ReleaseReason says why an object left a feed although it may still exist.
type ReleaseReason string

// The reasons for a release.
const (
	ReleasedBySelector ReleaseReason = "selector"
	ReleasedByFilter   ReleaseReason = "filter"
	ReleasedByConfig   ReleaseReason = "config"
	ReleasedByClose    ReleaseReason = "closed"
)

// Marker is the data of a resync marker. The fields from Gap on are set on the end marker only.
type Marker struct {
	// Resync is shared by a begin and its end. It is the begin marker's sequence.
	Resync Sequence `json:"resync"`
	Reason Reason   `json:"reason"`
	Mode   Mode     `json:"mode"`
	// Gap is false only if no change can have been skipped.
	Gap bool `json:"gap"`
	// Since is when a gap began, on the clock of the event's time. From then until this marker the feed may have differed
	// from the cluster. It is zero if the feed was not being followed under this config before.
	Since time.Time `json:"since,omitzero"`
	// Unchanged says that the position had expired, and that the list found no difference. Only a change that undid itself can be missing.
	Unchanged bool `json:"unchanged,omitempty"`
	// ResourceVersion is the list's own. A closed feed has none.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Floor is the sequence at which the latest full resync began. Objects last seen below it are gone.
	Floor  Sequence `json:"floor"`
	Count  int      `json:"count"`
	Digest Digest   `json:"digest"`
}

// Reason says why a feed resyncs.
type Reason string

// The reasons for a resync.
const (
	ReasonInitial    Reason = "initial"
	ReasonExpired    Reason = "expired"
	ReasonRequested  Reason = "requested"
	ReasonInterval   Reason = "interval"
	ReasonRetention  Reason = "retention"
	ReasonRewound    Reason = "rewound"
	ReasonStreamLoss Reason = "stream-loss"
	ReasonConfig     Reason = "config"
	ReasonClosed     Reason = "closed"
)

// Mode says what a resync sends.
type Mode string

const (
	// ModeDiff sends only what differs from what was published.
	ModeDiff Mode = "diff"
	// ModeFull sends every live object.
	ModeFull Mode = "full"
)

// Checkpoint is the data of a checkpoint: a feed's health.
type Checkpoint struct {
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
	// Checked is when the feed last agreed with a list of the cluster, or zero.
	Checked time.Time `json:"checked,omitzero"`
}

// State is what a feed is doing.
type State string

// The states of a feed.
const (
	StateResuming State = "resuming"
	StateListing  State = "listing"
	StateWatching State = "watching"
	StateFailing  State = "failing"
	StateClosed   State = "closed"
)

// Heartbeat is the data of a heartbeat: the stream's writer.
type Heartbeat struct {
	// Epoch is the writer's term, as in a [Sequence].
	Epoch    string `json:"epoch"`
	Instance string `json:"instance"`
	Version  string `json:"version"`
	// ClusterID is the UID of the kube-system namespace, where the bridge may read it.
	ClusterID string `json:"clusterId,omitempty"`
	// Waiting lists the sources that cannot start yet.
	Waiting []Waiting `json:"waiting,omitempty"`
	// Error is a problem of the bridge as a whole, such as a stream that is too small.
	Error string `json:"error,omitempty"`
	// Warnings name what runs, but probably not as it was meant, such as a path that a resource does not have.
	Warnings []string `json:"warnings,omitempty"`
	// ReloadError says why the newest config was rejected, while an earlier one runs on.
	ReloadError string `json:"reloadError,omitempty"`
	// Attribution is set if the bridge has that.
	Attribution *Attribution `json:"attribution,omitempty"`
	// Stopped is set on the last heartbeat of a writer that shut down cleanly.
	Stopped bool `json:"stopped,omitempty"`
}

// Attribution says whether the API server's admission reviews arrive.
type Attribution struct {
	// LastReview is zero if none has since the writer's process started.
	LastReview time.Time `json:"lastReview,omitzero"`
	// Unreviewed counts the changes that have been published since then, and should have had one.
	Unreviewed int `json:"unreviewed,omitempty"`
}

// Waiting is a source that has no feed yet.
type Waiting struct {
	// Resource is spelled as in the config.
	Resource string `json:"resource"`
	// Name is the source's explicit name, if it has one.
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason"`
}
