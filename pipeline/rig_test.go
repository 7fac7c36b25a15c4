package pipeline

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kubewake/kubewake/event"
)

// rig is a core whose messages go straight into a slice that stands for the stream.
type rig struct {
	t      testing.TB
	core   core
	epoch  uint64
	mode   event.Mode
	stream []Message
	// unclean says that the next restart follows a crash.
	unclean bool
	// room is how many more messages reach the stream before the crash; negative is no limit.
	room int
}

var rigID = FeedID{Source: "pods", Scope: event.TokenAll}

var rigStart = time.Unix(1798192800, 0)

func newRig(t testing.TB) *rig { return &rig{t: t, mode: event.ModeDiff, room: -1} }

func lastPerSubject(stream []Message) *Recovery {
	var recovery Recovery
	for i, m := range stream {
		if !slices.ContainsFunc(stream[i+1:], func(later Message) bool { return later.Subject == m.Subject }) {
			recovery.Add(Record{Subject: m.Subject, Header: m.Header, Time: time.Now()})
		}
	}
	return &recovery
}

// restart forgets everything but the stream.
func (r *rig) restart() {
	now := cmp.Or(r.core.now, rigStart)
	r.epoch++
	r.core = core{}
	if recovery := lastPerSubject(r.stream); recovery.feeds[rigID] != nil {
		recovery.Unclean = r.unclean
		r.core = recovery.core(recovery.feeds[rigID])
	}
	r.unclean = false
	e := encoder{subjects: "k8s.c.pods.", source: "/c/pods/_all", scope: rigID.Scope, limit: 1 << 20, nextID: func() string { return strconv.Itoa(len(r.stream)) }}
	r.core.epoch, r.core.mode, r.core.now = r.epoch, r.mode, now
	r.core.out = func(d decision) {
		if r.room == 0 {
			return
		}
		r.room--
		var err error
		if r.stream, err = e.encode(r.stream, &r.core, &d); err != nil {
			r.t.Fatal(err)
		}
	}
}

// decoded is any message's body.
type decoded struct {
	Type     event.Type
	Sequence event.Sequence
	Data     struct {
		event.ObjectData
		event.Checkpoint
		Reason          string `json:"reason"`
		Resync, Floor   event.Sequence
		Mode            event.Mode
		Gap, Unchanged  bool
		Since           time.Time
		ResourceVersion string
		Count           int
		Digest          event.Digest
	}
}

func decode(t testing.TB, m Message) decoded {
	t.Helper()
	var d decoded
	if !decodes(m.Body, &d) {
		t.Fatalf("not JSON: %s", m.Body)
	}
	return d
}

func put(name, uid, version string) Change {
	return Change{Kind: Put, Object: []byte(`{"at":"` + version + `"}`), Ref: event.Ref{
		APIVersion: "v1", Kind: "Pod", Namespace: "ns", Name: name, UID: uid, ResourceVersion: version,
	}}
}

func decodes[T any](text []byte, into *T) bool { return json.Unmarshal(text, into) == nil }
