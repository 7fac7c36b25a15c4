package stream

import (
	"encoding/json"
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
		got, err := parse(msg)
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

func BenchmarkParse(b *testing.B) {
	msg := sample("web", `{"env":[`+strings.Repeat(`{"name":"SETTING","value":"some value","n":12},`, 96)+`{}]}`)
	b.SetBytes(int64(len(msg.Data)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := parse(msg); err != nil {
			b.Fatal(err)
		}
	}
}
