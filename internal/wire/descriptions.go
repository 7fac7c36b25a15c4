package wire

import (
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Described is a description with its event's At.
type Described struct {
	event.Description
	Stored time.Time
}

// Descriptions has, oldest first, what a log retains of each source's descriptions, under the key of [Key.OfSource].
// A source is missing if its writer published none, and so is every source for a tenant.
type Descriptions map[Key][]Described

// Newest returns each source's last description, by the source's name. It is for one cluster's.
func (all Descriptions) Newest() map[string]event.Description {
	newest := make(map[string]event.Description, len(all))
	for key, list := range all {
		newest[key.Source] = list[len(list)-1].Description
	}
	return newest
}

// At returns the description of a key's source that held at a time, or with the zero time
// the newest. For a time before all that are retained, it returns the oldest.
func (all Descriptions) At(key Key, at time.Time) (event.Description, bool) {
	for i, d := range slices.Backward(all[key.OfSource()]) {
		if i == 0 || at.IsZero() || !d.Stored.After(at) {
			return d.Description, true
		}
	}
	return event.Description{}, false
}

// Of returns the description under which an event's object was published.
// Unlike one that is found by time, it is right about Cut also while a new config is taking over.
func (all Descriptions) Of(e *Event) (event.Description, bool) {
	fingerprint := e.State().Config
	for _, d := range slices.Backward(all[e.Key.OfSource()]) {
		if d.Fingerprint == fingerprint && fingerprint != "" {
			return d.Description, true
		}
	}
	return event.Description{}, false
}
