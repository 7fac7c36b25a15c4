package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// Reader polls discovery, with only the rights that every user has.
//
// It adds a new resource at once, but waits before it removes one: an API
// server that is starting leaves out groups without saying so. A resource stays in
// the catalog until a ready server has left it out for the whole settling time.
// A Reader is for one goroutine.
type Reader struct {
	client *http.Client
	server *url.URL
	settle time.Duration

	roots   [2]root
	changed bool // the roots have changed since current was made
	current *Catalog
	// readySince is since when the server has been ready at each poll. It is kept only until the catalog has settled.
	readySince time.Time
	// missing says since when each resource of current has been left out.
	// A failed group version stands here with no resource name.
	missing map[schema.GroupVersionResource]time.Time
}

// NewReader makes no request. With a settling time of zero, one answer from a ready server is trusted.
func NewReader(config *rest.Config, settle time.Duration) (*Reader, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the discovery client: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the discovery client: %w", err)
	}
	return &Reader{
		client: client, server: server, settle: settle,
		roots:   [2]root{{path: "/api"}, {path: "/apis"}},
		current: &Catalog{Unsettled: "discovery has not been read"},
	}, nil
}

// Settled reports whether the catalog will stay as it is unless the server changes.
func (r *Reader) Settled() bool { return r.current.Unsettled == "" && len(r.missing) == 0 }

// Read returns the catalog. It is the same pointer as before if nothing has changed.
func (r *Reader) Read(ctx context.Context) (*Catalog, error) {
	for i := range r.roots {
		changed, err := r.refresh(ctx, &r.roots[i])
		if err != nil {
			r.readySince = time.Time{}
			return nil, fmt.Errorf("discovery: %w", err)
		}
		r.changed = r.changed || changed
	}
	if r.changed || !r.Settled() {
		if next := r.merge(ctx); !reflect.DeepEqual(next, r.current) {
			r.current = next
		}
		r.changed = false
	}
	return r.current, nil
}

// merge adds to the roots what current has and is not yet known to be gone.
func (r *Reader) merge(ctx context.Context) *Catalog {
	fresh := slices.Concat(r.roots[0].entries, r.roots[1].entries)
	failed := maps.Clone(r.roots[0].failed)
	maps.Copy(failed, r.roots[1].failed)
	listed := map[schema.GroupVersionResource]Entry{}
	for _, e := range fresh {
		listed[e.GVR] = e
		listed[e.GVR.GroupVersion().WithResource("")] = Entry{}
	}

	now := time.Now()
	ready := sync.OnceValue(func() bool { return r.Ready(ctx) })
	settled := func(since time.Time) bool {
		switch {
		case !ready():
			r.readySince = time.Time{}
			return false
		case r.readySince.IsZero():
			r.readySince = now
		}
		return min(now.Sub(since), now.Sub(r.readySince)) >= r.settle
	}
	missing := map[schema.GroupVersionResource]time.Time{}
	retain := func(id schema.GroupVersionResource) bool {
		if _, ok := listed[id]; ok {
			return false
		}
		if _, ok := failed[id.GroupVersion()]; ok {
			return true
		}
		since, ok := r.missing[id]
		if !ok {
			since = now
		}
		if settled(since) {
			return false
		}
		missing[id] = since
		return true
	}

	next := &Catalog{Failed: maps.Clone(failed)}
	if r.current.Unsettled != "" && !settled(time.Time{}) {
		next.Unsettled = "the API server may be starting, so its discovery may be incomplete"
	}
	for gv, why := range r.current.Failed {
		if _, again := failed[gv]; !again && retain(gv.WithResource("")) {
			next.Failed[gv] = why
		}
	}
	next.Entries = withRetained(r.current.Entries, fresh, listed, retain)
	if r.missing = missing; len(missing) == 0 && next.Unsettled == "" {
		r.readySince = time.Time{}
	}
	return next
}

// withRetained returns the fresh entries and the old ones that are retained. A group that
// has one of those keeps its old order, so that its preferred version does not flip.
func withRetained(old, fresh []Entry, listed map[schema.GroupVersionResource]Entry, retain func(schema.GroupVersionResource) bool) []Entry {
	retained, frozen := map[schema.GroupVersionResource]bool{}, map[string]bool{}
	for _, e := range old {
		if retain(e.GVR) {
			retained[e.GVR], frozen[e.GVR.Group] = true, true
		}
	}
	var entries []Entry
	taken := map[schema.GroupVersionResource]bool{}
	for _, e := range old {
		if current, ok := listed[e.GVR]; ok && frozen[e.GVR.Group] {
			entries, taken[e.GVR] = append(entries, current), true
		} else if retained[e.GVR] {
			entries = append(entries, e)
		}
	}
	for _, e := range fresh {
		if !taken[e.GVR] {
			entries = append(entries, e)
		}
	}
	return entries
}

// Ready asks the server whether it has started. Where /readyz is hidden, only the settling time applies.
func (r *Reader) Ready(ctx context.Context) bool {
	_, err := r.get(ctx, "/readyz", "*/*", "")
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status == http.StatusForbidden || refusal.status == http.StatusNotFound
	}
	return err == nil
}
