package route

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// maxLookups bounds the consumers that a route makes at once to find earlier forms. An account may allow few, and the bridge needs one.
const maxLookups = 3

// chooser feeds a route's rule with events and their earlier forms. Delivery and `routes test` share it, and so agree.
type chooser struct {
	rule *rule.Rule
	// format is that of the route's messages.
	format   *post.Format
	debounce time.Duration
	forms    history.Forms
	narrator *history.Narrator
	lookups  *semaphore.Weighted
	// failed is told when an expression has failed on a notice.
	failed func(key string, n *rule.Notice, err error)

	mu       sync.Mutex
	throttle rule.Throttle
	repeats  history.Repeats
}

// choice is what becomes of an event.
type choice struct {
	// notice is nil if the event is not to be sent.
	notice    *rule.Notice
	throttled bool
	// key, if set, is the throttle's key that the notice has taken.
	key string
}

func newChooser(route config.Route, reader log.Reader, format *post.Format, failed func(string, *rule.Notice, error)) (*chooser, error) {
	compiled, err := rule.New(route)
	described := &log.DescriptionCache{Reader: reader}
	described.Reader.Sources = nil
	return &chooser{
		rule: compiled, format: format, debounce: route.Debounce, narrator: history.NewNarrator(reader, described.For),
		forms: history.Forms{Reader: reader}, lookups: semaphore.NewWeighted(maxLookups), failed: failed,
		throttle: rule.Throttle{For: route.Throttle.For, Marks: map[string]rule.Mark{}},
	}, err
}

// choose must be shown each object's events in order, and with throttle.by all events in order.
// It fails only if the stream cannot be read, and may then be called again.
func (c *chooser) choose(ctx context.Context, e *wire.Event) (choice, error) {
	chosen, err := c.decide(ctx, e)
	if err == nil && e.IsObject() && (max(c.format.Need, c.rule.Need) > rule.NeedsNothing || c.format.Story || c.rule.Story) {
		c.forms.See(e)
		c.narrator.See(e)
	}
	return chosen, err
}

func (c *chooser) decide(ctx context.Context, e *wire.Event) (choice, error) {
	n := c.rule.Select(e)
	if n == nil {
		return choice{}, nil
	}
	asked := n.Lacks(c.rule.Need)
	matches, err := c.match(ctx, e, n)
	if err != nil || !matches {
		return choice{}, err
	}
	if superseded, err := c.superseded(ctx, e); superseded || err != nil {
		return choice{throttled: superseded}, err
	}
	chosen := choice{notice: n}
	if c.throttle.For > 0 && n.Type != rule.Gap {
		key, err := c.rule.Key(n)
		if err != nil {
			c.failed("throttle.by", n, err)
		}
		if chosen.key = key; !c.admit(key, n) {
			return choice{throttled: true}, nil
		}
	}
	if !asked && n.Lacks(c.format.Need) {
		n.Previous, err = c.before(ctx, e)
	}
	if err == nil && c.format.Story {
		err = c.judge(ctx, e, n)
	}
	return chosen, err
}

// match finds out what the rule reads of a notice, and applies it.
func (c *chooser) match(ctx context.Context, e *wire.Event, n *rule.Notice) (_ bool, err error) {
	if n.Lacks(c.rule.Need) {
		n.Previous, err = c.before(ctx, e)
	}
	if err == nil && c.rule.Story {
		err = c.judge(ctx, e, n)
	}
	if err != nil {
		return false, err
	}
	matches, err := c.rule.Match(n)
	if err != nil {
		c.failed("when", n, err)
	}
	return matches, nil
}

// superseded reports whether the route's rule takes another event of the same object within the debounce time.
func (c *chooser) superseded(ctx context.Context, e *wire.Event) (found bool, _ error) {
	if c.debounce == 0 || !e.IsObject() {
		return false, nil
	}
	var later []*wire.Event
	r := c.forms.Reader
	err := c.limited(ctx, func() error {
		return r.Events(ctx, log.Span{Filters: []string{e.Address}, Start: log.Start{Offset: e.Offset + 1}}, func(next *wire.Event) error {
			if next.Stored.Sub(e.Stored) > c.debounce {
				return log.ErrEnough
			}
			later = append(later, next)
			return nil
		})
	})
	for i := 0; i < len(later) && err == nil && !found; e, i = later[i], i+1 {
		if next := later[i]; next.Type == event.TypeModified && e.Type.Puts() && e.Ref.UID == next.Ref.UID {
			next.Previous = e.Object
		}
		c.narrator.See(e)
		if n := c.rule.Select(later[i]); n != nil {
			found, err = c.match(ctx, later[i], n)
		}
	}
	return found, err
}

func (c *chooser) limited(ctx context.Context, read func() error) error {
	if err := c.lookups.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lookups.Release(1)
	return read()
}

func (c *chooser) before(ctx context.Context, e *wire.Event) (before json.RawMessage, _ error) {
	err := c.limited(ctx, func() (err error) {
		before, err = c.forms.Before(ctx, e)
		return err
	})
	return before, err
}

// judge adds what `history` makes of an event to its notice.
func (c *chooser) judge(ctx context.Context, e *wire.Event, n *rule.Notice) error {
	if n.Judged || !e.IsObject() {
		return nil
	}
	entry := history.Entry{Event: e}
	noise, err := c.narrator.Judge(ctx, &entry, history.Lookups{Whole: c.before, Brief: c.before}, false)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	n.Judged, n.Notable, n.Minor, n.Story = true, noise == 0, c.repeats.IsMinor(entry), entry.Story
	return nil
}

func (c *chooser) admit(key string, n *rule.Notice) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.throttle.Admit(key, n)
}

// mark returns what must be stored for a key before the notice that took it is sent.
func (c *chooser) mark(key string) rule.Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.throttle.Marks[key]
}

// finish notes that a chosen event will not be read from the stream again.
func (c *chooser) finish(chosen choice) {
	if chosen.key != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.throttle.Finish(chosen.key, chosen.notice.ID)
	}
}

// restart is called once the lock is acquired, with the marks that its earlier holders have left.
func (c *chooser) restart(marks map[string]rule.Mark) {
	c.forms.Reset()
	c.narrator.Reset()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.throttle = rule.Throttle{For: c.throttle.For, Marks: marks}
}

// forget is [rule.Throttle.Forget].
func (c *chooser) forget(oldest time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.throttle.Forget(oldest)
}
