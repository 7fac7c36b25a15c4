package serve

import (
	"context"
	"slices"

	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// guard returns a step that applies [manifest.Guarded] to objects on their way into a store, so that every kind of answer has it.
// It goes by the config under which each object was published, which during a reload is not the source's newest.
func (r *liveResource) guard(ctx context.Context, next state.Step) state.Step {
	return func(e *wire.Event, updates []state.Update) error {
		updates = slices.Clone(updates)
		for i, update := range updates {
			if update.Event == nil || !update.Event.Type.Puts() {
				continue
			}
			descriptions, err := r.descriptions.For(ctx, update.Event)
			if err != nil {
				return err
			}
			updates[i].Event = guarded(descriptions, update.Event)
		}
		return next(e, updates)
	}
}

func guarded(descriptions wire.Descriptions, e *wire.Event) *wire.Event {
	shown := *e
	shown.Object = manifest.Guarded(descriptions, e)
	return &shown
}
