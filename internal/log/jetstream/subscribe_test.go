package jetstream

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
	"github.com/kubewake/kubewake/internal/wire"
)

type rig struct {
	*Stream
	t      *testing.T
	script logtest.Script
	stream jetstream.Stream
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	js := testenv.JetStream(t, testenv.StartNATS(t).Connect(t))
	r := &rig{t: t, Stream: &Stream{JS: js, Stream: "S"}}
	r.script.Cluster = "prod"
	r.script.Play(t, "feed pods")
	r.create()
	return r
}

func (r *rig) create() {
	var err error
	r.stream, err = r.JS.CreateStream(r.t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"k8s.>"}})
	testenv.Must(r.t, err)
}

func (r *rig) publish(names ...string) {
	for _, name := range names {
		_, err := r.JS.PublishMsg(r.t.Context(), r.script.Play(r.t, "added shop/"+name))
		testenv.Must(r.t, err)
	}
}

// until runs a subscription up to the event of one name, and returns all the names that it got.
func (r *rig) until(sub Subscription, last string) (names []string) {
	ctx, cancel := context.WithTimeout(r.t.Context(), testenv.Patience)
	defer cancel()
	err := r.Subscribe(ctx, r.Reader(log.Selection{Prefix: "k8s", Cluster: "prod"}, slog.New(slog.DiscardHandler)), sub, func(_ context.Context, e *wire.Event) error {
		names = append(names, e.Key.Name)
		if e.Key.Name == last {
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		r.t.Fatalf("got %v after %v", err, names)
	}
	return names
}

// afterOpen calls a function each time that it has opened a cursor.
type afterOpen struct {
	log.Log
	do func()
}

func (a afterOpen) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	defer a.do()
	return a.Log.Open(ctx, span)
}

func TestAStartAtTheEndOutlastsARecreatedStream(t *testing.T) {
	r := newRig(t)
	r.publish("a", "b", "c")
	reader := log.Reader{Selection: log.Selection{Prefix: "k8s"}, Logger: slog.New(slog.DiscardHandler), Log: afterOpen{r.Stream, sync.OnceFunc(func() {
		testenv.Must(t, r.JS.DeleteStream(t.Context(), "S"))
		r.create()
		r.publish("w", "x", "y", "z")
	})}}
	var got []string
	testenv.Must(t, reader.Follow(t.Context(), log.Start{Offset: 4}, func(e *wire.Event) error {
		if got = append(got, e.Key.Name); e.Key.Name == "z" {
			return log.ErrEnough
		}
		return nil
	}))
	if !slices.Equal(got, []string{"w", "x", "y", "z"}) {
		t.Errorf("got %v", got)
	}
}

func TestADurableIsToldOnlyIfRetentionTookWhatItHadNotRead(t *testing.T) {
	r := newRig(t)
	var told atomic.Int32
	sub := Subscription{Durable: "d", Start: log.Start{}, Behind: func(context.Context) error {
		told.Add(1)
		return nil
	}}
	for _, step := range []struct {
		publish []string
		keep    uint64
		told    int32
	}{{[]string{"a", "b", "c"}, 2, 0}, {[]string{"d"}, 2, 0}, {[]string{"e", "f"}, 1, 1}} {
		r.publish(step.publish...)
		testenv.Must(t, r.stream.Purge(t.Context(), jetstream.WithPurgeKeep(step.keep)))
		if got := r.until(sub, step.publish[len(step.publish)-1]); told.Load() != step.told {
			t.Errorf("told %d times after %v", told.Load(), got)
		}
	}
}

// onLaggingReplica reports that its first consumers were placed on the server "slow".
type onLaggingReplica struct {
	jetstream.JetStream
	left int
}

func (o *onLaggingReplica) CreateOrUpdateConsumer(ctx context.Context, stream string, cfg jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	made, err := o.JetStream.CreateOrUpdateConsumer(ctx, stream, cfg)
	if err == nil && o.left > 0 {
		o.left--
		made.CachedInfo().Cluster = &jetstream.ClusterInfo{Leader: "slow"}
	}
	return made, err
}

func TestACursorKeepsAwayFromAReplicaThatIsBehind(t *testing.T) {
	s := newRig(t).Stream
	s.JS = &onLaggingReplica{JetStream: s.JS, left: 3}
	s.lagging.Store(&[]string{"slow"})
	cursor, err := s.open(t.Context(), log.Span{})
	testenv.Must(t, err)
	if cluster := cursor.info.Cluster; cluster != nil && cluster.Leader == "slow" {
		t.Error("it reads from that replica")
	}
}

func TestAReconnectInTheMiddleOfTheCurrentStateLosesTheCursor(t *testing.T) {
	r := newRig(t)
	r.publish("a", "b")
	cursor, err := r.Open(t.Context(), log.Span{Filters: []string{"k8s.>"}, Start: log.Start{LastOfEach: true}})
	testenv.Must(t, err)
	conn := r.JS.Conn()
	testenv.Must(t, conn.ForceReconnect())
	testenv.Eventually(t, "the connection", func() error { return conn.FlushTimeout(time.Second) })
	if _, err := cursor.Next(t.Context()); !errors.Is(err, log.ErrLost) {
		t.Errorf("got %v", err)
	}
}
