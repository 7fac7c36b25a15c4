package wire

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

func sample(name, object string) Message {
	ref, _ := json.Marshal(event.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: name, UID: "u", ResourceVersion: "7"})
	return Message{Msg: &nats.Msg{Subject: "k8s.prod.pods.shop." + event.Escape(name), Data: []byte(`{"specversion":"1.0","id":"i","source":"/prod/pods/_all",
		"type":"io.kubewake.object.released","subject":"s","time":"2026-12-25T10:00:07.481Z","datacontenttype":"application/json",
		"sequence":"1798192800123-000000000000042","data":{"ref":` + string(ref) + `,"inferred":true,"reason":"filter","previous":{},"object":` + object + `}}`)}}
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	f.Add("web", `{"a":"}\"","n":12345678901234567890}`)
	f.Add("a b\n\"<é>", `{}`)
	f.Add("cut", `{"a":`)
	f.Fuzz(func(t *testing.T, name, object string) {
		msg := sample(name, object)
		got, err := Parse(msg)
		var want Event
		if name == "" || name != strings.ToValidUTF8(name, "") || !json.Valid([]byte(object)) {
			return
		}
		if json.Unmarshal(msg.Data, &want.Envelope) != nil || json.Unmarshal(want.Data, &want.ObjectData) != nil || err != nil {
			t.Fatalf("%s: %v", msg.Data, err)
		}
		want.Key = Key{Cluster: "prod", Source: "pods", Namespace: "shop", Name: name}
		want.Feed, want.Address, want.Count = Key{Cluster: "prod", Source: "pods"}, msg.Subject, -1
		if diff := cmp.Diff(&want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTheLayoutOfABodyDoesNotMatter(t *testing.T) {
	msg := sample("web", `{"a":1,"data":{"b":"}"}}`)
	want, err := Parse(msg)
	if err != nil || !newEvent(msg).readInOnePass(msg.Data) {
		t.Fatalf("a bridge's own layout is not read in one pass: %v", err)
	}
	head, data, _ := strings.Cut(strings.TrimSuffix(string(msg.Data), "}"), `,"data":`)
	for _, body := range []string{
		head + `, "data" : ` + data + "}\n",
		head + `,"data": ` + data + " }",
		head + `,"data":` + data + `,"object":{"c":{}}}`,
		head + `,"data":` + data + `,"later":1}`,
		head + `,"later":{"a":1,"data":{}},"data":` + data + "}",
		`{"data":` + data + "," + head[1:] + "}",
	} {
		got, err := Parse(Message{Msg: &nats.Msg{Subject: msg.Subject, Data: []byte(body)}})
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %v\n%s", body, err, diff)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	msg := sample("web", `{"env":[`+strings.Repeat(`{"name":"SETTING","value":"some value","n":12},`, 96)+`{}]}`)
	b.SetBytes(int64(len(msg.Data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := Parse(msg); err != nil {
			b.Fatal(err)
		}
	}
}

func TestABodyThatIsCutShortIsForeign(t *testing.T) {
	msg := sample("web", `{"a":{"b":"}"}}`)
	for n := range len(msg.Data) {
		if _, err := Parse(Message{Msg: &nats.Msg{Subject: msg.Subject, Data: msg.Data[:n]}}); err == nil {
			t.Errorf("accepted %s", msg.Data[:n])
		}
	}
}

func TestChangeIDFollowsTheChangeAndNotTheMessage(t *testing.T) {
	id := func(typ event.Type, sequence event.Sequence, uid, version, object string) string {
		e := Event{Key: Key{Cluster: "c", Source: "pods", Name: "x"}}
		e.Type, e.ID, e.Sequence, e.Ref, e.Object = typ, string(sequence), sequence, event.Ref{UID: uid, ResourceVersion: version}, []byte(object)
		return e.ChangeID()
	}
	seen := map[string]int{}
	for group, ids := range [][]string{
		{id(event.TypeAdded, "1", "u", "1", "{}"), id(event.TypeModified, "2", "u", "1", "{}"), id(event.TypeSnapshot, "3", "u", "1", "{}")},
		{id(event.TypeModified, "1", "u", "2", "{}")},
		{id(event.TypeModified, "1", "u", "2", `{"default":1}`)},
		{id(event.TypeAdded, "1", "other", "1", "{}")},
		{id(event.TypeDeleted, "1", "u", "3", "{}"), id(event.TypeDeleted, "2", "u", "2", "")},
		{id(event.TypeReleased, "1", "u", "2", "{}")},
		{id(event.TypeReleased, "1", "u", "4", "{}")},
		{id(event.TypeResyncEnd, "1", "", "", "")},
		{id(event.TypeResyncEnd, "2", "", "", "")},
	} {
		if _, taken := seen[ids[0]]; taken || len(slices.Compact(ids)) != 1 {
			t.Errorf("group %d has the ids %v; earlier ones have %v", group, ids, seen)
		}
		seen[ids[0]] = group
	}
}
