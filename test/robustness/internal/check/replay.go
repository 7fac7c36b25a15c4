package check

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// reader folds a feed's messages as a subscriber would, and compares each with the truth.
type reader struct {
	findings
	// eras has the truth between each two restores of etcd, and truth is that of the current era.
	eras  []*truth
	era   int
	truth *truth
	loss  retention
	// restored holds from the first resync after a restore until one has ended.
	restored bool
	// watched has the place of each change that the feed ever published from a watch.
	watched map[version]uint64
	view    view
	// mayBeNew holds, until its first list has ended, for a feed that the config always had and that had no
	// object at the first claim. Its namespace or resource may be younger than that, and its objects news.
	mayBeNew bool

	// held is the subscriber's copy: each live object's newest message.
	held   map[key]*message
	digest uint64
	// cursor is the revision up to which the messages so far account for the truth.
	cursor int64
	// floor is the begin marker of the latest full resync.
	floor string
	// unfinished is the begin marker of a resync that has had no end.
	unfinished *message
	// skipped is the first change that no watch event had told when that resync, or one that it replaces, began.
	skipped *history.Change
}

// version is a revision. Each era counts its own.
type version struct {
	era      int
	revision int64
}

// replay judges one feed. The stream does not say which of the feed's settings a writer had loaded,
// so each stretch between two changes of config is read under every setting that had been written
// by then, and must be right under one of them. At rest, the last must be right under the last setting.
func replay(h *history.History, feed history.Feed, eras []*truth, messages []*message, atRest bool, found *findings) {
	r := &reader{
		findings: *found, eras: eras, truth: eras[0], loss: retention{h.MaxAge, h.Purges},
		watched: map[version]uint64{}, held: map[key]*message{},
	}
	r.mayBeNew = len(h.Messages) > 0 && !feed.Settings[0].View.Off && upTo(r.truth.changes, h.Messages[0].Horizon) == 0
	for _, m := range slices.Backward(messages) {
		if m.kind != snapshot && !m.data.Inferred && (m.kind.puts() || m.kind.removes() && m.data.Reason != "config" && m.data.Reason != "closed") {
			r.watched[version{m.era, m.revision}] = m.Seq
		}
	}
	final := view(feed.Settings[len(feed.Settings)-1].View)
	last := &message{Message: &history.Message{}}
	for len(messages) > 0 {
		n := 1
		for n < len(messages) && !changesView(messages[0], messages[n]) {
			n++
		}
		stretch := messages[:n]
		messages, last = messages[n:], stretch[n-1]
		r = r.readUnderBest(stretch, r.possibleViews(feed.Settings, stretch[0]), atRest && len(messages) == 0, final)
	}
	if atRest {
		r.view = final
		r.atRest(last)
	}
	found.list = r.list
}

// changesView reports whether m ends the stretch that first began. Any resync reopens a closed feed.
func changesView(first, m *message) bool {
	return m.kind == begin && (first.data.Reason == "closed" || slices.Contains([]string{"initial", "config", "closed"}, m.data.Reason))
}

// possibleViews returns the views under which a stretch may have been written.
func (r *reader) possibleViews(settings []history.Setting, first *message) []view {
	closing := first.kind == begin && first.data.Reason == "closed"
	var views []view
	changed := false
	for i, s := range settings {
		if s.From.After(first.Stored) {
			break
		}
		changed = i > 0
		if s.View.Off == closing && !slices.ContainsFunc(views, func(v view) bool { return reflect.DeepEqual(v, view(s.View)) }) {
			views = append(views, view(s.View))
		}
	}
	if first.kind == begin && first.data.Reason == "config" && !changed {
		r.add(Once, first, "a config resync, but the feed's config had not changed")
	}
	if len(views) == 0 {
		r.add(Convergence, first, "%s %s, which no config called for", first.kind, first.data.Reason)
		return []view{{Off: closing}}
	}
	return views
}

// readUnderBest returns the reader that finds least in a stretch.
func (r *reader) readUnderBest(stretch []*message, views []view, last bool, final view) *reader {
	if last && final.Off == views[0].Off {
		views = []view{final}
	}
	var best *reader
	for _, v := range views {
		try := *r
		try.view, try.held, try.list = v, maps.Clone(r.held), slices.Clone(r.list)
		try.read(stretch)
		if best == nil || len(try.list) < len(best.list) {
			best = &try
		}
		if len(best.list) == len(r.list) {
			break
		}
	}
	return best
}

func (r *reader) read(messages []*message) {
	for len(messages) > 0 {
		m, n := messages[0], 1
		switch {
		case m.kind == begin:
			for n < len(messages) && messages[n].kind != begin && messages[n-1].kind != end {
				n++
			}
			r.enter(m.era)
			r.resync(messages[:n])
		case m.kind == end:
			r.add(Convergence, m, "an end marker with no begin")
		case m.kind.puts() || m.kind.removes():
			r.watchEvent(m)
			r.checkHeaders(m)
		case m.kind == checkpoint && !r.mayHaveLost(m):
			r.checkHeaders(m)
		}
		messages = messages[n:]
	}
}

// fold applies an object event to the subscriber's copy.
func (r *reader) fold(m *message) {
	r.drop(m.key())
	if m.kind.puts() {
		r.held[m.key()] = m
		r.digest ^= digestOf(m)
	}
}

func (r *reader) drop(k key) {
	if old := r.held[k]; old != nil {
		r.digest ^= digestOf(old)
		delete(r.held, k)
	}
}

func digestOf(m *message) uint64 {
	sum := sha256.Sum256([]byte(m.data.Ref.UID + "/" + m.data.Ref.ResourceVersion))
	return binary.BigEndian.Uint64(sum[:8])
}

// mayHaveLost reports whether retention may have taken a live object's message, so that a new writer does not know it.
func (r *reader) mayHaveLost(now *message) bool {
	for _, held := range r.held {
		if r.loss.took(held, now) {
			return true
		}
	}
	return false
}

func (r *reader) checkHeaders(m *message) { r.checkSummary(m, m.Count, m.Digest) }

func (r *reader) checkSummary(m *message, count, digest string) {
	if have := fmt.Sprintf("%016x", r.digest); count != strconv.Itoa(len(r.held)) || digest != have {
		r.add(Convergence, m, "%s says %s objects with digest %s; the fold has %d with %s", m.kind, count, digest, len(r.held), have)
	}
}

// checkState compares the subscriber's copy with the cluster at a revision.
func (r *reader) checkState(m *message, revision int64, when string) {
	for k := range r.truth.byKey {
		c, held := r.truth.at(k, revision), r.held[k]
		switch {
		case !r.view.holds(c) && held != nil:
			r.add(Convergence, m, "%s the fold still has %s", when, held)
		case r.view.holds(c) && held == nil:
			r.add(Convergence, m, "%s the fold lacks %s at revision %d", when, k, c.Revision)
		case r.view.holds(c) && !r.view.current(held, c):
			r.add(Convergence, m, "%s the fold has %s, and the cluster revision %d", when, held, c.Revision)
		}
	}
}

// atRest judges the end of the history, where nothing may be outstanding.
func (r *reader) atRest(last *message) {
	if r.unfinished != nil {
		r.add(Convergence, r.unfinished, "this resync never ended")
	}
	if now := len(r.eras) - 1; r.era < now {
		if !r.view.Off {
			r.add(NoSilentGap, last, "no resync followed the restore of etcd")
		}
		r.enter(now)
	}
	if !r.view.Off {
		r.passOver(last, math.MaxInt64)
	}
	r.checkState(last, math.MaxInt64, "in the end")
}
