package logtest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

// Memory is a log for the tests of what lies above one. It passes [Run], and its owner sets the times.
type Memory struct {
	mu       sync.Mutex
	messages []wire.Message
	// Dropped is the offset up to which retention has taken the messages.
	Dropped uint64
	// Cursors counts those that are open, and MostCursors is its highest value.
	Cursors, MostCursors int
}

// Append stores a message at a time.
func (m *Memory) Append(at time.Time, msg *nats.Msg) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.messages = append(m.messages, wire.Message{Msg: msg, Record: wire.Record{Offset: uint64(len(m.messages) + 1), Stored: at, At: at}})
}

func (m *Memory) all() []wire.Message {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.messages
}

// Name implements [log.Log].
func (*Memory) Name() string { return "MEMORY" }

// Classify implements [log.Log].
func (*Memory) Classify(error) log.Fault { return log.Fatal }

// Ping implements [log.Log].
func (*Memory) Ping(context.Context, log.Selection) (event.Heartbeat, error) {
	return event.Heartbeat{}, errors.ErrUnsupported
}

// Info implements [log.Log]. The log's clock stands at its last message.
func (m *Memory) Info(context.Context, log.Selection) (info log.Info, _ error) {
	if all := m.all(); len(all) > 0 {
		info = log.Info{First: all[m.Dropped].At, Dropped: m.Dropped > 0, Now: all[len(all)-1].At, End: uint64(len(all))}
	}
	return info, nil
}

// Before implements [log.Log].
func (m *Memory) Before(_ context.Context, _ log.Selection, t time.Time) (uint64, error) {
	n, _ := slices.BinarySearchFunc(m.all(), t, func(msg wire.Message, t time.Time) int { return msg.At.Compare(t) })
	return max(uint64(n), m.Dropped), nil
}

// After implements [log.Log].
func (m *Memory) After(ctx context.Context, selection log.Selection, t time.Time) (uint64, error) {
	return m.Before(ctx, selection, t.Add(time.Nanosecond))
}

// Open implements [log.Log].
func (m *Memory) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	all := m.all()
	c := &cursor{log: m, span: span, read: uint64(len(all))}
	from, _ := m.Before(ctx, log.Selection{}, span.Start.Time)
	if from = min(max(from+1, span.Start.Offset)-1, c.read); span.Start.Next {
		from = c.read
	}
	c.opened.Offset, c.backlog = from, c.selected(all[from:])
	if span.Start.Last {
		c.backlog = c.backlog[max(len(c.backlog)-1, 0):]
	}
	if span.Start.LastOfEach {
		last := map[string]uint64{}
		for _, msg := range c.backlog {
			last[msg.Subject] = msg.Offset
		}
		c.backlog = slices.DeleteFunc(c.backlog, func(msg wire.Message) bool { return msg.Offset != last[msg.Subject] })
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Cursors++
	m.MostCursors = max(m.MostCursors, m.Cursors)
	return c, nil
}

type cursor struct {
	log     *Memory
	span    log.Span
	opened  wire.Record
	backlog []wire.Message
	read    uint64
}

func (c *cursor) selected(all []wire.Message) (some []wire.Message) {
	for _, msg := range all {
		if len(c.span.Filters) == 0 || slices.ContainsFunc(c.span.Filters, func(filter string) bool { return settings.Covers(filter, msg.Subject) }) {
			if c.span.HeadersOnly {
				msg.Msg = &nats.Msg{Subject: msg.Subject, Header: msg.Header}
			}
			some = append(some, msg)
		}
	}
	return some
}

func (c *cursor) Next(ctx context.Context) (batch []wire.Message, _ error) {
	if batch, c.backlog = c.backlog, nil; len(batch) == 0 {
		wait.Sleep(ctx, time.Millisecond)
		all := c.log.all()
		batch, c.read = c.selected(all[c.read:]), uint64(len(all))
	}
	return batch, ctx.Err()
}

func (c *cursor) CaughtUp() bool                { return len(c.backlog) == 0 }
func (c *cursor) Opened() (wire.Record, uint64) { return c.opened, uint64(len(c.backlog)) }

func (c *cursor) Close() {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	c.log.Cursors--
}
