package route

import (
	"cmp"
	"context"
	"net/url"
	"reflect"
	"time"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/route/store"
)

const (
	// reportEvery is how soon a change shows in `kubewake routes`.
	reportEvery = time.Second
	// presenceEvery is how often a route shows that it runs, and absentAfter how long that counts for.
	presenceEvery = 5 * time.Second
	absentAfter   = 4 * presenceEvery
)

// reporter stores a route's condition in NATS. Delivery never waits for it.
type reporter struct {
	*runner
	// presence and progress are as they were last stored, the first at the time renewed.
	presence store.Presence
	progress store.Progress
	renewed  time.Time
}

func (r *runner) report(ctx context.Context) {
	p := &reporter{runner: r}
	told := ""
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			continue
		case <-r.placed:
		case <-time.After(reportEvery):
		}
		if err := p.report(ctx); err != nil && err.Error() != told && ctx.Err() == nil && r.health.snapshot().problem == "" {
			told = err.Error()
			r.log.Warn("cannot store the route's status", "error", err)
		}
	}
	if !p.renewed.IsZero() && r.stream.JS.Conn().IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		// Without these the route shows as stopped a little later, and with an older last success.
		if now := r.health.snapshot().progress; now.LastSuccess.After(p.progress.LastSuccess) || now.SetAsideInARow > p.progress.SetAsideInARow {
			_ = r.store.PutProgress(ctx, r.route.Name, now)
		}
		p.presence.Stopped = true
		_ = r.store.PutPresence(ctx, r.route.Name, p.presence)
	}
}

func (p *reporter) report(ctx context.Context) error {
	now := p.health.snapshot()
	if !now.placed {
		return nil
	}
	if time.Since(p.renewed) >= presenceEvery || now.problem != p.presence.Error || now.warning != p.presence.Warning {
		if err := p.renew(ctx, now); err != nil {
			return err
		}
	}
	if now.locks == 0 || reflect.DeepEqual(now.progress, p.progress) && time.Since(p.renewed) > reportEvery {
		return nil
	}
	err := p.store.PutProgress(ctx, p.route.Name, now.progress)
	if err == nil {
		p.progress = now.progress
	}
	return err
}

// renew stores the route's presence, and reads its gauges. It also puts back the state's stream and the identity, should someone have deleted those.
func (p *reporter) renew(ctx context.Context, now condition) error {
	if err := p.store.Create(ctx); err != nil {
		return err
	}
	last, err := p.store.Presence(ctx, p.route.Name)
	if err != nil {
		return err
	}
	kind, _ := p.route.Destination()
	next := store.Presence{Destination: kind, Host: hostOf(p.route), Error: now.problem, Warning: now.warning, Settled: last.Settled}
	if now.identity.Durable != "" {
		if _, err := p.store.Claim(ctx, p.route.Name, now.identity); err != nil {
			return err
		}
		// A route that has not been able to read yet has no durable, and its problem says why.
		if backlog, err := p.stream.Backlog(ctx, now.identity.Durable); err == nil {
			held, _ := p.store.CountHeld(ctx, p.route.Name) // The next report corrects the gauge.
			p.health.update(func(c *condition) { c.backlog = backlog.Messages + held })
			if backlog.Messages == 0 {
				next.Settled = backlog.At
			}
		}
		if aside, err := p.store.CountAside(ctx, p.route.Name); err == nil {
			p.health.update(func(c *condition) { c.aside = aside })
		}
	}
	if err := p.store.PutPresence(ctx, p.route.Name, next); err != nil {
		return err
	}
	p.presence, p.renewed = next, time.Now()
	return nil
}

// hostOf returns the one part of a route's URL that may be shown, or "" if it cannot be read.
func hostOf(route config.Route) string {
	u, _ := route.ParseURL() // A bad URL or a missing file is reported by the delivery.
	return cmp.Or(u, &url.URL{}).Host
}
