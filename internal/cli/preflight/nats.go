package preflight

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/attribution"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

func checkNATS(ctx context.Context, cfg *config.Config, planned plan.Plan, r *report) error {
	if cfg.NATS.URL == "" {
		r.ok("NATS: `kubewake run` starts its own server, which has no permissions to check")
		return nil
	}
	return natsconn.WithStream(ctx, cfg.NATS, func(stream *jslog.Stream) error {
		p := &prober{nc: stream.JS.Conn(), prefix: jslog.APIPrefix(stream.JS), report: r}
		// After a denial, a request for the stream might only time out.
		if err := p.permissions(cfg, planned); err != nil || p.denials > 0 {
			return err
		}
		r.ok("NATS: connected to %s, and every subject is allowed", p.nc.ConnectedAddr())
		return checkStream(ctx, stream.JS, cfg, r)
	})
}

// prober finds out what is denied by trying it, since a user cannot read its own permissions without one more.
type prober struct {
	nc      *nats.Conn
	prefix  string // of JetStream's API
	report  *report
	denials int
}

func (p *prober) permissions(cfg *config.Config, planned plan.Plan) error {
	subscribed := []string{p.nc.NewInbox() + ".*", jslog.ResyncSubject(cfg.NATS.SubjectPrefix, cfg.Cluster)}
	if reviews := attribution.Subject(cfg.NATS.SubjectPrefix, cfg.Cluster); cfg.Attribution.Listen != "" {
		subscribed = append(subscribed, reviews)
		if _, err := p.try(func() error { return p.nc.Publish(reviews, nil) }); err != nil {
			return err
		}
	}
	for _, subject := range subscribed {
		if _, err := p.try(func() error {
			sub, err := p.nc.SubscribeSync(subject)
			if err != nil {
				return err
			}
			return sub.Unsubscribe()
		}); err != nil {
			return err
		}
	}
	for _, call := range apiCalls(cfg) {
		// No call accepts this body, and no consumer has the name in its subject.
		if _, err := p.try(func() error { return p.nc.Publish(p.prefix+call, []byte("probe")) }); err != nil {
			return err
		}
	}
	for _, subject := range eventSubjects(cfg, planned) {
		// Every stream refuses a message that expects a stream of another name.
		probe := &nats.Msg{Subject: subject, Header: nats.Header{jetstream.ExpectedStreamHeader: {"probe-" + rand.Text()}}}
		if denied, err := p.try(func() error { return p.nc.PublishMsg(probe) }); denied || err != nil {
			return err // One permission covers them all.
		}
	}
	return nil
}

// try reports the denial, if any, that an operation brings. The server sends that before it answers a ping.
func (p *prober) try(operation func() error) (denied bool, err error) {
	before, _ := jslog.Denied(p.nc.LastError())
	if err := operation(); err != nil {
		return false, err
	}
	if err := p.nc.FlushTimeout(requestTimeout); err != nil {
		return false, err
	}
	denial, denied := jslog.Denied(p.nc.LastError())
	if !denied || denial == before {
		return false, nil
	}
	p.denials++
	p.report.fail("NATS: %v", denial)
	return true, nil
}

func apiCalls(cfg *config.Config) []string {
	name := cfg.NATS.Stream.Name
	consumer := name + ".kubewake-probe-" + rand.Text()[:8]
	calls := []string{
		"STREAM.INFO." + name,
		"STREAM.MSG.GET." + name,
		strings.Join([]string{"CONSUMER.CREATE", consumer, cfg.NATS.SubjectPrefix, cfg.Cluster, "*.*.*"}, "."),
		"CONSUMER.MSG.NEXT." + consumer,
		"CONSUMER.DELETE." + consumer,
	}
	if cfg.NATS.Stream.Manage {
		calls = append(calls, "STREAM.CREATE."+name, "STREAM.UPDATE."+name)
	}
	return calls
}

func eventSubjects(cfg *config.Config, planned plan.Plan) []string {
	subject := func(source, scope string) string {
		return event.Subject{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster, Source: source, Namespace: scope, Name: "_probe"}.String()
	}
	subjects := []string{subject(event.TokenBridge, event.TokenNone)}
	for _, feed := range firstFeeds(planned) {
		subjects = append(subjects, subject(feed.Source, feed.Scope))
	}
	return subjects
}
