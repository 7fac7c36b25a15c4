package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestAReplicatedDurableReadsABacklog(t *testing.T) {
	t.Parallel()
	servers := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	c := &cluster{t: t, js: testenv.JetStream(t, servers.Connect(t)), name: "own", epoch: 1}
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KUBEWAKE_own", Subjects: []string{"k8s.own.*.*.*"}, Replicas: 3})
	testenv.Must(t, err)
	lines := c.feed("pods", "_all").addMany(0, 400) // which fills several pulls
	c.subscribe(t, fromTheStart, nil).events.expect(t, lines...)
}

func TestReadersOutlastTheStreamsLeader(t *testing.T) {
	t.Parallel()
	servers := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	c := &cluster{t: t, js: testenv.JetStream(t, servers.Connect(t)), name: "own", epoch: 1}
	_, err := c.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KUBEWAKE_own", Subjects: []string{"k8s.own.*.*.*"}, Replicas: 3})
	testenv.Must(t, err)
	f := c.feed("pods", "_all").list("a/x", "a/y")
	m := c.mirror(t, "added x", "added y")
	subscribers := []*subscriber{c.subscribe(t, consumer.Subscription{}, nil), c.subscribe(t, consumer.Subscription{Durable: "d"}, nil)}
	for _, s := range subscribers {
		s.events.expect(t, "snapshot x (initial)", "snapshot y (initial)", "end (initial)")
	}

	servers.Leader(t, "KUBEWAKE_own").Kill()
	testenv.Eventually(t, "a new leader", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := c.js.Publish(ctx, "k8s.own.pods._all._probe", nil)
		return err
	})
	f.object(event.TypeDeleted, "a/x")
	f.object(event.TypeAdded, "a/z")
	m.changes.expect(t, "deleted x", "added z")
	for _, s := range subscribers {
		s.events.mentions(t, "added z")
		// A durable whose progress was not stored in time repeats some of the state.
		got := slices.DeleteFunc(s.events.fresh(), func(line string) bool { return strings.HasSuffix(line, "(initial)") })
		if !slices.Equal(got, []string{"deleted x", "added z"}) {
			t.Errorf("got %q", got)
		}
	}
}
