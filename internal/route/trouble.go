package route

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
)

// failed notes a try that will be made again. One that a stop has cut short is no failure.
func (d *delivery) failed(ctx context.Context, p *parcel, cause string) {
	if ctx.Err() != nil {
		return
	}
	d.warn("a delivery failed, and will be tried again", "error", cause)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.troubled[p].IsZero() {
		d.troubled[p] = time.Now()
	}
	d.health.update(func(c *condition) {
		c.failures++
		c.progress.Error, c.progress.FailingSince = cause, d.oldestTrouble()
	})
}

// stalled notes that NATS has kept an event from being tried, and returns how long to wait.
func (d *delivery) stalled(ctx context.Context, p *parcel, what string, err error) time.Duration {
	failure := &rule.Failure{Cause: what + ": " + err.Error()}
	d.failed(ctx, p, failure.Cause)
	wait, _ := p.tries.After(failure)
	return wait
}

// finished counts a parcel that needs no more tries. The route is failing for as long as any other does.
func (d *delivery) finished(p *parcel, count func(*condition)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.troubled, p)
	d.health.update(func(c *condition) {
		count(c)
		c.progress.FailingSince = d.oldestTrouble()
		if len(d.troubled) == 0 {
			c.progress.Error = ""
		}
	})
}

func (d *delivery) oldestTrouble() time.Time {
	if len(d.troubled) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(slices.Collect(maps.Values(d.troubled)), time.Time.Compare)
}

// behind reports that retention has overtaken the route, to its receiver too if that takes gaps.
func (d *delivery) behind(ctx context.Context) error {
	d.log.Error("the route fell behind the stream's retention, and has missed events")
	d.chooser.forms.Reset()
	d.health.update(func(c *condition) { c.behind, c.progress.Behind = c.behind+1, time.Now() })
	if !d.chooser.rule.Sends(rule.Gap) {
		return nil
	}
	durable := d.health.snapshot().identity.Durable
	backlog, err := d.all.Stream.Backlog(ctx, durable)
	if err != nil {
		return err
	}
	p := &parcel{choice: choice{notice: rule.Behind(d.route.Name, fmt.Sprint(durable, backlog.Done), backlog.At)}}
	for {
		if wait, done := d.try(ctx, p); done {
			return nil
		} else if !sleep(ctx, wait) {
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
