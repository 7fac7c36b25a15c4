package bridge

import (
	"context"
	"github.com/kubewake/kubewake/internal/attribution"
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
	managers bool
	// attribution is nil if it is off.
	attribution  *attribution.Service
	metadataOnly bool
	log          *slog.Logger
	filterError  func()
	logged       time.Time
}

// shapedLister is the same for a feed's self-check.
type shapedLister struct {
	pipeline.Lister
	shaper *shape.Shaper
}

// source returns what a feed follows, and what it checks itself against.
func (t *term) source(feed *plan.Feed) (pipeline.Source, pipeline.Lister) {
	log := t.feedLog(idOf(feed))
	spec := sources.Spec{
		Resource: feed.Resource.GVR, Kind: feed.Resource.Kind, Namespace: feed.Namespace,
		LabelSelector: feed.LabelSelector, FieldSelector: feed.FieldSelector, Leavable: feed.Leavable,
		MetadataOnly: feed.Config.MetadataOnly, Log: log,
	}
	source := &shaped{
		Source: t.client.Source(spec), shaper: feed.Shaper, managers: feed.Config.Changes, attribution: t.attribution, metadataOnly: feed.Config.MetadataOnly,
		log: log, filterError: func() { t.metrics.FilterError(feed.Source) },
	}
	return source, shapedLister{t.client.Lister(spec, feed.Config.Filter != "" || feed.Config.SkipUnchanged), feed.Shaper}
}

func (s *shaped) Run(ctx context.Context, start func() pipeline.Start, emit func(pipeline.Change) error) {
	s.Source.Run(ctx, start, func(change pipeline.Change) error {
		if s.managers && change.Kind == pipeline.Put {
			change.ManagedFields = objectchange.ManagedFields(change.Object)
		}
		if s.attribution != nil && change.Object != nil {
			change.User = s.attribution.Attribute(attribution.Change{
				Ref: change.Ref, Object: change.Object, Deleted: change.Kind == pipeline.Deleted, Left: change.Kind == pipeline.Left, MetadataOnly: s.metadataOnly,
			})
		}
		return shapeChange(s.shaper, change, s.filterFailed, emit)
	})
}

func (s shapedLister) List(ctx context.Context, version string, bodies bool, visit func(pipeline.Change) error) (string, error) {
	return s.Lister.List(ctx, version, bodies, func(change pipeline.Change) error {
		return shapeChange(s.shaper, change, func(event.Ref, error) {}, visit)
	})
}

// shapeChange passes a change on with its object shaped.
func shapeChange(shaper *shape.Shaper, change pipeline.Change, filterFailed func(event.Ref, error), emit func(pipeline.Change) error) error {
	if change.Object == nil {
		return emit(change)
	}
	buffer, _ := shapeBuffers.Get().(*[]byte)
	defer shapeBuffers.Put(buffer)
	result, err := shaper.Shape((*buffer)[:0], change.Object)
	if err != nil {
		return err
	}
	if result.FilterErr != nil {
		filterFailed(change.Ref, result.FilterErr)
	}
	*buffer, change.Object, change.Filtered, change.Hash = result.Object, result.Object, !result.Match, result.Hash
	return emit(change)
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

// explainChanges is [pipeline.FeedOptions.Changes] for a source that asks for them.
func explainChanges(data *event.ObjectData, earlier, managedFields []byte) {
	if earlier == nil {
		data.Managers = objectchange.Owners(managedFields)
		return
	}
	changes := objectchange.Attributed(earlier, data.Object, managedFields)
	data.Managers = objectchange.Managers(changes)
	data.Changes, data.ChangesOmitted = objectchange.Cap(changes)
}
