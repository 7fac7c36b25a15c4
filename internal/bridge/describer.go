package bridge

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	// describeWait is the longest that a feed waits for its source's description to be queued ahead of its objects.
	describeWait = time.Second
	// describeRetry is the pause while earlier descriptions wait for NATS.
	describeRetry = 50 * time.Millisecond
)

// describer publishes each source's description at the start of a term, when it changes, and before retention takes it.
type describer struct {
	serverCache *serverCache
	log         *slog.Logger
	wake        chan struct{}

	mu sync.Mutex
	// plan is the one whose sources are to be described, and wanted what it says of them.
	plan   *plan.Plan
	wanted map[string]event.Description
	// stale is the time before which a description must be published again.
	stale time.Time
	// published has the last description of each wanted source.
	published map[string]published
	// progress is closed, and replaced, whenever published changes.
	progress chan struct{}
}

type published struct {
	event.Description
	at time.Time
	// bytes is about what it takes in the stream.
	bytes int64
}

func newDescriber(config *rest.Config, log *slog.Logger) (*describer, error) {
	serverCache, err := newServerCache(config, log)
	if err != nil {
		return nil, err
	}
	return &describer{serverCache: serverCache, log: log, wake: make(chan struct{}, 1), published: map[string]published{}, progress: make(chan struct{})}, nil
}

// follow makes a plan the one to describe. It never waits.
func (d *describer) follow(p *plan.Plan) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p == d.plan {
		return
	}
	d.plan, d.wanted = p, p.Descriptions()
	maps.DeleteFunc(d.published, func(source string, _ published) bool { return d.wanted[source].Resource == "" })
	signal(d.wake)
}

// renewStale renews the descriptions that retention has taken, or soon will. It never waits.
func (d *describer) renewStale(u *pipeline.Upkeep) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stale = slices.MaxFunc([]time.Time{u.Stale, u.Gone, u.Pushed}, time.Time.Compare)
	for _, p := range d.published {
		if p.at.Before(d.stale) {
			signal(d.wake)
			return
		}
	}
}

// bytes returns about what one description of every source takes in the stream.
func (d *describer) bytes() (sum int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.published {
		sum += p.bytes
	}
	return sum
}

// await returns once a feed's description is queued, so that readers of its objects can find it. It waits only briefly.
func (d *describer) await(ctx context.Context, spec *plan.Feed) {
	ctx, cancel := context.WithTimeout(ctx, describeWait)
	defer cancel()
	for ctx.Err() == nil {
		d.mu.Lock()
		queued, progress := d.published[spec.Source].Fingerprint == spec.Fingerprint, d.progress
		d.mu.Unlock()
		if queued {
			return
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}

// run publishes what is due until ctx ends.
func (d *describer) run(ctx context.Context, writer *pipeline.Writer) {
	for ctx.Err() == nil {
		pause := describeRetry
		if !writer.Describing() {
			d.publishDue(ctx, writer)
			pause = failureTTL
		}
		select {
		case <-ctx.Done():
		case <-d.wake:
		case <-time.After(pause):
		}
	}
}

func (d *describer) publishDue(ctx context.Context, writer *pipeline.Writer) {
	d.mu.Lock()
	wanted, stale, before := d.wanted, d.stale, maps.Clone(d.published)
	d.mu.Unlock()
	d.serverCache.forgetAllBut(wanted)
	for _, source := range slices.Sorted(maps.Keys(wanted)) {
		next, last := d.serverCache.complete(ctx, wanted[source]), before[source]
		changed := !reflect.DeepEqual(next, last.Description)
		if ctx.Err() != nil || !changed && !last.at.Before(stale) {
			continue
		}
		if err := writer.Describe(source, next); err != nil && changed {
			d.log.Warn("a source's description is not published", "source", source, "error", err)
		}
		d.note(source, next)
	}
}

func (d *describer) note(source string, description event.Description) {
	text, _ := json.Marshal(description) // only strings, numbers and flags
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, wanted := d.wanted[source]; wanted {
		d.published[source] = published{description, time.Now(), int64(len(text)) + reportBytes}
	}
	close(d.progress)
	d.progress = make(chan struct{})
}
