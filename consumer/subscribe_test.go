package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

type subscriber struct {
	events, log journal
	stop        func()
}

// subscribe returns once the subscription's consumer is being read.
func (c *cluster) subscribe(t *testing.T, sub consumer.Subscription, handle func(consumer.Event) error) *subscriber {
	t.Helper()
	s := new(subscriber)
	sub.Cluster, sub.Log = c.name, slog.New(slog.NewTextHandler(&s.log, nil))
	s.stop = background(t, func(ctx context.Context) error {
		return consumer.Subscribe(ctx, c.js, sub, func(_ context.Context, e consumer.Event) error {
			line := strings.TrimSpace(string(e.Type[strings.LastIndexByte(string(e.Type), '.')+1:]) + " " + e.Key.Name)
			if e.Initial {
				line += " (initial)"
			}
			if e.Type.Puts() && len(e.Object) == 0 {
				line += " (no body)"
			}
			fmt.Fprint(&s.events, line)
			if handle == nil {
				return nil
			}
			return handle(e)
		})
	})
	return s
}

// waitForReaders waits until n subscriptions from now or from the state have their place in the stream.
func (c *cluster) waitForReaders(t *testing.T, n int) {
	t.Helper()
	stream, err := c.js.Stream(t.Context(), "KUBEWAKE_"+c.name)
	testenv.Must(t, err)
	testenv.Eventually(t, "a reader", func() error {
		found := 0
		for info := range stream.ListConsumers(t.Context()).Info() {
			if info.Config.DeliverPolicy == jetstream.DeliverNewPolicy && info.NumWaiting > 0 {
				found++
			}
		}
		if found < n {
			return fmt.Errorf("only %d", found)
		}
		return nil
	})
}

func TestStarts(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x", "a/y")
	then := time.Now()
	f.object(event.TypeModified, "a/x", "a/x")
	f.checkpoint(event.StateWatching, "")
	c.heartbeat(time.Now(), "1", false)

	state := c.subscribe(t, consumer.Subscription{}, nil)
	state.events.expect(t, "snapshot y (initial)", "end (initial)", "modified x (initial)")
	since := c.subscribe(t, consumer.Subscription{Start: consumer.FromTime(then), Health: true}, nil)
	since.events.expect(t, "modified x", "modified x", "checkpoint", "heartbeat")
	all := c.subscribe(t, consumer.Subscription{Start: consumer.FromTime(time.Time{})}, nil)
	all.events.expect(t, "begin", "snapshot x", "snapshot y", "end", "modified x", "modified x")
	now := c.subscribe(t, consumer.Subscription{Start: consumer.FromNow()}, nil)
	c.waitForReaders(t, 2)

	f.object(event.TypeDeleted, "a/y")
	for _, s := range []*subscriber{state, since, all, now} {
		s.events.expect(t, "deleted y")
		if lines := s.log.fresh(); len(lines) > 0 {
			t.Errorf("the log has %q", lines)
		}
	}
	f.counter++
	f.object(event.TypeDeleted, "a/x")
	now.log.mentions(t, "left the stream before they were read")
}

func TestSelections(t *testing.T) {
	c := startCluster(t)
	c.feed("pods", "_all").list("a/pa", "b/pb")
	c.feed("secrets", "a").list("a/sa")
	c.feed("services", "a").list("a/va")
	c.feed("nodes", "_all").list("/n")
	c.heartbeat(time.Now(), "1", false)
	for want, selection := range map[string]consumer.Selection{
		"pa,pb,end,n,end,heartbeat":               {Sources: []string{"pods", "nodes", "pods"}},
		"pb,end,end,heartbeat":                    {Namespaces: []string{"b"}},
		"pb,end,n,end,heartbeat":                  {Namespaces: []string{"b", ""}},
		"pa,end,sa,end,heartbeat":                 {Sources: []string{"pods", "secrets"}, Namespaces: []string{"a"}},
		"pa,sa,end,va,end":                        {Namespaces: []string{"a"}, Tenant: true},
		"pa,va,end":                               {Sources: []string{"pods", "services"}, Namespaces: []string{"a"}, Tenant: true},
		"pa,pb,end,sa,end,va,end,n,end,heartbeat": {},
	} {
		var lines []string
		for word := range strings.SplitSeq(want, ",") {
			if len(word) < 3 {
				word = "snapshot " + word
			}
			lines = append(lines, word+" (initial)")
		}
		c.subscribe(t, consumer.Subscription{Selection: selection, Health: true}, nil).events.expect(t, lines...)
	}
}

