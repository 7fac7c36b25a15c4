package consumer_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/testenv"
)

// electing fails the first consumers, as a cluster can while it replaces a server.
// With no error to give, it makes them and loses them.
type electing struct {
	jetstream.JetStream
	err  error
	left atomic.Int64
}

func failFirst(n int64, err error) *electing {
	e := &electing{JetStream: js, err: err}
	e.left.Store(n)
	return e
}

func (e *electing) CreateOrUpdateConsumer(ctx context.Context, stream string, cfg jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	failing := e.left.Add(-1) >= 0
	if failing && e.err != nil {
		return nil, e.err
	}
	made, err := e.JetStream.CreateOrUpdateConsumer(ctx, stream, cfg)
	if failing && err == nil {
		err = e.DeleteConsumer(ctx, stream, made.CachedInfo().Name)
	}
	return made, err
}

func TestAStartOutlastsAnOutage(t *testing.T) {
	for name, err := range map[string]error{
		"lost consumers": nil,
		"time-outs":      context.DeadlineExceeded,
		"no connection":  nats.ErrReconnectBufExceeded,
		"no leader":      &jetstream.APIError{Code: 503, ErrorCode: 10008},
		"offline":        &jetstream.APIError{Code: 500, ErrorCode: 10118},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			c.heartbeat(time.Now(), "1", false)
			c.feed("pods", "_all").list("a/x")
			c.newMirror(failFirst(4, err), consumer.Selection{}).sync(t, "added x")
		})
	}
}

func TestAStartThatNeverWorksEndsWithItsCause(t *testing.T) {
	m := startCluster(t).newMirror(failFirst(math.MaxInt64, context.DeadlineExceeded), consumer.Selection{})
	m.SetPatience(200 * time.Millisecond)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	if err := m.Run(ctx); !errors.Is(err, nats.ErrTimeout) || mention(err, "CONSUMER.CREATE") != nil {
		t.Errorf("got %v", err)
	}
}
