package stream

import (
	"context"
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestALateStatusDoesNotHideALostDelivery(t *testing.T) {
	ctx := t.Context()
	js := testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	testenv.Must(t, err)
	c, err := (&Stream{JS: js, Name: "S"}).Open(ctx, Span{Start: FromNow()})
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
	c.owed = 0
	testenv.Must(t, c.verify(ctx, context.DeadlineExceeded))

	if _, err := c.Next(ctx); !errors.Is(err, ErrLost) {
		t.Errorf("got %v, want the loss", err)
	}
}
