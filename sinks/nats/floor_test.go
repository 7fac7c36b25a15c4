package nats

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

// script writes the headers of one feed's messages.
type script struct {
	source, scope  string
	counter, floor uint64
	live           []string
	resync         string
	messages       []pipeline.Message
}

func (f *script) emit(typ event.Type, name string) {
	namespace := f.scope
	if typ != event.TypeCheckpoint {
		f.counter++
	}
	if f.scope == event.TokenAll && !strings.HasPrefix(name, "_") {
		namespace = "ns"
	}
	sequence := event.NewSequence(1, f.counter)
	if typ == event.TypeCheckpoint {
		sequence = ""
	}
	body := fmt.Appendf(nil, `{"specversion":"1.0","source":"/c/%s/%s","type":%q,"sequence":%q,"data":{"floor":%q}}`,
		f.source, f.scope, typ, sequence, event.NewSequence(1, f.floor))
	f.messages = append(f.messages, pipeline.Message{Body: body, Subject: "k8s.c." + f.source + "." + namespace + "." + name, Header: wire.Header{
		Type: typ, Count: strconv.Itoa(len(f.live)), Object: "rv=1",
		Feed: fmt.Sprintf("scope=%s&counter=%d&floor=%s%s", f.scope, f.counter, event.NewSequence(1, f.floor), f.resync),
	}})
}

func (f *script) begin(mode event.Mode) *script {
	f.resync = "&resync=requested&mode=" + string(mode)
	if mode == event.ModeFull {
		f.floor = f.counter + 1
	}
	f.emit(event.TypeResyncBegin, event.TokenResync)
	return f
}

func (f *script) list(mode event.Mode) *script {
	f.begin(mode)
	for i := 0; i < len(f.live) && mode == event.ModeFull; i++ {
		f.emit(event.TypeSnapshot, f.live[i])
	}
	f.resync = ""
	f.emit(event.TypeResyncEnd, event.TokenResync)
	f.emit(event.TypeCheckpoint, event.TokenCheckpoint)
	return f
}

func (f *script) churn(n int) *script {
	for range n {
		name := fmt.Sprint("dead", f.counter)
		f.emit(event.TypeAdded, name)
		f.emit(event.TypeDeleted, name)
	}
	return f
}

func (f *script) modify(n int) *script {
	for range n {
		f.emit(event.TypeModified, f.live[0])
	}
	f.emit(event.TypeCheckpoint, event.TokenCheckpoint)
	return f
}

func (r *rig) play(sink *Sink, feeds ...*script) {
	r.Helper()
	for _, f := range feeds {
		testenv.Must(r, sink.Commit(r.ctx(), f.messages))
		f.messages = nil
	}
}

// restart claims the stream, checks that each feed is back as it was, and returns how many messages that took.
func (r *rig) restart(feeds ...*script) (*Sink, int) {
	r.Helper()
	before := r.writer.Conn().Stats().InMsgs
	sink, recovery, err := Claim(r.ctx(), r.writer, r.options)
	testenv.Must(r, err)
	writer := pipeline.NewWriter(sink, recovery, pipeline.WriterOptions{})
	for _, f := range feeds {
		status := writer.Feed(pipeline.FeedID{Source: f.source, Scope: f.scope}).Status()
		if _, counter, _ := status.Sequence.Split(); status.Objects != len(f.live) || counter != f.counter {
			r.Errorf("%s has %d objects and the counter %d, want %d and %d", status.ID, status.Objects, counter, len(f.live), f.counter)
		}
	}
	return sink, int(r.writer.Conn().Stats().InMsgs - before)
}

func TestARestartReadsFromTheLastFinishedFloor(t *testing.T) {
	for _, version := range []string{"", "v2.10.27"} {
		t.Run("version "+version, func(t *testing.T) {
			r, _ := start(t, testenv.NATSOptions{Version: version})
			feed := func(source, scope string) *script {
				return (&script{source: source, scope: scope, live: []string{"a", "b", "c"}}).list(event.ModeFull)
			}
			pods, leases, busy, calm := feed("pods", "_all"), feed("leases", "_all"), feed("events", "busy"), feed("events", "calm")
			all := []*script{pods, leases, busy, calm}
			expect := func(what string, least, most int) *Sink {
				t.Helper()
				sink, read := r.restart(all...)
				if read < least || read > most {
					t.Errorf("%s: a restart reads %d messages, want %d to %d", what, read, least, most)
				}
				return sink
			}

			sink := r.claim()
			r.play(sink, all...)
			r.play(sink, pods.churn(1000), busy.churn(1000), leases.modify(1500))
			sink = expect("with old floors", 2000, 2100)
			r.play(sink, pods.list(event.ModeFull).churn(5), busy.list(event.ModeFull))
			sink = expect("with fresh floors", 12, 100)
			r.play(sink, pods.list(event.ModeDiff), busy.begin(event.ModeFull))
			sink = expect("after a diff, and in the middle of a full resync", 12, 100)
			r.play(sink, pods.modify(1500), busy.list(event.ModeFull))
			expect("with more changes since the floor than dead names", 1000, 1100)
		})
	}
}
