package route

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wire"
)

// maxLookups bounds the consumers that a route makes at once to find earlier forms. An account may allow few, and the bridge needs one.
const maxLookups = 3

// chooser feeds a route's rule with events and their earlier forms. Delivery and `routes test` share it, and so agree.
type chooser struct {
	rule *rule.Rule
	// need is that of the route's messages.
	need    rule.Need
	forms   history.Forms
	lookups *semaphore.Weighted
	// failed is told when an expression has failed on a notice.
	failed func(key string, n *rule.Notice, err error)

	mu       sync.Mutex
	throttle rule.Throttle
}

// choice is what becomes of an event.
type choice struct {
	// notice is nil if the event is not to be sent.
	notice    *rule.Notice
	throttled bool
	// key, if set, is the throttle's key that the notice has taken.
	key string
}

func newChooser(route config.Route, reader log.Reader, need rule.Need, failed func(string, *rule.Notice, error)) (*chooser, error) {
	compiled, err := rule.New(route)
	return &chooser{
		rule: compiled, need: need, forms: history.Forms{Reader: reader}, lookups: semaphore.NewWeighted(maxLookups), failed: failed,
		throttle: rule.Throttle{For: route.Throttle.For, Marks: map[string]rule.Mark{}},
	}, err
}

// choose must be shown each object's events in order, and with throttle.by all events in order.
// It fails only if the stream cannot be read, and may then be called again.
func (c *chooser) choose(ctx context.Context, e *wire.Event) (choice, error) {
	chosen, err := c.decide(ctx, e)
	if err == nil && e.IsObject() && max(c.need, c.rule.Need) > rule.NeedsNothing {
		c.forms.See(e)
	}
	return chosen, err
}

func (c *chooser) decide(ctx context.Context, e *wire.Event) (choice, error) {
	n := c.rule.Select(e)
	if n == nil {
		return choice{}, nil
	}
	asked := n.Lacks(c.rule.Need)
	if asked {
		if err := c.lookUp(ctx, e, n); err != nil {
			return choice{}, err
		}
	}
	matches, err := c.rule.Match(n)
	if err != nil {
		c.failed("when", n, err)
	}
	if !matches {
		return choice{}, nil
	}
	chosen := choice{notice: n}
	if c.throttle.For > 0 && n.Type != rule.Gap {
		if chosen.key, err = c.rule.Key(n); err != nil {
			c.failed("throttle.by", n, err)
		}
		if !c.admit(chosen.key, n) {
			return choice{throttled: true}, nil
		}
	}
	if !asked && n.Lacks(c.need) {
		return chosen, c.lookUp(ctx, e, n)
	}
	return chosen, nil
}

func (c *chooser) lookUp(ctx context.Context, e *wire.Event, n *rule.Notice) (err error) {
	if err := c.lookups.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lookups.Release(1)
	n.Previous, err = c.forms.Before(ctx, e)
	return err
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
