package stream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
)

func lostBodies(feeds []*Feed) []string {
	lost := 0
	for _, fd := range feeds {
		lost += fd.bodiless
	}
	if lost == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the content of %d of the objects is no longer in the stream", lost)}
}

// doubts says why the state that f holds may lack objects.
func (m moment) doubts(ctx context.Context, r *Reader, f *fold) (doubts []string, _ error) {
	feeds := f.sortedFeeds()
	if len(feeds) == 0 && len(m.vanished) == 0 && len(r.Namespaces) == 0 {
		return []string{fmt.Sprintf("the stream has no message of %s up to that time", cmp.Or(strings.Join(r.Sources, ", "), "any source"))}, nil
	}
	// Only a whole feed can be held against its count and digest.
	whole := f
	if slices.ContainsFunc(feeds, func(fd *Feed) bool { return !r.seesAll(fd.Key) }) {
		var err error
		if whole, err = m.census(ctx, *r); err != nil {
			return nil, err
		}
	}

	had, lost := map[string]int{}, map[string]int{}
	for _, fd := range feeds {
		counted := cmp.Or(whole.feeds[fd.Key], fd)
		had[fd.Key.Source] += counted.Count
		switch {
		case fd.Phase == Closed:
		case fd.Phase == Resyncing && (startsAfresh(fd.Resync.Reason) || fd.knownToDiffer()):
			doubts = append(doubts, fmt.Sprintf("%s was in the middle of a resync (%s)", fd.Key.FeedName(), fd.Resync.Reason))
		case fd.Phase == Unlisted && fd.State == event.StateListing && counted.Count == 0:
			doubts = append(doubts, fd.Key.FeedName()+" had not been listed yet")
		case counted.Count > len(counted.objects):
			lost[fd.Key.Source] += counted.Count - len(counted.objects)
		case !counted.matches():
			doubts = append(doubts, fmt.Sprintf("the messages of %s do not add up to its digest, so some of them were removed", fd.Key.FeedName()))
		}
	}
	for _, source := range slices.Sorted(maps.Keys(lost)) {
		doubts = append(doubts, fmt.Sprintf("%s had %d objects, and retention or a purge has removed the messages of %d", source, had[source], lost[source]))
	}
	for _, feed := range m.vanished {
		if f.feeds[feed] == nil {
			doubts = append(doubts, fmt.Sprintf("retention has removed all that %s had published by then", feed.FeedName()))
		}
	}
	return doubts, nil
}

// census folds the headers of the whole sources that a reader has a part of.
func (m moment) census(ctx context.Context, wide Reader) (_ *fold, err error) {
	wide.Namespaces, wide.Name = nil, ""
	if !m.past {
		if m.spans, err = wide.StateSpans(ctx, 0); err != nil {
			return nil, err
		}
	}
	f := m.newFold(wide.Selection)
	return f, m.scan(ctx, &wide, true, func(msg Message) error {
		if e, _ := parseHeaders(msg); e != nil {
			defer f.take()
			return f.apply(e)
		}
		return nil
	})
}

// startsAfresh reports whether a feed, until the end of such a resync, does not know all that it should hold.
func startsAfresh(reason event.Reason) bool {
	return reason == event.ReasonInitial || reason == event.ReasonStreamLoss || reason == event.ReasonConfig
}
