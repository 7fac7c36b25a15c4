package serve

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// missTTL is how long a fingerprint with no description is cached as such.
const missTTL = 5 * time.Second

// guard applies [manifest.Guarded] to objects on their way into a store, so that every kind of answer has it.
// It goes by the config under which each object was published, which during a reload is not the source's newest.
type guard struct {
	reader log.Reader

	mu           sync.Mutex
	descriptions wire.Descriptions
	// missed has the time of the last read for each source and fingerprint that needed one.
	missed map[[2]string]time.Time
}

// before returns a step that passes guarded objects on to next.
func (g *guard) before(ctx context.Context, next state.Step) state.Step {
	return func(e *wire.Event, updates []state.Update) error {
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
func (g *guard) describing(ctx context.Context, e *wire.Event) (wire.Descriptions, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, known := g.descriptions.Of(e); known {
		return g.descriptions, nil
	}
	config := [2]string{e.Key.Source, e.State().Config}
	if time.Since(g.missed[config]) < missTTL {
		return g.descriptions, nil
	}
	descriptions, err := g.reader.ReadDescriptions(ctx)
	if err != nil {
		return nil, err
	}
	if g.missed == nil {
		g.missed = map[[2]string]time.Time{}
	}
	g.descriptions, g.missed[config] = descriptions, time.Now()
	return descriptions, nil
}

func guarded(descriptions wire.Descriptions, e *wire.Event) *wire.Event {
	shown := *e
	shown.Object = manifest.Guarded(descriptions, e)
	return &shown
}
