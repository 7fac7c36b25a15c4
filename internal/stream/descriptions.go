package stream

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

// Described is a description as the stream stored it.
type Described struct {
	event.Description
	Stored time.Time
}

// Descriptions has, oldest first, what the stream retains of each source's descriptions. Its keys have only a
// Cluster and a Source. A source is missing if its writer is from before descriptions, and so is every source for a confined reader.
type Descriptions map[Key][]Described

// Descriptions reads those of the selected sources.
func (r *Reader) Descriptions(ctx context.Context) (Descriptions, error) {
	if r.Stream.Confined {
		return Descriptions{}, nil
	}
	var span Span
	for _, source := range tokens(r.Sources) {
		span.Filters = append(span.Filters, r.Subject(source, event.TokenAll, event.TokenDescription))
	}
	return attempt(ctx, r, func() (Descriptions, error) {
		all := Descriptions{}
		err := r.Stream.Scan(ctx, span, r.decoder().each(ctx, func(e *Event) error {
			all.add(e)
			return nil
		}))
		return all, err
	})
}

func (all Descriptions) add(e *Event) {
	var d *event.Description
	if e.Type == event.TypeDescription && readData(e.Data, &d) && d.Resource != "" {
		all[e.Feed] = append(all[e.Feed], Described{*d, e.At()})
	}
}

// Newest returns each source's last description, by the source's name. It is for a reader of one cluster.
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
	list := all[Key{Cluster: key.Cluster, Source: key.Source}]
	for i, d := range slices.Backward(list) {
		if i == 0 || at.IsZero() || !d.Stored.After(at) {
			return d.Description, true
		}
	}
	return event.Description{}, false
}

// Of returns the description under which an object was published, given its event's Key and Fingerprint.
// Unlike one that is found by time, it is right about Cut also while a new config is taking over.
func (all Descriptions) Of(key Key, fingerprint string) (event.Description, bool) {
	for _, d := range slices.Backward(all[Key{Cluster: key.Cluster, Source: key.Source}]) {
		if d.Fingerprint == fingerprint && fingerprint != "" {
			return d.Description, true
		}
	}
	return event.Description{}, false
}

// fingerprintOf returns that of the config under which a feed's message was published, or "". It is hex, so it has no escapes.
func fingerprintOf(header nats.Header) string {
	_, rest, _ := strings.Cut(header.Get("Kubewake-Feed"), "&config=")
	fingerprint, _, _ := strings.Cut(rest, "&")
	return fingerprint
}
