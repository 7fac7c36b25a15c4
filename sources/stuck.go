package sources

import (
	"context"
	"errors"
	"time"

	"github.com/kubewake/kubewake/pipeline"
)

// Not every position that is lost gets a 410. A proxy may turn that into a watch that just
// ends, and a revision that cannot be decoded fails each watch that comes to it with a 500.
// Both look like an outage, in which the position must be kept. The difference is that
// a watch from the present works, while those from the position fail before and after it.

const (
	// stuckWithin is how soon a watch must end, with no progress, to count as a failure of the position.
	stuckWithin = 10 * time.Second
	// stuckFailures is how many such failures in a row make the position suspect.
	stuckFailures = 3
)

// stuck is the evidence that a position cannot be watched from. Any other end of a watch clears it.
type stuck struct {
	at       pipeline.Start
	failures int
	// tested is the number of failures at the last watch from the present. The next comes at twice as many.
	tested int
	// presentWorks says that this watch came after the last failure, and worked.
	presentWorks bool
}

// isStuck takes the end of a watch, and reports whether its position must be given up.
func (l *loop) isStuck(ctx context.Context, from pipeline.Start, lasted time.Duration, end error) bool {
	empty, s := errors.Is(end, errClosed), &l.stuck
	if lasted > stuckWithin || !empty && !isInternal(end) || l.start() != from {
		*s = stuck{}
		return false
	}
	if s.at != from {
		*s = stuck{at: from}
	}
	s.failures++
	switch {
	case s.failures < stuckFailures:
	case empty && l.compacted && lasted < healthyAfter:
		return true
	case s.presentWorks:
		// A server that cannot read the present either, as when its KMS is away, may yet get all of it back.
		s.presentWorks = false
		return empty || l.dryRun(ctx, "") == nil
	case s.failures >= 2*s.tested:
		s.tested, s.presentWorks = s.failures, l.canWatchThePresent(ctx, from, 2*lasted+time.Second)
	}
	return false
}

// canWatchThePresent reports whether a watch from the newest version brings an event or stays open for the given time.
func (l *loop) canWatchThePresent(ctx context.Context, from pipeline.Start, d time.Duration) bool {
	version, err := l.peek(ctx, "")
	if err != nil || version == from.Position {
		return false
	}
	options := l.selectors()
	options.ResourceVersion = version
	w, err := openWatch(ctx, l.watcher, options, bareWatch)
	if err != nil {
		return false
	}
	defer w.stop()
	_, err = w.next(time.After(d))
	return err == nil
}
