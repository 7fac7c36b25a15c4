package route

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/wait"
)

// shownFailing is how many failing objects a route's status names.
const shownFailing = 10

// failed notes a try that will be made again.
func (d *delivery) failed(ctx context.Context, p *message, cause string) {
	object := ""
	if p.notice != nil {
		object = p.notice.Object()
	}
	d.noteFailure(ctx, p, object, cause)
}

// noteFailure ignores a try that a stop has cut short.
func (d *delivery) noteFailure(ctx context.Context, p *message, object, cause string) {
	if ctx.Err() != nil {
		return
	}
	d.warn("a delivery failed, and will be tried again", "object", object, "error", cause)
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.failing[p]
	d.failing[p] = store.Failing{Object: cmp.Or(object, before.Object), Error: cause, Since: cmp.Or(before.Since, time.Now())}
	d.health.update(func(c *condition) {
		c.failures++
		c.progress.Error = cause
		d.describeFailing(&c.progress)
	})
}

// finished counts a message that needs no more tries. The route is failing for as long as any other does.
func (d *delivery) finished(p *message, count func(*condition)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, hadFailed := d.failing[p]
	delete(d.failing, p)
	d.health.update(func(c *condition) {
		count(c)
		c.progress.SetAsideInARow = d.rejections.SetAside
		if hadFailed {
			d.describeFailing(&c.progress)
		}
	})
}

// describeFailing names the objects that have been failing for longest. The caller holds the mutex.
func (d *delivery) describeFailing(progress *store.Progress) {
	all := slices.SortedFunc(maps.Values(d.failing), func(a, b store.Failing) int { return a.Since.Compare(b.Since) })
	if len(all) == 0 {
		progress.Error, progress.FailingSince, progress.Failing = "", time.Time{}, nil
		return
	}
	progress.FailingSince = all[0].Since
	all = slices.DeleteFunc(all, func(f store.Failing) bool { return f.Object == "" })
	progress.Failing = all[:min(len(all), shownFailing)]
}

// behind reports that retention has overtaken the route, to its receiver too if that takes gaps.
func (d *delivery) behind(ctx context.Context) error {
	d.log.Error("the route fell behind the stream's retention, and has missed events")
	d.chooser.forms.Reset()
	d.chooser.narrator.Reset()
	d.health.update(func(c *condition) { c.behind, c.progress.Behind = c.behind+1, time.Now() })
	if !d.chooser.rule.Sends(rule.Gap) {
		return nil
	}
	durable := d.health.snapshot().identity.Durable
	backlog, err := d.stream.Backlog(ctx, durable)
	if err != nil {
		return err
	}
	p := &message{read: time.Now(), choice: choice{notice: rule.Behind(d.route.Name, fmt.Sprint(durable, backlog.Done), backlog.At)}}
	for {
		if delay, done := d.advance(ctx, p); done {
			return nil
		} else if !wait.Sleep(ctx, delay) {
			return ctx.Err()
		}
	}
}

func (d *delivery) expressionFailed(key string, n *rule.Notice, err error) {
	d.health.update(func(c *condition) { c.whenErrors++ })
	d.warn(expressionWarning(key), "event", n.Title(), "error", err)
}

func expressionWarning(key string) string {
	if key == "when" {
		return "when failed on an event, which is therefore sent"
	}
	return key + " failed on an event, which is therefore throttled by its object"
}

// warn logs a message unless it was logged lately. The metrics count each time.
func (d *delivery) warn(message string, attributes ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.logged[message]) >= logEvery {
		d.logged[message] = time.Now()
		d.log.Warn(message, attributes...)
	}
}
