package format

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

var record = flag.Bool("record", false, "write the fixtures for this build's formats, if there are none yet")

// TestThisFormatHasAFixture makes sure that a new format cannot be released without one.
func TestThisFormatHasAFixture(t *testing.T) {
	path := fmt.Sprintf("testdata/format-%d.json", wire.Format)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && *record {
		text, err := json.MarshalIndent(recordFixture(t), "", " ")
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(path, append(text, '\n'), 0o600))
	} else if err != nil {
		t.Fatalf("%v: run `go test ./test/format -record`", err)
	}
}

// recordFixture makes a stream with every type of message, an open feed and a closed one.
func recordFixture(t *testing.T) fixture {
	kube, server := testenv.StartKube(t), testenv.StartNATSWith(t, testenv.NATSOptions{Config: "max_payload: 8192"})
	padEtcd(t, kube, firstRevision)
	kube.PutConfigMap(t, "default", "kept", map[string]string{"v": "1"})
	kube.PutConfigMap(t, "default", "gone", nil)
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{
		Config: config + "  - {name: closed, resource: configmaps, namespaces: [default]}\n", Kubeconfig: kube.Kubeconfig(t), NATS: server.URL(),
	})
	conn := server.Connect(t)
	stream := testenv.ReadStream(t, conn, streamName)
	stream.Wait(t, 0, testenv.From("closed"), testenv.InState(event.StateWatching))
	bridge.WriteConfig(t, config)
	stream.Wait(t, 0, testenv.From("closed"), testenv.InState(event.StateClosed))
	kube.PutConfigMap(t, "default", "kept", map[string]string{"v": "2"})
	kube.PutConfigMap(t, "default", "large", map[string]string{"v": strings.Repeat("x", largeSize)})
	kube.DeleteConfigMap(t, "default", "gone")
	stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	bridge.Stop(t)

	var f fixture
	info, err := testenv.JetStream(t, conn).Stream(t.Context(), streamName)
	testenv.Must(t, err)
	f.Stream = info.CachedInfo().Config
	for _, m := range stream.Messages(t) {
		f.Messages = append(f.Messages, message{Subject: m.Tokens.String(), Header: m.Header, Body: string(m.Body)})
	}
	identity, err := kube.Etcd.Client.Get(t.Context(), "/registry/namespaces/kube-system")
	testenv.Must(t, err)
	f.Etcd = append(f.Etcd, write{Revision: firstRevision, Key: string(identity.Kvs[0].Key), Value: identity.Kvs[0].Value})
	history := kube.Etcd.Client.Watch(t.Context(), "/registry/configmaps/default/", clientv3.WithPrefix(), clientv3.WithRev(firstRevision))
	for _, e := range (<-history).Events {
		f.Etcd = append(f.Etcd, write{Revision: e.Kv.ModRevision, Key: string(e.Kv.Key), Value: e.Kv.Value})
	}
	return f
}
