package verify

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// byNameLimit is how many suspects of a feed are asked for singly. For more, the feed is listed again.
const byNameLimit = 20

// suspect is an object that has differed so far.
type suspect struct {
	// stream is its newest version in the stream, read at offset.
	stream *Version
	offset uint64
	// cluster holds the versions that the cluster has shown, oldest first.
	cluster []*Version
}

func newSuspect(stream, cluster *Version, offset uint64) *suspect {
	return &suspect{stream: stream, offset: offset, cluster: []*Version{cluster}}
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
	offset := uint64(math.MaxUint64)
	for _, s := range v.suspects {
		offset = min(offset, s.offset)
	}
	offset, err := v.follow(ctx, source, offset, v.wait/2)
	if err != nil || len(v.suspects) == 0 {
		return err
	}
	if err := v.recheck(ctx); err != nil {
		return err
	}
	_, err = v.follow(ctx, source, offset, v.wait/2)
	return err
}

// follow reads the stream for a while, and then on to its end, so that slow reading raises no alarm.
func (v *verifier) follow(ctx context.Context, source string, offset uint64, wait time.Duration) (_ uint64, err error) {
	see := func(e *wire.Event) error {
		offset = e.Offset
		k := key{e.Key.Source, e.Key.Namespace, e.Key.Name}
		if s := v.suspects[k]; s != nil && e.IsObject() && e.Offset > s.offset {
			s.stream = nil
			if e.Type.Puts() {
				s.stream = v.versionOf(k.source, e.Ref, e.Object)
			}
			if s.cleared() {
				delete(v.suspects, k)
			}
		}
		if len(v.suspects) == 0 {
			return log.ErrEnough
		}
		return nil
	}
	reader := v.session.Whole.Select(source, "")
	if wait > 0 && len(v.suspects) > 0 {
		waitCtx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if err := reader.Follow(waitCtx, log.Start{Offset: offset + 1}, see); err != nil && waitCtx.Err() == nil {
			return 0, err
		}
	}
	if len(v.suspects) > 0 {
		err = reader.Read(ctx, log.Start{Offset: offset + 1}, log.ToEnd, see)
	}
	return offset, err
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
