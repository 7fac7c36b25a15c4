package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/testenv"
)

func newStore(t *testing.T, conn *nats.Conn, replicas int) *Store {
	t.Helper()
	js := testenv.JetStream(t, conn)
	s := New(&jslog.Stream{JS: js, Stream: "EVENTS"})
	testenv.Eventually(t, "both streams", func() error {
		if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "EVENTS", Replicas: replicas}); err != nil {
			return err
		}
		return s.Create(t.Context())
	})
	return s
}

func TestReplicasAgreeOnAnIdentity(t *testing.T) {
	t.Parallel()
	s := newStore(t, testenv.StartNATSCluster(t, testenv.NATSOptions{}).Connect(t), 3)
	durables := make([]string, 8)
	var replicas sync.WaitGroup
	for i := range durables {
		replicas.Go(func() {
			identity, err := s.Claim(t.Context(), "r", NewIdentity("r", time.Now()))
			if err != nil {
				t.Error(err)
			}
			durables[i] = identity.Durable
		})
	}
	replicas.Wait()
	info, err := s.own.StreamInfo(t.Context())
	testenv.Must(t, err)
	if agreed := slices.Compact(durables); len(agreed) != 1 || info.Config.Replicas != 3 {
		t.Errorf("the durables are %s, on %d replicas", agreed, info.Config.Replicas)
	}
}

func TestOnlyOldMarksAreDropped(t *testing.T) {
	t.Parallel()
	s := newStore(t, testenv.StartNATS(t).Connect(t), 1)
	put := func(route, key string) { testenv.Must(t, s.PutMark(t.Context(), route, key, rule.Mark{ID: key})) }
	put("other", "kept")
	put("r", "old")
	put("r", "renewed")
	info, err := s.own.StreamInfo(t.Context())
	testenv.Must(t, err)
	put("r", "renewed")
	put("r", "young")
	// The first of these finds nothing, which must not mean everything.
	for _, before := range []time.Time{info.Created, info.TimeStamp} {
		testenv.Must(t, s.DropMarks(t.Context(), "r", before))
	}
	for route, want := range map[string]string{"r": "[renewed young]", "other": "[kept]"} {
		marks, err := s.Marks(t.Context(), route)
		if got := fmt.Sprint(slices.Sorted(maps.Keys(marks))); got != want || err != nil {
			t.Errorf("route %s has %s, %v; want %s", route, got, err, want)
		}
	}
}

func TestAFullStreamRefusesEventsAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	s := newStore(t, testenv.StartNATS(t).Connect(t), 1)
	info, err := s.own.StreamInfo(t.Context())
	testenv.Must(t, err)
	info.Config.MaxBytes = 1 << 20
	_, err = s.own.JS.UpdateStream(t.Context(), info.Config)
	testenv.Must(t, err)
	setAside := func(id string, size int) error {
		n := &rule.Notice{ID: id, Type: rule.Gap, Previous: []byte(`"` + strings.Repeat("x", size) + `"`)}
		return s.SetAside(t.Context(), "r", n, "cause")
	}
	testenv.Must(t, setAside("a", 600_000))
	if err := setAside("b", 300_000); err == nil || !strings.Contains(err.Error(), "is full") {
		t.Errorf("got %v", err)
	}
	testenv.Must(t, s.PutProgress(t.Context(), "another", Progress{}))

	// The same event again takes the first one's place, with none of its pieces.
	testenv.Must(t, setAside("a", 3))
	n, err := s.Notice(t.Context(), "r", "a")
	testenv.Must(t, err)
	if count, err := s.CountAside(t.Context(), "r"); count != 1 || err != nil || string(n.Previous) != `"xxx"` {
		t.Errorf("%d are set aside, %v, and a has %.20s", count, err, n.Previous)
	}
}
