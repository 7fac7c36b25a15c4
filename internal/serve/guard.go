package serve

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// missTTL is how long a fingerprint with no description is cached as such. A stream from an old bridge has none at all.
const missTTL = 5 * time.Second

// guard applies [manifest.Guarded] to objects on their way into a store, so that every kind of answer has it.
// It goes by the config under which each object was published, which during a reload is not the source's newest.
type guard struct {
	reader *stream.Reader

	mu           sync.Mutex
	descriptions stream.Descriptions
	// missed has the time of the last read for each source and fingerprint that needed one.
	missed map[[2]string]time.Time
}

// before returns a step that passes guarded objects on to next.
func (g *guard) before(ctx context.Context, next stream.Step) stream.Step {
	return func(e *stream.Event, updates []stream.Update) error {
		updates = slices.Clone(updates)
		for i, update := range updates {
			if update.Event == nil || !update.Event.Type.Puts() {
				continue
			}
			descriptions, err := g.describing(ctx, update.Event)
			if err != nil {
				return err
			}
			updates[i].Event = guarded(descriptions, update.Event)
		}
		return next(e, updates)
	}
}

// describing returns the descriptions, and reads them again if they lack an event's.
func (g *guard) describing(ctx context.Context, e *stream.Event) (stream.Descriptions, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	config := [2]string{e.Key.Source, e.Fingerprint}
	if _, known := g.descriptions.Of(e.Key, e.Fingerprint); known || time.Since(g.missed[config]) < missTTL {
		return g.descriptions, nil
	}
	descriptions, err := g.reader.Descriptions(ctx)
	if err != nil {
		return nil, err
	}
	if g.missed == nil {
		g.missed = map[[2]string]time.Time{}
	}
	g.descriptions, g.missed[config] = descriptions, time.Now()
	return descriptions, nil
}

func guarded(descriptions stream.Descriptions, e *stream.Event) *stream.Event {
	shown := *e
	shown.Object = manifest.Guarded(descriptions, e)
	return &shown
}
