package bridge

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	objectchange "github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/pipeline"
	"github.com/kubewake/kubewake/sources"
)

const filterLogEvery = time.Minute

// Shared, since a buffer per feed would grow to that feed's largest object and stay.
var shapeBuffers = sync.Pool{New: func() any { return new([]byte) }}

// shaped is a source whose objects are redacted, filtered and projected.
type shaped struct {
	pipeline.Source
	shaper *shape.Shaper
	// managers says that the feed needs each object's managedFields, which shaping may drop.
	managers    bool
	log         *slog.Logger
	filterError func()
	logged      time.Time
}

func (t *term) source(spec *plan.Feed) pipeline.Source {
	log := t.feedLog(idOf(spec))
	return &shaped{
		Source: t.client.Source(sources.Spec{
			Resource: spec.Resource.GVR, Kind: spec.Resource.Kind, Namespace: spec.Namespace,
			LabelSelector: spec.LabelSelector, FieldSelector: spec.FieldSelector, Leavable: spec.Leavable,
			MetadataOnly: spec.Config.MetadataOnly, Log: log,
		}),
		shaper: spec.Shaper, managers: spec.Config.Changes, log: log, filterError: func() { t.metrics.FilterError(spec.Source) },
	}
}

func (s *shaped) Run(ctx context.Context, start func() pipeline.Start, emit func(pipeline.Change) error) {
	s.Source.Run(ctx, start, func(change pipeline.Change) error {
		if change.Object == nil {
			return emit(change)
		}
		buffer, _ := shapeBuffers.Get().(*[]byte)
		defer shapeBuffers.Put(buffer)
		result, err := s.shaper.Shape((*buffer)[:0], change.Object)
		if err != nil {
			return err
		}
		if result.FilterErr != nil {
			s.filterFailed(change.Ref, result.FilterErr)
		}
		if s.managers && change.Kind == pipeline.Put {
			change.ManagedFields = objectchange.ManagedFields(change.Object)
		}
		*buffer, change.Object, change.Filtered, change.Hash = result.Object, result.Object, !result.Match, result.Hash
		return emit(change)
	})
}

func (s *shaped) filterFailed(ref event.Ref, err error) {
	s.filterError()
	if time.Since(s.logged) >= filterLogEvery {
		s.logged = time.Now()
		s.log.Warn("the filter failed on an object, which is kept", "namespace", ref.Namespace, "name", ref.Name, "error", err)
	}
}

// feedOptions takes a nil spec for a feed that only the stream knows.
func (t *term) feedOptions(id pipeline.FeedID, spec *plan.Feed) pipeline.FeedOptions {
	options := pipeline.FeedOptions{Redact: redactSecret, Log: t.feedLog(id)}
	if spec != nil {
		options.APIVersion, options.Kind = spec.Resource.GVR.GroupVersion().String(), spec.Resource.Kind
		options.Fingerprint, options.Previous = spec.Fingerprint, spec.Config.Previous
		options.Mode, options.Interval = spec.Config.Resync.Mode, spec.Config.Resync.Interval
	}
	if spec != nil && spec.Config.Changes {
		options.Changes = explainChanges
	}
	return options
}
