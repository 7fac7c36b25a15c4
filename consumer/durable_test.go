package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

var fromTheStart = consumer.Subscription{Durable: "d", Start: consumer.FromTime(time.Time{})}

// addMany publishes objects named by their numbers, and returns the lines that a subscriber gives for them.
func (f *feed) addMany(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		f.object(event.TypeAdded, fmt.Sprint("a/", i))
		lines = append(lines, fmt.Sprint("added ", i))
	}
	return lines
}

func (c *cluster) awaitInFlight(t *testing.T, n int) {
	t.Helper()
	testenv.Eventually(t, "events in flight", func() error {
		durable, err := js.Consumer(t.Context(), "KUBEWAKE_"+c.name, "d")
		if err == nil && durable.CachedInfo().NumAckPending != n {
			err = fmt.Errorf("%d are", durable.CachedInfo().NumAckPending)
		}
		return err
	})
}

func TestOrderHoldsWhenAProgramCrashesWithManyEvents(t *testing.T) {
	c := startCluster(t)
	f := c.feed("pods", "_all")
	lines := f.addMany(0, 200)

	conn, crashed := broker.Connect(t), make(chan error, 1)
	sub := fromTheStart
	sub.Cluster, sub.Log = c.name, slog.New(slog.DiscardHandler)
	go func() {
		crashed <- consumer.Subscribe(t.Context(), testenv.JetStream(t, conn), sub, func(_ context.Context, e consumer.Event) error {
			if e.Key.Name == "50" {
				return errors.New("stuck")
			}
			return nil
		})
	}()
	c.awaitInFlight(t, 150)
	heir := c.subscribe(t, fromTheStart, nil)
	conn.Close()
	// The server has these ready for the heir long before it sends the crashed program's again.
	lines = append(lines, f.addMany(200, 250)...)
	heir.events.expect(t, lines[50:]...)
	if err := <-crashed; !errors.Is(err, nats.ErrConnectionClosed) {
		t.Errorf("got %v", err)
	}
	c.awaitInFlight(t, 0)
}

func TestProgramsShareADurableInOrderWithNoRoomForATurn(t *testing.T) {
	c := startCluster(t)
	testenv.Must(t, js.DeleteStream(t.Context(), "KUBEWAKE_"+c.name))
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KUBEWAKE_" + c.name, Subjects: []string{"k8s." + c.name + ".>"}, MaxConsumers: 1})
	testenv.Must(t, err)
	f := c.feed("pods", "a")
	lines := f.addMany(0, 100)

	var all journal
	sub := fromTheStart
	sub.Tenant, sub.Namespaces = true, []string{"a"} // which makes no consumer to check the cluster
	for range 2 {
		c.subscribe(t, sub, func(e consumer.Event) error {
			fmt.Fprint(&all, "added ", e.Key.Name)
			return nil
		})
	}
	lines = append(lines, f.addMany(100, 110)...)
	all.expect(t, lines...)
}

func TestADurableWithOneEventInFlightIsMigratedAndKeepsItsPosition(t *testing.T) {
	c := startCluster(t)
	lines := c.feed("pods", "_all").addMany(0, 5)
	durable, err := js.CreateConsumer(t.Context(), "KUBEWAKE_"+c.name, jetstream.ConsumerConfig{Durable: "d", MaxAckPending: 1})
	testenv.Must(t, err)
	for first := ""; !strings.HasSuffix(first, strings.TrimPrefix(lines[0], "added ")); {
		msg, err := durable.Next()
		testenv.Must(t, err)
		testenv.Must(t, msg.DoubleAck(t.Context()))
		first = msg.Subject()
	}
	c.subscribe(t, fromTheStart, nil).events.expect(t, lines[1:]...)
	if info, err := durable.Info(t.Context()); err != nil || info.Config.MaxAckPending <= 1 {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestWorkersPassAStuckObjectButNotItsMarker(t *testing.T) {
	for _, durable := range []string{"", "d"} {
		t.Run("durable="+durable, func(t *testing.T) {
			c := startCluster(t)
			pods, nodes := c.feed("pods", "_all"), c.feed("nodes", "_all")
			pods.object(event.TypeAdded, "a/stuck")
			pods.object(event.TypeModified, "a/stuck")
			pods.object(event.TypeAdded, "a/free")
			pods.begin()
			pods.object(event.TypeModified, "a/free")
			nodes.object(event.TypeAdded, "/other")

			gate := make(chan struct{})
			open := sync.OnceFunc(func() { close(gate) })
			defer open()
			sub := consumer.Subscription{Durable: durable, Start: fromTheStart.Start, Workers: 4}
			s := c.subscribe(t, sub, func(e consumer.Event) error {
				if e.Key.Name == "stuck" {
					<-gate
				}
				return nil
			})
			testenv.Eventually(t, "the events that need not wait", func() error {
				if got := slices.Sorted(slices.Values(s.events.fresh())); !slices.Equal(got, []string{"added free", "added other", "added stuck"}) {
					return fmt.Errorf("got %q", got)
				}
				return nil
			})
			s.events.taken = 3
			open()
			s.events.expect(t, "modified stuck", "begin", "modified free")
		})
	}
}
