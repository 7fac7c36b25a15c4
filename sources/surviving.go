package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubewake/kubewake/event"
)

// An object that drops out of a selector was deleted, or only changed. The question is what it was at
// that very version: one that is gone by now may have come back first, and deleted must be its last event.
// Where the bridge may no longer ask, the object counts as one that only left, so no false delete is published.

// replaySilence is how long a replay may bring nothing before the server is taken to have none.
const replaySilence = 5 * time.Second

var errNoReplay = errors.New("the API server does not replay the change")

// Surviving answers for the list that is ending, or else for the present.
func (s *source) Surviving(ctx context.Context, objects []event.Ref) (map[string]bool, error) {
	if !s.spec.Leavable || len(objects) == 0 {
		return nil, nil
	}
	found, err := s.existing(ctx, objects, s.listed)
	if s.listed != "" && cannotTell(err) {
		found, err = s.existing(ctx, objects, "")
	}
	if err != nil && !isAccessLost(err) {
		return nil, s.describeCheck(err)
	}
	surviving := make(map[string]bool, len(objects))
	for _, ref := range objects {
		surviving[ref.UID] = surviving[ref.UID] || found[ref] || err != nil
	}
	return surviving, nil
}

// whichLeft returns those of a watch's DELETED events that were no deletion.
// If the server has forgotten, the error is its 410, and a resync settles it.
func (l *loop) whichLeft(ctx context.Context, departed []event.Ref) (map[event.Ref]bool, error) {
	if len(departed) == 0 {
		return nil, nil
	}
	left, err := l.askHistory(ctx, departed)
	if cannotTell(err) {
		l.noHistory = true
		left, err = l.existing(ctx, departed, "")
	}
	switch {
	case isAccessLost(err):
		left = map[event.Ref]bool{}
		for _, ref := range departed {
			left[ref] = true
		}
	case err != nil:
		return nil, l.describeCheck(err)
	}
	return left, nil
}

// askHistory has two ways, since each works where the other does not: etcd forgets
// versions that the watch cache still replays, and the position may be older than either.
func (l *loop) askHistory(ctx context.Context, departed []event.Ref) (map[event.Ref]bool, error) {
	if l.noHistory {
		return nil, errNoReplay
	}
	first := func() (map[event.Ref]bool, error) {
		return l.eachByName(ctx, departed, func(ref event.Ref) string { return ref.ResourceVersion })
	}
	second := func() (map[event.Ref]bool, error) { return l.replay(ctx, departed) }
	if len(departed) > lookupsByName {
		first, second = second, first
	}
	left, firstErr := first()
	if !cannotTell(firstErr) && !isExpired(firstErr) {
		return left, firstErr
	}
	left, err := second()
	if cannotTell(err) {
		return nil, firstErr
	}
	return left, err
}

// replay watches again from the position, with no selectors, where DELETED means deleted.
func (l *loop) replay(ctx context.Context, departed []event.Ref) (map[event.Ref]bool, error) {
	options := l.unselected()
	options.ResourceVersion = l.start().Position
	w, err := openWatch(ctx, l.client.metadataWatch.Resource(l.spec.Resource).Namespace(l.spec.Namespace), options, bareWatch)
	if err != nil {
		return nil, err
	}
	defer w.stop()
	left, open := map[event.Ref]bool{}, map[event.Ref]bool{}
	for _, ref := range departed {
		open[ref] = true
	}
	silence := time.NewTimer(replaySilence)
	defer silence.Stop()
	for len(open) > 0 {
		e, err := w.next(silence.C)
		if errors.Is(err, errClosed) || err == nil && e.item == nil {
			return nil, cmp.Or(ctx.Err(), errNoReplay)
		}
		if err != nil {
			return nil, err
		}
		if ref := l.ref(e.item); open[ref] {
			left[ref] = e.typ != watch.Deleted
			delete(open, ref)
		}
		silence.Reset(replaySilence)
	}
	return left, nil
}

// existing returns the objects that exist at a version, or at present if that is empty.
func (s *source) existing(ctx context.Context, objects []event.Ref, version string) (map[event.Ref]bool, error) {
	if len(objects) <= lookupsByName && !slices.ContainsFunc(objects, func(ref event.Ref) bool { return ref.Name == "" }) {
		found, err := s.eachByName(ctx, objects, func(event.Ref) string { return version })
		if !refusesFields(err) {
			return found, err
		}
	}
	return s.inOneList(ctx, objects, version)
}

// cannotTell reports whether a way of asking about the past does not work on this server.
func cannotTell(err error) bool {
	return errors.Is(err, errInexact) || errors.Is(err, errNoReplay) || isUnsupported(err)
}

func (s *source) describeCheck(err error) error {
	return fmt.Errorf("check whether objects that left the selector still exist: %w", s.describe("list", err))
}
