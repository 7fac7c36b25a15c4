package serve

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
)

// script makes the stream, and returns a function that writes to it as a bridge would. So a feed can be held back at will.
func (r *rig) script() (write func(lines ...string)) {
	js, script := testenv.JetStream(r, r.broker.Connect(r)), &logtest.Script{Cluster: "test"}
	_, err := js.CreateStream(r.Context(), jetstream.StreamConfig{Name: streamName, Subjects: []string{"k8s.test.*.*.*"}, Storage: jetstream.MemoryStorage})
	testenv.Must(r, err)
	return func(lines ...string) {
		for _, line := range lines {
			script.Now = time.Now()
			if msg := script.Play(r, line); msg != nil {
				_, err := js.PublishMsg(r.Context(), msg)
				testenv.Must(r, err)
			}
		}
	}
}

func TestAVersionIsReachedOnlyIfEveryFeedThatIsReadHasIt(t *testing.T) {
	r := newRig(t)
	write := r.script()
	write("beat", "feed configmaps ahead", "describe v1 ConfigMap", "begin initial", "end", "added ahead/x")
	write("feed configmaps behind", "begin initial", "end", "added behind/x data: {v: old}")
	// The write that has version 10 is on its way.
	write("feed configmaps ahead", "version 11", "modified ahead/x")
	s := r.serve()
	const behind, notOlder = "/api/v1/namespaces/behind/configmaps", "?resourceVersionMatch=NotOlderThan&resourceVersion=10"
	s.get("/api/v1/namespaces/ahead/configmaps"+notOlder).is(t, http.StatusOK)
	var asked sync.WaitGroup
	for _, path := range []string{behind + notOlder, behind + "/x?resourceVersion=10", "/api/v1/configmaps" + notOlder} {
		asked.Go(func() { s.get(path).is(t, http.StatusGatewayTimeout, "ResourceVersionTooLarge") })
	}
	asked.Wait()
	write("feed configmaps behind", "version 10", "modified behind/x data: {v: new}")
	for _, path := range []string{behind + notOlder, behind + "/x?resourceVersion=10", "/api/v1/configmaps" + notOlder} {
		s.get(path).is(t, http.StatusOK, `"new"`)
	}
}

func TestTheLimitOnABacklogHoldsDuringInitialEvents(t *testing.T) {
	const objects, size = 60, 700_000
	r := newRig(t)
	write, data := r.script(), " data: {v: "+strings.Repeat("x", size)+"}"
	write("beat", "feed configmaps", "describe v1 ConfigMap", "begin initial")
	for i := range objects {
		write(fmt.Sprint("snapshot n/o", i, data))
	}
	write("end")
	s := r.serve()
	body := s.open(http.MethodGet, "/api/v1/configmaps?watch=1", "").Body
	// The client reads all the while, so that no send times out, but is far from the end of its initial events.
	for range 100 {
		write("modified n/o0" + data)
		_, _ = io.CopyN(io.Discard, body, size/4)
	}
	s.await("/api/v1/namespaces/n/configmaps/o0", "metadata.resourceVersion", fmt.Sprintf(`"%d"`, objects+102))
	if rest, _ := io.Copy(io.Discard, body); rest > objects*size/2 {
		t.Errorf("the watcher still got %d bytes", rest)
	}
	s.process.WaitLog(t, "dropping a slow watcher")
}

func TestAPagedListKeepsNothingOnceItOrItsMomentIsGone(t *testing.T) {
	r := newRig(t)
	r.script()("beat", "feed configmaps", "describe v1 ConfigMap", "begin initial", "snapshot n/a", "snapshot n/b", "end", "checkpoint watching")
	s := r.serve()
	secondPage := func(prefix string) string {
		path := prefix + "/api/v1/configmaps?limit=1"
		return path + "&continue=" + s.get(path).is(t, http.StatusOK).body.Get("metadata.continue").Str
	}
	for _, prefix := range []string{"", "/at/" + now()} {
		last := secondPage(prefix)
		s.get(last).is(t, http.StatusOK, `"name":"b"`)
		s.get(last).is(t, http.StatusGone)
	}
	abandoned := secondPage("/at/" + now())
	for range 4 {
		secondPage("/at/" + now())
	}
	s.get(abandoned).is(t, http.StatusGone)
}
