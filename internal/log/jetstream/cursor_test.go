package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestALateStatusDoesNotHideALostDelivery(t *testing.T) {
	ctx := t.Context()
	js := testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	testenv.Must(t, err)
	c, err := (&Stream{JS: js, Stream: "S"}).open(ctx, log.Span{Start: log.Start{Next: true}})
	testenv.Must(t, err)
	defer c.Close()

	// The delivery is lost, and the pull's status comes just after the cursor has given up on it.
	_, err = js.Publish(ctx, "s", nil)
	testenv.Must(t, err)
	testenv.Must(t, c.pull())
	_, err = c.sub.NextMsg(testenv.Patience)
	testenv.Must(t, err)
	testenv.Eventually(t, "the status", func() error {
		if !c.arrived() {
			return errors.New("not yet")
		}
		return nil
	})
	c.expected = 0
	testenv.Must(t, c.verify(ctx, context.DeadlineExceeded))

	if _, err := c.Next(ctx); !errors.Is(err, log.ErrLost) {
		t.Errorf("got %v, want the loss", err)
	}
}

// In a cluster, the answer that a consumer was made can overtake the news that it listens for pulls.
// A relay stands in for the route between two servers, since a real one does that only under load.
func TestAFirstPullWaitsForItsConsumerToListen(t *testing.T) {
	ctx := t.Context()
	conn := testenv.StartNATS(t).Connect(t)
	near := testenv.JetStream(t, conn)
	_, err := near.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	testenv.Must(t, err)
	_, err = near.Publish(ctx, "s", nil)
	testenv.Must(t, err)
	relay := func(subject string) *nats.Subscription {
		sub, err := conn.Subscribe("far."+subject, func(m *nats.Msg) {
			_ = conn.PublishRequest("$JS.API."+strings.TrimPrefix(m.Subject, "far."), m.Reply, m.Data)
		})
		testenv.Must(t, err)
		return sub
	}
	relay("CONSUMER.CREATE.>")
	far, err := jetstream.NewWithAPIPrefix(conn, "far")
	testenv.Must(t, err)
	open := func() *cursor {
		c, err := (&Stream{JS: far, Stream: "S"}).open(ctx, log.Span{Start: log.Start{Offset: 1}})
		testenv.Must(t, err)
		t.Cleanup(c.Close)
		return c
	}

	if _, err := open().Next(ctx); !errors.Is(err, log.ErrLost) {
		t.Errorf("a consumer that never listens gave %v, want the loss", err)
	}

	c := open()
	testenv.Must(t, c.pull())
	testenv.Must(t, conn.Flush())
	relay("CONSUMER.MSG.NEXT.>")
	if batch, err := c.Next(ctx); err != nil || len(batch) != 1 {
		t.Errorf("a consumer that listens late gave %d messages and %v, want the one message", len(batch), err)
	}
}

func TestAScanForManySubjectsIsSentLittleFromPastItsEnd(t *testing.T) {
	ctx, subjects := t.Context(), make([]string, 100)
	js := testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.*"}})
	testenv.Must(t, err)
	for i := range 3 * len(subjects) {
		subjects[i%len(subjects)] = fmt.Sprint("s.", i%len(subjects))
		_, err = js.Publish(ctx, subjects[i%len(subjects)], nil)
		testenv.Must(t, err)
	}
	c, err := (&Stream{JS: js, Stream: "S"}).open(ctx, log.Span{Filters: subjects, Until: 100})
	testenv.Must(t, err)
	defer c.Close()
	readPast := func(offset uint64) {
		for c.delivered <= offset {
			_, err := c.Next(ctx)
			testenv.Must(t, err)
		}
	}
	if readPast(100); c.delivered != 101 || c.pulls != 1 {
		t.Errorf("the first 100 messages took %d deliveries in %d pulls", c.delivered, c.pulls)
	}
	// It still goes on, if it is asked to.
	readPast(299)
}
