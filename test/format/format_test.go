// Package format tests that the streams, routes' state and tables that earlier releases stored still open.
// The files in testdata are never edited or recorded again.
package format

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	streamName = "KUBEWAKE_fixture"
	config     = `cluster: fixture
sources:
  - {resource: configmaps, namespaces: [default], previous: true, skipUnchanged: true}
`
	largeSize = 9000
	// firstRevision is above what an API server writes as it starts.
	firstRevision = 1000
)

// fixture is a stream, and the writes to etcd that made the cluster behind it.
type fixture struct {
	Stream   jetstream.StreamConfig
	Messages []message
	Etcd     []write
}

type message struct {
	Subject string
	Header  nats.Header
	Body    string
}

// write is a delete if it has no value.
type write struct {
	Revision int64
	Key      string
	Value    []byte
}

func TestMain(m *testing.M) { testenv.Main(m, func(testenv.TB) {}) }

// padEtcd makes the next write's revision the given one.
func padEtcd(t *testing.T, kube *testenv.Kube, revision int64) {
	for at := kube.Etcd.Revision(t); at < revision-1; {
		reply, err := kube.Etcd.Client.Put(t.Context(), "/padding", "")
		testenv.Must(t, err)
		at = reply.Header.Revision
	}
}

func (f *fixture) restore(t *testing.T, kube *testenv.Kube, js jetstream.JetStream) {
	kube.Kill()
	for _, w := range f.Etcd {
		padEtcd(t, kube, w.Revision)
		var err error
		if len(w.Value) == 0 {
			_, err = kube.Etcd.Client.Delete(t.Context(), w.Key)
		} else {
			_, err = kube.Etcd.Client.Put(t.Context(), w.Key, string(w.Value))
		}
		testenv.Must(t, err)
	}
	kube.Start(t, "--watch-cache=false") // a new cache would not reach back to the stored position

	_, err := js.CreateStream(t.Context(), f.Stream)
	testenv.Must(t, err)
	for _, m := range f.Messages {
		for key := range m.Header {
			if strings.HasPrefix(key, "Nats-") { // the broker would act on them again
				delete(m.Header, key)
			}
		}
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: m.Subject, Header: m.Header, Data: []byte(m.Body)})
		testenv.Must(t, err)
	}
}

func TestReleasedFormatsStillOpen(t *testing.T) {
	paths, err := filepath.Glob("testdata/format-*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no fixtures: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { opens(t, path) })
	}
}

func opens(t *testing.T, path string) {
	var f fixture
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(text, &f))
	kube, server := testenv.StartKube(t), testenv.StartNATS(t)
	conn := server.Connect(t)
	js := testenv.JetStream(t, conn)
	f.restore(t, kube, js)

	mirror := consumer.NewMirror[corev1.ConfigMap](js, consumer.Selection{Cluster: "fixture"}, nil)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- mirror.Run(ctx) }()
	defer func() { cancel(); testenv.Must(t, <-done) }()
	expectMirror := func(want ...string) {
		t.Helper()
		testenv.Eventually(t, "the mirror", func() error {
			var got []string
			for _, item := range mirror.List() {
				value, err := item.Value()
				testenv.Must(t, err)
				got = append(got, value.Name+"="+value.Data["v"])
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("it has %.40q", got)
			}
			return nil
		})
	}
	expectMirror("kept=2", "large="+strings.Repeat("x", largeSize))

	// Missed while no bridge ran.
	kube.PutConfigMap(t, "default", "large", map[string]string{"v": "small"})
	kube.DeleteConfigMap(t, "default", "kept")
	stream := testenv.ReadStream(t, conn, streamName)
	old := stream.Messages(t).Where(testenv.From("configmaps"), testenv.Sequenced)
	testenv.StartBridge(t, testenv.BridgeOptions{Config: config, Kubeconfig: kube.Kubeconfig(t), NATS: server.URL()})
	stream.Wait(t, uint64(len(f.Messages)), testenv.Is(event.TypeDeleted))

	news := stream.Messages(t).After(uint64(len(f.Messages))).Where(testenv.Sequenced)
	if len(news) != 2 || news[0].Type != event.TypeModified || len(news[0].Object.Previous) < largeSize {
		t.Fatalf("want the two missed changes, the first with its previous form; got %v", news.Strings())
	}
	_, before, _ := old[len(old)-1].Sequence.Split()
	if _, after, _ := news[0].Sequence.Split(); after != before+1 {
		t.Errorf("counter %d follows %d", after, before)
	}
	expectMirror("large=small")
}
