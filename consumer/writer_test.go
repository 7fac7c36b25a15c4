package consumer_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// These tests use a real NATS server and write its streams themselves, to make
// the faults that a bridge does not. Those with a bridge are in test/subscribers.

var (
	broker   *testenv.NATS
	js       jetstream.JetStream
	clusters atomic.Int32
)

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) {
		broker = testenv.StartNATS(t)
		js = testenv.JetStream(t, broker.Connect(t))
		newCluster(t, js, "prod").feed("pods", "_all").list("shop/db", "shop/web")
	})
}

// cluster writes a stream as a bridge would.
type cluster struct {
	t     testenv.TB
	js    jetstream.JetStream
	name  string
	epoch uint64
	rv    int
}

func startCluster(t *testing.T) *cluster {
	t.Parallel()
	return newCluster(t, js, fmt.Sprint("c", clusters.Add(1)))
}

func newCluster(t testenv.TB, js jetstream.JetStream, name string) *cluster {
	c := &cluster{t: t, js: js, name: name, epoch: 1798192800000}
	c.create()
	return c
}

func (c *cluster) create() {
	_, err := c.js.CreateStream(c.t.Context(), jetstream.StreamConfig{Name: "KUBEWAKE_" + c.name, Subjects: []string{"k8s." + c.name + ".*.*.*"}})
	testenv.Must(c.t, err)
	c.epoch++
}

func (c *cluster) recreate() {
	testenv.Must(c.t, c.js.DeleteStream(c.t.Context(), "KUBEWAKE_"+c.name))
	c.create()
}

// purge removes the messages that match the last three tokens of a subject.
func (c *cluster) purge(tokens string) {
	stream, err := c.js.Stream(c.t.Context(), "KUBEWAKE_"+c.name)
	testenv.Must(c.t, err)
	testenv.Must(c.t, stream.Purge(c.t.Context(), jetstream.WithPurgeSubject("k8s."+c.name+"."+tokens)))
}

func (c *cluster) publish(tokens string, header nats.Header, body []byte) {
	_, err := c.js.PublishMsg(c.t.Context(), &nats.Msg{Subject: "k8s." + c.name + "." + tokens, Header: header, Data: body})
	testenv.Must(c.t, err)
}

func (c *cluster) heartbeat(at time.Time, format string, stopped bool) {
	c.publish("_bridge._._", nats.Header{"Kubewake-Format": {format}}, marshal(event.Envelope{
		Source: "/" + c.name, Type: event.TypeHeartbeat, Time: at,
		Data: marshal(event.Heartbeat{Epoch: strconv.FormatUint(c.epoch, 10), Stopped: stopped}),
	}))
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

type feed struct {
	*cluster
	source, scope string
	counter       uint64
	floor         event.Sequence
	index         map[string]event.Ref
	// mute makes the messages as usual, but loses them.
	mute bool
}

func (c *cluster) feed(source, scope string) *feed {
	return &feed{cluster: c, source: source, scope: scope, index: map[string]event.Ref{}}
}

func (f *feed) send(tokens string, typ event.Type, data []byte) {
	envelope := event.Envelope{SpecVersion: "1.0", Source: "/" + f.name + "/" + f.source + "/" + f.scope, Type: typ, Time: time.Now(), Data: data}
	if typ == event.TypePart {
		envelope.Data, envelope.DataBase64 = nil, data
	} else if typ != event.TypeCheckpoint {
		f.counter++
		envelope.Sequence = event.NewSequence(f.epoch, f.counter)
	}
	var digest event.Digest
	for _, ref := range f.index {
		digest = digest.Toggle(ref.UID, ref.ResourceVersion)
	}
	if !f.mute {
		f.publish(f.source+"."+tokens, nats.Header{event.HeaderCount: {strconv.Itoa(len(f.index))}, event.HeaderDigest: {digest.String()}}, marshal(envelope))
	}
}

// data describes "namespace/name", in a new version unless the event is a snapshot of a known object.
func (f *feed) data(typ event.Type, key string) (tokens string, data event.ObjectData) {
	ref, known := f.index[key]
	if !known {
		ref.Namespace, ref.Name, _ = strings.Cut(key, "/")
		ref.UID = "uid-" + key
	}
	if typ == event.TypeAdded {
		ref.UID = fmt.Sprint("uid-", f.rv)
	}
	if ref.ResourceVersion == "" {
		ref.ResourceVersion = "0"
	}
	if typ != event.TypeSnapshot {
		f.rv++
		ref.ResourceVersion = strconv.Itoa(f.rv)
	}
	if f.index[key] = ref; typ.Removes() {
		delete(f.index, key)
	}
	object := fmt.Sprintf(`{"rv":%q,"status":{"phase":"Running"}}`, ref.ResourceVersion)
	return event.Escape(ref.Namespace) + "." + event.Escape(ref.Name), event.ObjectData{Ref: ref, Object: []byte(object)}
}

func (f *feed) object(typ event.Type, keys ...string) {
	for _, key := range keys {
		tokens, data := f.data(typ, key)
		f.send(tokens, typ, marshal(data))
	}
}

// large returns functions that send an event's two parts, and one that sends the event.
func (f *feed) large(typ event.Type, key string) (first, second, stub func()) {
	tokens, data := f.data(typ, key)
	whole := marshal(data)
	parts := &event.Parts{Size: len(whole), SHA256: fmt.Sprintf("%x", sha256.Sum256(whole))}
	part := func(n int, piece []byte) func() {
		tokens := fmt.Sprintf("%s._part-%s-%d", data.Ref.Namespace, parts.SHA256[:16], n)
		parts.Subjects = append(parts.Subjects, "k8s."+f.name+"."+f.source+"."+tokens)
		return func() { f.send(tokens, event.TypePart, piece) }
	}
	return part(1, whole[:40]), part(2, whole[40:]), func() { f.send(tokens, typ, marshal(event.ObjectData{Ref: data.Ref, Parts: parts})) }
}

func (f *feed) begin() {
	f.floor = event.NewSequence(f.epoch, f.counter+1)
	f.send(f.scope+"._resync", event.TypeResyncBegin, marshal(event.Marker{Mode: event.ModeFull}))
}

func (f *feed) end(reason event.Reason) {
	f.send(f.scope+"._resync", event.TypeResyncEnd, marshal(event.Marker{Reason: reason, Mode: event.ModeFull, Floor: f.floor}))
}

func (f *feed) checkpoint(state event.State, problem string) {
	f.send(f.scope+"._checkpoint", event.TypeCheckpoint, marshal(event.Checkpoint{State: state, Error: problem}))
}

// list is a full resync by a bridge that does not know what it published before.
func (f *feed) list(keys ...string) *feed {
	clear(f.index)
	f.begin()
	f.object(event.TypeSnapshot, keys...)
	f.end(event.ReasonInitial)
	return f
}
