package check

import (
	"maps"
	"slices"
	"sort"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

type key struct{ namespace, name string }

func (k key) String() string { return k.namespace + "/" + k.name }

func keyOf(c *history.Change) key { return key{c.Namespace, c.Name} }

// truth is the changes to one feed's resource in its namespace, before any selector or filter.
type truth struct {
	changes []*history.Change
	byKey   map[key][]*history.Change
	// gone has the revision at which each UID was deleted.
	gone map[string]int64
	// restored is the revision to which etcd had last gone back, if it ever had.
	restored int64
}

func newTruth(all []history.Change, feed history.Feed) *truth {
	t := &truth{byKey: map[key][]*history.Change{}, gone: map[string]int64{}}
	for i := range all {
		c := &all[i]
		if c.Resource != feed.Resource || feed.Namespace != "" && c.Namespace != feed.Namespace {
			continue
		}
		t.changes = append(t.changes, c)
		t.byKey[keyOf(c)] = append(t.byKey[keyOf(c)], c)
		if c.Deleted {
			t.gone[c.UID] = c.Revision
		}
	}
	return t
}

// upTo counts the changes whose revision is at most the given one.
func upTo(changes []*history.Change, revision int64) int {
	return sort.Search(len(changes), func(i int) bool { return changes[i].Revision > revision })
}

// between returns the changes after one revision, up to and including another.
func between(changes []*history.Change, after, last int64) []*history.Change {
	return changes[upTo(changes, after):upTo(changes, max(after, last))]
}

// at returns a name's newest change at a revision, or nil if it had none.
func (t *truth) at(k key, revision int64) *history.Change {
	if n := upTo(t.byKey[k], revision); n > 0 {
		return t.byKey[k][n-1]
	}
	return nil
}

func (t *truth) goneBy(uid string, revision int64) bool {
	at, ok := t.gone[uid]
	return ok && at <= revision
}

// view applies a source's options to the truth.
type view history.View

// excludes returns why an object is not in the feed, as a release would say it, or "" if it is.
func (v view) excludes(c *history.Change) string {
	switch {
	case len(v.Tiers) > 0 && !slices.Contains(v.Tiers, c.Labels[history.TierLabel]):
		return "selector"
	case len(v.Colours) > 0 && !slices.Contains(v.Colours, c.Data[history.ColourKey]):
		return "filter"
	}
	return ""
}

func (v view) holds(c *history.Change) bool {
	return c != nil && !c.Deleted && !v.Off && v.excludes(c) == ""
}

func (v view) shape(c *history.Change) history.Content {
	switch {
	case v.MetadataOnly:
		return history.Content{Labels: c.Labels}
	case len(v.Keep) > 0:
		kept := maps.Clone(c.Data)
		maps.DeleteFunc(kept, func(name, _ string) bool { return !slices.Contains(v.Keep, name) })
		return history.Content{Data: kept}
	}
	return c.Content
}

// current reports whether a published message still stands for an object's state.
func (v view) current(held *message, c *history.Change) bool {
	return held != nil && held.data.Ref.UID == c.UID &&
		(held.revision == c.Revision || v.SkipUnchanged) && same(held.data.Object.content(), v.shape(c))
}

// owes returns the event that a change calls for, given what was last published under its name, or "".
func (v view) owes(held *message, c *history.Change) kind {
	switch {
	case v.holds(c) && held == nil:
		return added
	case v.holds(c) && !v.current(held, c):
		return modified
	case v.holds(c) || held == nil:
		return ""
	case c.Deleted:
		return deleted
	}
	return released
}

func same(a, b history.Content) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Data, b.Data)
}
