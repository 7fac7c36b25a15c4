package nats

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

// These tests hold the docs to what they say about reading a stream of conditional writes.

func TestAPlainSubscriberSeesWhatTheStreamRefused(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	deposed := r.claim()
	r.claim()
	plain, err := r.admin.Conn().SubscribeSync("k8s.c.pods.>")
	testenv.Must(t, errors.Join(err, r.admin.Conn().Flush()))
	if err := deposed.Commit(r.ctx(), r.next(1, 10)); !errors.Is(err, ErrDeposed) {
		t.Fatalf("got %v", err)
	}
	_, err = plain.NextMsg(testenv.Patience)
	testenv.Must(t, err)
	r.expectStored(0)
}

func TestSourcesCopyTheStreamButRepublishDoesNot(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Version: "v2.10.27"})
	r.create(jetstream.StreamConfig{RePublish: &jetstream.RePublish{Source: "k8s.c.pods.>", Destination: "copy.>"}})
	republished, err := r.admin.CreateStream(r.ctx(), jetstream.StreamConfig{Name: "copy", Subjects: []string{"copy.>"}})
	testenv.Must(t, err)
	hub, err := r.admin.CreateStream(r.ctx(), jetstream.StreamConfig{Name: "hub", Sources: []*jetstream.StreamSource{{Name: "S", FilterSubject: "k8s.c.pods.>"}}})
	testenv.Must(t, err)
	r.commit(r.claim(), 5)

	testenv.Eventually(t, "the hub to have every message", func() error {
		info, err := hub.Info(r.ctx())
		if err == nil && info.State.Msgs != 5 {
			err = fmt.Errorf("it has %d", info.State.Msgs)
		}
		return err
	})
	// Each copy names a sequence of the origin, and is refused. So this one is the first.
	ack, err := r.admin.Publish(r.ctx(), "copy.end", nil)
	if err != nil || ack.Sequence != 1 || ack.Stream != republished.CachedInfo().Config.Name {
		t.Errorf("got %+v, %v", ack, err)
	}
}
