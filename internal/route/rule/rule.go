// Package rule makes a route's decisions: which events it sends, which a throttle holds back, and what follows a failed try.
//
// It does no I/O and reads no clock, so the same events always give the same answers. The transcripts in testdata show them.
package rule

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
)

// Need is how much of an object's past something reads. Each includes the one before.
type Need int

// The needs.
const (
	NeedsNothing Need = iota
	NeedsChanges
	NeedsPrevious
)

// Rule is what a route's config says of single events. It is safe for concurrent use.
type Rule struct {
	// Need is that of [Rule.Match] and [Rule.Key].
	Need Need
	// Story is set if those read what a narrator makes of the event.
	Story bool

	types, clusters, namespaces []string
	// when and by are nil if the config has none.
	when, by *shape.Expression
	// patterns has each path that when or by gives to changed().
	patterns map[string]change.Pattern
}

// slackDefault is the condition of a Slack route that has none, since people read a channel.
const slackDefault = "event.notable && !event.minor"

// New compiles a route's rule.
func New(route config.Route) (r *Rule, err error) {
	r = &Rule{types: route.Types, clusters: route.Clusters, namespaces: route.Namespaces, patterns: route.Changed}
	if route.Slack != nil && route.When == "" {
		route.When = slackDefault
	}
	if r.when, err = r.compile(route.When, shape.CompileCondition); err != nil {
		return nil, fmt.Errorf("when: %w", err)
	}
	if r.by, err = r.compile(route.Throttle.By, shape.CompileKey); err != nil {
		return nil, fmt.Errorf("throttle.by: %w", err)
	}
	return r, nil
}

func (r *Rule) compile(text string, compile func(string) (*shape.Expression, error)) (*shape.Expression, error) {
	if text == "" {
		return nil, nil
	}
	x, err := compile(text)
	if err != nil {
		return nil, err
	}
	if r.Story = r.Story || x.ReadsStory; x.ReadsChanges {
		r.Need = max(r.Need, NeedsChanges)
	}
	if x.ReadsPrevious {
		r.Need = NeedsPrevious
	}
	return x, nil
}

// Sends reports whether the route's types include one.
func (r *Rule) Sends(kind string) bool { return slices.Contains(r.types, kind) }

// Select returns the notice of an event whose type and cluster the route takes, or nil.
// Sources and namespaces are left to the subscription's filters.
func (r *Rule) Select(e *wire.Event) *Notice {
	kind := typeOf(e)
	if !r.Sends(kind) || len(r.clusters) > 0 && !slices.Contains(r.clusters, e.Key.Cluster) {
		return nil
	}
	return &Notice{ID: e.ChangeID(), Type: kind, Key: e.Key, Stored: e.Stored, Envelope: e.Envelope, Data: e.ObjectData, Previous: e.Previous}
}

// Match applies `when`. With an error, the answer is true. A gap always matches, since any of what it hides might have.
func (r *Rule) Match(n *Notice) (bool, error) {
	switch {
	case r.when == nil || n.Type == Gap:
		return true, nil
	case n.Data.Parts != nil:
		return true, errLostPart
	}
	return r.when.Match(n.Facts(r.Need), r.changed(n))
}

// StillSends reports whether a notice that was chosen earlier, perhaps under another config, is still wanted. In doubt it is.
func (r *Rule) StillSends(n *Notice) bool {
	if !r.Sends(n.Type) || n.Key.Name != "" && len(r.namespaces) > 0 && !slices.Contains(r.namespaces, n.Key.Namespace) {
		return false
	}
	matches, _ := r.Match(n)
	return matches || n.Lacks(r.Need) || r.Story && !n.Judged
}

// Key returns what a throttle counts a notice under. That is its object, unless `by` gives a value.
// The key is a hash, so it can stand in a subject and shows nothing of the object.
func (r *Rule) Key(n *Notice) (key string, err error) {
	if r.by != nil {
		key, err = r.by.Key(n.Facts(r.Need), r.changed(n))
	}
	text := "by " + key
	if key == "" {
		text = fmt.Sprintf("object %q", n.Key)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))), err
}

// changed answers each changed() of the rule. Where the changes are not all known, any path may have changed.
func (r *Rule) changed(n *Notice) map[string]bool {
	if len(r.patterns) == 0 {
		return nil
	}
	changes, all := n.Changes()
	answers := make(map[string]bool, len(r.patterns))
	for path, pattern := range r.patterns {
		answers[path] = n.Type == Modified && (!all || pattern.Matches(changes))
	}
	return answers
}
