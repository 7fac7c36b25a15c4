package route

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

// Admin does the work of `kubewake routes`. It prints nothing: what it returns holds text from the cluster, which its caller must make safe.
type Admin struct {
	routes []config.Route
	stream *jslog.Stream
	all    log.Reader
	store  *store.Store
}

// WithAdmin connects to the configured stream, calls use, and closes the connection.
func WithAdmin(ctx context.Context, cfg *config.Config, use func(*Admin) error) error {
	return natsconn.WithStream(ctx, cfg.NATS, func(stream *jslog.Stream) error {
		all := stream.Reader(log.Selection{Prefix: cfg.NATS.SubjectPrefix}, slog.New(slog.DiscardHandler))
		all.Timeout = natsconn.CommandTimeout
		return use(&Admin{routes: cfg.Routes, stream: stream, all: all, store: store.New(stream)})
	})
}

// posting returns the config's webhook or Slack route of a name.
func (d *Admin) posting(name string) (config.Route, error) {
	names := []string{}
	for _, route := range d.routes {
		switch {
		case route.Name != name:
			names = append(names, route.Name)
		case route.Postgres != nil:
			return route, fmt.Errorf("route %s keeps a table, and sends no events; `kubewake get` shows the objects that it holds", name)
		default:
			return route, nil
		}
	}
	if len(names) == 0 {
		return config.Route{}, config.Errorf("routes", "the config has none; name the file that has route %q with --config", name)
	}
	return config.Route{}, config.Errorf("routes", "there is no route %q; the config has %s", name, strings.Join(names, ", "))
}

// retryTries is how often Retry tries an event whose receiver is not there, or asks for a pause.
const retryTries = 4

// Retry sends the events that a route has set aside, oldest first and as the config now says, and removes those that arrive.
// each is told of every event, with the cause if it was rejected again. Any other failure ends the run.
func (d *Admin) Retry(ctx context.Context, name string, each func(aside store.Aside, rejection string)) error {
	route, err := d.posting(name)
	if err != nil {
		return err
	}
	list, err := d.store.ListAside(ctx, name)
	if err != nil || len(list) == 0 {
		return err
	}
	sender, err := post.Open(route, &post.Gates{})
	if err != nil {
		return fmt.Errorf("%w; this command sends the events itself, so run it where the route's files are", err)
	}
	defer sender.Close()
	for _, aside := range list {
		n, err := d.store.Notice(ctx, name, aside.ID)
		if err != nil {
			return err
		}
		switch failure := resend(ctx, sender, n); {
		case failure == nil:
			if err := d.store.Remove(context.WithoutCancel(ctx), name, aside.ID); err != nil {
				return err
			}
			each(aside, "")
		case ctx.Err() != nil:
			return ctx.Err()
		case failure.Rejected:
			each(aside, failure.Cause)
		default:
			return errors.New(failure.Cause + "; the events that are left stay set aside")
		}
	}
	return nil
}

func resend(ctx context.Context, sender *post.Sender, n *rule.Notice) *rule.Failure {
	var tries rule.Tries
	for try := 1; ; try++ {
		wait.Sleep(ctx, sender.Wait())
		failure := sender.Send(ctx, n)
		if failure == nil || failure.Rejected || try == retryTries || failure.RetryAfter > time.Minute {
			return failure
		}
		wait.Sleep(ctx, tries.After(failure))
	}
}

// Discard drops the events that a route has set aside, and returns how many there were.
func (d *Admin) Discard(ctx context.Context, name string) (int, error) {
	if _, err := d.posting(name); err != nil {
		return 0, err
	}
	list, err := d.store.ListAside(ctx, name)
	if err != nil || len(list) == 0 {
		return 0, err
	}
	return len(list), d.store.Discard(ctx, name)
}

// Forget removes all that NATS keeps of a route that no process runs. If it runs again, it is a new route.
func (d *Admin) Forget(ctx context.Context, name string) error {
	info, err := d.stream.StreamInfo(ctx)
	if err != nil {
		return err
	}
	all, err := d.store.All(ctx)
	records, known := all[name]
	switch {
	case err != nil:
		return err
	case !known:
		return fmt.Errorf("NATS keeps nothing of a route %q; `kubewake routes` lists them", name)
	case isRunning(records, info.TimeStamp):
		return fmt.Errorf("route %s is running; take it out of the config first", name)
	}
	return d.store.Forget(ctx, name, records.Identity)
}

// Trial is an event that a route would have sent.
type Trial struct {
	ID    string
	Time  time.Time
	Title string
	// Body is JSON, or nil if a template has failed with Err.
	Body []byte
	Err  error
}

// Tally counts the events of a test.
type Tally struct{ Selected, Throttled, Sent int }

// Test passes on what a route would have sent since a time. It sends nothing, stores nothing, and reads none of the route's files.
// Its throttle starts with no marks. remark is told what makes the result doubtful.
func (d *Admin) Test(ctx context.Context, name string, since time.Time, remark func(string), each func(Trial) error) (tally Tally, _ error) {
	route, err := d.posting(name)
	if err != nil {
		return tally, err
	}
	info, err := d.stream.Info(ctx, d.all.Selection)
	if err != nil {
		return tally, err
	}
	if info.First.After(since) && info.Dropped && info.Disorder == 0 {
		remark("retention has taken what came before " + info.First.Local().Format(time.DateTime))
	}
	selected, warning, err := narrow(ctx, d.all, route)
	if err != nil {
		return tally, err
	}
	if warning != "" {
		remark(warning)
	}
	format, err := post.NewFormat(route, func() string { return "(hidden)" })
	if err != nil {
		return tally, err
	}
	chooser, err := newChooser(route, selected, format, func(key string, n *rule.Notice, err error) {
		remark(fmt.Sprintf("%s: %s: %v", expressionWarning(key), n.Title(), err))
	})
	if err != nil {
		return tally, err
	}
	var repeats state.Repeats
	err = selected.Read(ctx, log.Start{Time: since}, log.ToEnd, func(e *wire.Event) error {
		// A hub may have copied a cluster's earlier history since then, or a part of it twice.
		if e.At.Before(since) || repeats.Seen(e) {
			return nil
		}
		if chooser.rule.Select(e) != nil {
			tally.Selected++
		}
		chosen, err := chooser.choose(ctx, e)
		if chosen.throttled {
			tally.Throttled++
		}
		if err != nil || chosen.notice == nil {
			return err
		}
		chooser.finish(chosen)
		tally.Sent++
		trial := Trial{ID: chosen.notice.ID, Time: e.Time, Title: chosen.notice.Title()}
		trial.Body, trial.Err = format.Body(chosen.notice)
		return each(trial)
	})
	return tally, err
}
