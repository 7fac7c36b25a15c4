package verify

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
)

// byNameLimit is how many suspects of a feed are asked for singly. For more, the feed is listed again.
const byNameLimit = 20

// suspect is an object that has differed so far.
type suspect struct {
	// stream is its newest version in the stream, read at place.
	stream *Version
	place  uint64
	// cluster holds the versions that the cluster has shown, oldest first.
	cluster []*Version
}

func newSuspect(stream, cluster *Version, place uint64) *suspect {
	return &suspect{stream: stream, place: place, cluster: []*Version{cluster}}
}

func (s *suspect) cleared() bool {
	return slices.ContainsFunc(s.cluster, func(v *Version) bool { return same(v, s.stream) })
}

// settle clears the suspects that the bridge was only about to publish. It asks the cluster
// again half-way, since a resync can skip the version that was listed.
func (v *verifier) settle(ctx context.Context, source string) error {
	if len(v.suspects) == 0 {
		return nil
	}
	v.progress(fmt.Sprintf("checking again those that differ: %d", len(v.suspects)), true)
	place := uint64(math.MaxUint64)
	for _, s := range v.suspects {
		place = min(place, s.place)
	}
	place, err := v.follow(ctx, source, place, v.wait/2)
	if err != nil || len(v.suspects) == 0 {
		return err
	}
	if err := v.recheck(ctx); err != nil {
		return err
	}
	_, err = v.follow(ctx, source, place, v.wait/2)
	return err
}

// follow reads the stream for a while, and then on to its end, so that slow reading raises no alarm.
func (v *verifier) follow(ctx context.Context, source string, place uint64, wait time.Duration) (_ uint64, err error) {
	read := func(ctx context.Context, finite bool) error {
		sub := stream.Subscription{Start: stream.FromPlace(place + 1), Finite: finite}
		return v.session.Reader.Select(source, "").Subscribe(ctx, sub, func(_ context.Context, e *stream.Event) error {
			place = e.Place
			k := key{e.Key.Source, e.Key.Namespace, e.Key.Name}
			if s := v.suspects[k]; s != nil && e.IsObject() && e.Place > s.place {
				s.stream = nil
				if e.Type.Puts() {
					s.stream = v.versionOf(k.source, e.Ref, e.Object)
				}
				if s.cleared() {
					delete(v.suspects, k)
				}
			}
			if len(v.suspects) == 0 {
				return stream.ErrEnough
			}
			return nil
		})
	}
	if wait > 0 && len(v.suspects) > 0 {
		waitCtx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if err := read(waitCtx, false); err != nil && waitCtx.Err() == nil {
			return 0, err
		}
	}
	if len(v.suspects) > 0 {
		err = read(ctx, true)
	}
	return place, err
}

// recheck asks the cluster about each suspect again, with a new plan: namespaces and CRDs come and go too.
func (v *verifier) recheck(ctx context.Context) error {
	if err := v.resolve(ctx); err != nil {
		return err
	}
	type feedKey struct{ source, scope string }
	byFeed := map[feedKey][]key{}
	for k := range v.suspects {
		if feed, ok := v.feedOf(k); ok {
			id := feedKey{feed.Source, feed.Scope}
			byFeed[id] = append(byFeed[id], k)
		} else if err := v.plan.Undecided(event.Escape(k.source), event.Escape(k.namespace)); err != nil {
			v.giveUp(k, err)
		} else {
			v.observe(k, nil)
		}
	}
	for _, keys := range byFeed {
		v.recheckFeed(ctx, keys)
	}
	return ctx.Err()
}

func (v *verifier) recheckFeed(ctx context.Context, keys []key) {
	feed, _ := v.feedOf(keys[0])
	var listed map[key]entry
	var err error
	if len(keys) > byNameLimit {
		listed, err = v.list(ctx, feed, "", func(int) {})
	}
	for _, k := range keys {
		if len(keys) <= byNameLimit {
			feed.Namespace = k.namespace
			listed, err = v.list(ctx, feed, k.name, func(int) {})
		}
		if err != nil {
			v.giveUp(k, err)
		} else {
			v.observe(k, listed[k].version)
		}
	}
}

func (v *verifier) observe(k key, inCluster *Version) {
	s := v.suspects[k]
	s.cluster = append(s.cluster, inCluster)
	if s.cleared() {
		delete(v.suspects, k)
	}
}

// giveUp turns a suspect that cannot be checked into an error of its source.
func (v *verifier) giveUp(k key, err error) {
	v.results[k.source].fail(err)
	delete(v.suspects, k)
}
