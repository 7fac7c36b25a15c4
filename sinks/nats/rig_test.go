package nats

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

// rig is a real server, an administrator's connection and a writer's.
type rig struct {
	*testing.T
	admin   jetstream.JetStream
	writer  jetstream.JetStream
	options Options
	log     logBuffer
	// intercept may swallow what the writer sends, by returning true.
	intercept atomic.Pointer[func(sent []byte) bool]
	// deaf drops what the server sends, until the connection is made again.
	deaf atomic.Bool
	sent int
}

func newRig(t *testing.T, adminURL, writerURL string) *rig {
	t.Helper()
	r := &rig{T: t, admin: testenv.JetStream(t, testenv.Connect(t, adminURL, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond)))}
	r.writer = testenv.JetStream(t, testenv.Connect(t, writerURL, nats.SetCustomDialer(r), nats.ReconnectBufSize(-1),
		nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	r.options = Options{
		Stream: "S", Prefix: "k8s", Cluster: "c", Manage: true, Replicas: 1, MaxAge: time.Hour, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
		Announce: func(epoch uint64, _ event.Heartbeat, limit int) (pipeline.Message, error) {
			return pipeline.Claim(pipeline.WriterOptions{Prefix: "k8s", Cluster: "c", ClusterID: "id", Epoch: epoch}, event.Heartbeat{}, limit), nil
		},
	}
	return r
}

func start(t *testing.T, options testenv.NATSOptions) (*rig, *testenv.NATS) {
	t.Helper()
	t.Parallel()
	server := testenv.StartNATSWith(t, options)
	return newRig(t, server.URL(), server.URL()), server
}

type faultyConn struct {
	net.Conn
	r *rig
}

func (r *rig) Dial(network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(r.Context(), network, address)
	r.deaf.Store(false)
	return faultyConn{conn, r}, err
}

func (c faultyConn) Write(p []byte) (int, error) {
	if intercept := c.r.intercept.Load(); intercept != nil && (*intercept)(p) {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.r.deaf.Load() {
		_ = c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (r *rig) waitLog(text string) {
	r.Helper()
	testenv.Eventually(r, "the log has "+text, func() error {
		if log := r.log.String(); !strings.Contains(log, text) {
			return fmt.Errorf("it is: %s", log)
		}
		return nil
	})
}

func (r *rig) ctx() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), testenv.Patience)
	r.Cleanup(cancel)
	return ctx
}

func (r *rig) claim() *Sink {
	r.Helper()
	sink, _, err := Claim(r.ctx(), r.writer, r.options)
	testenv.Must(r, err)
	return sink
}

func (r *rig) stream() jetstream.Stream {
	r.Helper()
	stream, err := r.admin.Stream(r.ctx(), "S")
	testenv.Must(r, err)
	return stream
}

func (r *rig) create(config jetstream.StreamConfig) {
	r.Helper()
	if config.Name = "S"; config.Subjects == nil {
		config.Subjects = []string{"k8s.c.>"}
	}
	_, err := r.admin.CreateStream(r.ctx(), config)
	testenv.Must(r, err)
}

// unmanaged creates a stream that the sink must take as it is.
func (r *rig) unmanaged(config jetstream.StreamConfig) {
	r.Helper()
	r.create(config)
	r.options.Manage = false
}

// next makes n messages, numbered on from the last.
func (r *rig) next(n, size int) []pipeline.Message {
	batch := make([]pipeline.Message, n)
	for i := range batch {
		r.sent++
		batch[i] = pipeline.Message{Subject: "k8s.c.pods.ns." + strconv.Itoa(r.sent), Header: wire.Header{Type: event.TypeAdded}, Body: make([]byte, size)}
	}
	return batch
}

func (r *rig) commit(sink *Sink, n int) {
	r.Helper()
	testenv.Must(r, sink.Commit(r.ctx(), r.next(n, 10)))
}

// expectStored checks that the stream has the messages 1 to n, once and in order, and returns their headers.
func (r *rig) expectStored(n int) (headers []nats.Header) {
	r.Helper()
	var end uint64
	testenv.Eventually(r, "the stream answers", func() error {
		info, err := newAPI(r.admin, "S", nil).info(r.ctx())
		if err == nil {
			end = info.State.LastSeq
		}
		return err
	})
	consumer, err := r.admin.OrderedConsumer(r.ctx(), "S", jetstream.OrderedConsumerConfig{HeadersOnly: true})
	testenv.Must(r, err)
	messages, err := consumer.Messages()
	testenv.Must(r, err)
	defer messages.Stop()
	for at := uint64(0); at < end; {
		m, err := messages.Next(jetstream.NextMaxWait(testenv.Patience))
		testenv.Must(r, err)
		meta, err := m.Metadata()
		testenv.Must(r, err)
		at = meta.Sequence.Stream
		if name, ok := strings.CutPrefix(m.Subject(), "k8s.c.pods.ns."); ok {
			if headers = append(headers, m.Headers()); name != strconv.Itoa(len(headers)) {
				r.Fatalf("message %s stands in place %d", name, len(headers))
			}
		}
	}
	if len(headers) != n {
		r.Fatalf("the stream has %d messages, want %d", len(headers), n)
	}
	return headers
}