func TestFailedEventIsNotOvertaken(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all")
	f.object(event.TypeAdded, "a/x", "a/y", "a/z")
	sub := consumer.Subscription{Durable: "d", Start: consumer.FromTime(time.Time{})}
	failing := c.subscribe(t, sub, func(e consumer.Event) error {
		if e.Key.Name == "y" {
			return errors.New("database is down")
		}
		return nil
	})
	failing.events.expect(t, "added x", "added y", "added y", "added y")
	failing.log.mentions(t, "database is down")
	second := c.subscribe(t, sub, nil)
	failing.events.expect(t, "added y")
	failing.stop()
	second.events.expect(t, "added y", "added z")
}

func TestDurableResumesInTheMiddleOfTheInitialState(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/v", "a/w", "a/x", "a/y")
	var got []string
	for range 7 {
		ctx, stop := context.WithTimeout(t.Context(), testenv.Patience)
		sub := consumer.Subscription{Selection: consumer.Selection{Cluster: c.name}, Durable: "d"}
		testenv.Must(t, consumer.Subscribe(ctx, js, sub, func(_ context.Context, e consumer.Event) error {
			got = append(got, fmt.Sprint(e.Key.Name, " ", e.Initial))
			stop()
			return nil
		}))
		if stop(); len(got) == 2 {
			f.object(event.TypeModified, "a/y", "a/v", "a/y")
		}
	}
	if want := []string{"v true", "w true", "x true", " true", "y false", "v false", "y false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A server drops an entry of its last-per-subject list whenever a pull's byte limit is reached.
func TestLargeStateIsWhole(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all")
	f.begin()
	var added, events []string
	for i := range 100 {
		tokens, data := f.data(event.TypeSnapshot, fmt.Sprint("a/", i))
		data.Object = marshal(map[string]string{"text": strings.Repeat("x", 250_000)})
		f.send(tokens, event.TypeSnapshot, marshal(data))
		added, events = append(added, fmt.Sprint("added ", i)), append(events, fmt.Sprint("snapshot ", i, " (initial)"))
	}
	f.end(event.ReasonInitial)
	c.mirror(t, added...)
	c.subscribe(t, consumer.Subscription{}, nil).events.expect(t, events...)
}

func TestDurableResumesAfterACrash(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all")
	first, second, stub := f.large(event.TypeAdded, "a/big")
	first()
	second()
	stub()
	f.object(event.TypeAdded, "a/next")

	conn := broker.Connect(t)
	sub := consumer.Subscription{Selection: consumer.Selection{Cluster: c.name}, Durable: "d", Start: consumer.FromTime(time.Time{})}
	err := consumer.Subscribe(t.Context(), testenv.JetStream(t, conn), sub, func(context.Context, consumer.Event) error {
		conn.Close()
		return nil
	})
	if !errors.Is(err, nats.ErrConnectionClosed) {
		t.Fatalf("got %v", err)
	}
	// The parts were acknowledged, so they must be fetched. The selection may change.
	sub.Sources, sub.Start = []string{"pods"}, consumer.FromNow()
	c.subscribe(t, sub, nil).events.expect(t, "added big", "added next")
}

func TestSubscriptionOutlastsARestartAndARecreatedStream(t *testing.T) {
	for _, durable := range []string{"", "d"} {
		t.Run("durable="+durable, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartNATS(t)
			c := newCluster(t, testenv.JetStream(t, server.Connect(t)), "own")
			f := c.feed("pods", "_all").list("a/old")
			s := c.subscribe(t, consumer.Subscription{Durable: durable, Start: consumer.FromNow()}, nil)
			c.waitForReaders(t, 1)
			f.object(event.TypeAdded, "a/x")
			s.events.expect(t, "added x")

			server.Restart(t)
			testenv.Eventually(t, "JetStream", func() error {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err := c.js.Stream(ctx, "KUBEWAKE_own")
				return err
			})
			f.object(event.TypeAdded, "a/y", "a/z")
			s.events.expect(t, "added y", "added z")

			c.recreate()
			c.feed("pods", "_all").list("a/new")
			s.events.expect(t, "begin", "snapshot new", "end")
		})
	}
}

func TestSubscriptionFromStateMissesNothingWhileCutOff(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all").list("a/x")
	proxy := testenv.StartTCPProxy(t, broker.Addr)
	behindProxy := *c
	behindProxy.js = testenv.JetStream(t, testenv.Connect(t, "nats://"+proxy.Addr))
	s := behindProxy.subscribe(t, consumer.Subscription{}, nil)
	s.events.expect(t, "snapshot x (initial)", "end (initial)")

	proxy.Refuse()
	stream, err := js.Stream(t.Context(), "KUBEWAKE_"+c.name)
	testenv.Must(t, err)
	for name := range stream.ConsumerNames(t.Context()).Name() {
		if err := stream.DeleteConsumer(t.Context(), name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
			testenv.Must(t, err)
		}
	}
	f.object(event.TypeModified, "a/x", "a/x")
	f.object(event.TypeDeleted, "a/x")
	proxy.Heal()
	s.events.expect(t, "modified x", "modified x", "deleted x")
}

func TestMistakesAreNamed(t *testing.T) {
	c := startCluster(t)
	c.heartbeat(time.Now(), "2", false)
	for _, test := range []struct {
		selection consumer.Selection
		is        error
		text      string
	}{
		{consumer.Selection{Cluster: "typo"}, jetstream.ErrStreamNotFound, "KUBEWAKE_typo"},
		{consumer.Selection{Cluster: "typo", Stream: "KUBEWAKE_prod"}, consumer.ErrUnknownCluster, "k8s.typo."},
		{consumer.Selection{Cluster: "prod", Prefix: "typo"}, consumer.ErrUnknownCluster, "typo.prod."},
		{consumer.Selection{Cluster: c.name}, consumer.ErrNewerFormat, "format 2"},
		{consumer.Selection{Cluster: "a.b"}, nil, `cluster "a.b"`},
		{consumer.Selection{Stream: "a b"}, nil, `stream "a b"`},
		{consumer.Selection{Sources: []string{"pods,nodes"}}, nil, "pods,nodes"},
		{consumer.Selection{Tenant: true}, nil, "exactly one namespace"},
	} {
		for _, err := range failures(t, js, test.selection) {
			if mention(err, test.text) != nil || test.is != nil && !errors.Is(err, test.is) {
				t.Errorf("%+v: got %v", test.selection, err)
			}
		}
	}
}

func failures(t *testing.T, js jetstream.JetStream, selection consumer.Selection) []error {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	m := consumer.NewMirror[body](js, selection, nil)
	return []error{
		m.Run(ctx), m.WaitForSync(ctx),
		consumer.Subscribe(ctx, js, consumer.Subscription{Selection: selection}, func(context.Context, consumer.Event) error { return nil }),
	}
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	const create, rest = `"$JS.API.CONSUMER.CREATE.KUBEWAKE_own.*.k8s.own.*.a.*"`, `"$JS.API.CONSUMER.INFO.KUBEWAKE_own.*", "$JS.API.CONSUMER.MSG.NEXT.KUBEWAKE_own.*"`
	server := testenv.StartNATSWith(t, testenv.NATSOptions{Config: `authorization { users = [
		{user: admin, password: p}
		{user: tenant, password: p, permissions: {publish: [` + create + `, ` + rest + `], subscribe: "_INBOX.>"}}
		{user: nopull, password: p, permissions: {publish: [` + create + `], subscribe: "_INBOX.>"}}
		{user: noinbox, password: p, permissions: {subscribe: "other.>"}}
	]}`})
	as := func(t *testing.T, user string) jetstream.JetStream {
		return testenv.JetStream(t, server.Connect(t, nats.UserInfo(user, "p"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	}
	c := newCluster(t, as(t, "admin"), "own")
	f := c.feed("pods", "a").list("a/x")
	first, second, stub := f.large(event.TypeAdded, "a/big")
	for _, send := range []func(){first, second, stub, first} {
		send()
	}
	tenant := as(t, "tenant")
	c.newMirror(tenant, consumer.Selection{Namespaces: []string{"a"}, Tenant: true}).sync(t, "added x", "added big")
	testenv.Must(t, tenant.Conn().LastError())

	for _, test := range []struct{ user, namespace, denied string }{
		{"tenant", "b", "k8s.own.*.b."}, {"nopull", "a", "CONSUMER.MSG.NEXT"}, {"noinbox", "a", "_INBOX"},
	} {
		t.Run(test.denied, func(t *testing.T) {
			t.Parallel()
			selection := consumer.Selection{Cluster: "own", Namespaces: []string{test.namespace}, Tenant: true}
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			err := consumer.NewMirror[body](as(t, test.user), selection, nil).Run(ctx)
			if mention(err, test.denied) != nil || !errors.Is(err, nats.ErrPermissionViolation) {
				t.Errorf("got %v", err)
			}
		})
	}
}
