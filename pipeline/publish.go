package pipeline

import (
	"context"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
)

// addEarlierForm fetches the last published form where a decision calls for it, since the core keeps no bodies.
func (f *Feed) addEarlierForm(ctx context.Context, d *decision) error {
	if d.typ == event.TypeAdded {
		f.addChanges(d, nil)
	}
	modified := d.typ == event.TypeModified && (f.options.Previous || f.options.Changes != nil)
	if !modified && (!d.typ.Removes() || d.data.Object != nil) {
		return nil
	}
	last, err := f.lastPublished(ctx, d)
	if err != nil {
		return err
	}

	ref := &d.data.Ref
	found := last.Ref.Name != "" && last.Ref.UID == ref.UID
	switch {
	case ref.Kind != "":
	case found:
		*ref = last.Ref
	default:
		ref.APIVersion, ref.Kind = f.options.APIVersion, f.options.Kind
		if ref.Name == "" { // its token was cut, and is all that is left
			_, ref.Name, _ = strings.Cut(d.key, ".")
		}
	}
	if found && len(last.Object) > 0 && f.options.Redact != nil {
		last.Object = f.options.Redact(last.Ref, last.Object)
	}
	if !found || len(last.Object) == 0 {
		return nil
	}
	switch fits := len(last.Object)+len(d.data.Object)+len(ref.Name) <= f.encoder.capacity()-stubOverhead; {
	case fits && !modified:
		d.data.Object = last.Object
	case fits && f.options.Previous:
		d.data.Previous = last.Object
	}
	if modified {
		f.addChanges(d, last.Object)
	}
	return nil
}

// publish encodes and queues a decision.
func (f *Feed) publish(d *decision) {
	if f.err != nil {
		return
	}
	if f.scratch, f.err = f.encoder.encode(f.scratch[:0], &f.core, d); f.err != nil {
		return
	}
	f.writer.queue.push(&f.lane, f.scratch)
	clear(f.scratch)

	now, log := f.core.now, f.options.Log
	f.written = now
	switch d.typ {
	case event.TypeCheckpoint:
		f.checkpointed = now
		f.logState()
	case event.TypeResyncBegin:
		f.listed = now
	case event.TypeResyncEnd:
		took := time.Since(f.listed)
		if d.marker.Mode == event.ModeFull {
			f.listTook = took
		}
		log.Info("resync done", "reason", d.marker.Reason, "mode", d.marker.Mode, "gap", d.marker.Gap,
			"objects", d.marker.Count, "took", took.Round(time.Millisecond))
	default:
	}
}

func (f *Feed) logState() {
	health, log := f.core.health, f.options.Log
	if health.State == f.logged {
		return
	}
	f.logged = health.State
	if health.State == event.StateFailing {
		log.Warn("feed is failing and will keep trying", "error", health.Error)
	} else {
		log.Info("feed is " + string(health.State))
	}
}
