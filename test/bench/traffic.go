package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
)

// Made-up traffic has livesAtOnce namespaces at any time. As in a rollout, one has the next few changes: burst on average.
const livesAtOnce, burst = 100, 30

// varied matches what differs between two lives of a namespace: its name, UIDs, containers' IDs, times, versions, addresses and generated names.
var varied = regexp.MustCompile(`team-xxxxx|[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d|"resourceVersion":"\d+|\b10\.\d+\.\d+\.\d+|\.[0-9a-f]{16}\b|-[bcdfghjklmnpqrstvwxz2456789]{5,10}\b`)

// recorded is one event of traffic.jsonl.gz. Its data is texts, with a value to vary between each two.
type recorded struct {
	kind          event.Type
	source        string
	texts, values []string
}

// life is one namespace's way through the recording.
type life struct {
	next   int
	values map[string]string
}

// madeUp plays the life of a namespace, as recorded on a real node, over and over with other names, UIDs and times.
type madeUp struct {
	logtest.Script
	events []recorded
	// kinds has each source's apiVersion and kind.
	kinds   map[string]string
	random  *rand.Rand
	version int
}

func newMadeUp(t testenv.TB, cluster string) *madeUp {
	packed, err := os.ReadFile(filepath.Join(testenv.Root(t), "test", "bench", "traffic.jsonl.gz"))
	testenv.Must(t, err)
	lines, err := gzip.NewReader(bytes.NewReader(packed))
	testenv.Must(t, err)
	m := &madeUp{Script: logtest.Script{Cluster: cluster}, kinds: map[string]string{"configmaps": "v1 ConfigMap"}, random: rand.New(rand.NewPCG(1, 1))}
	for decoder := json.NewDecoder(lines); decoder.More(); {
		var e event.Envelope
		var data event.ObjectData
		testenv.Must(t, decoder.Decode(&e))
		testenv.Must(t, json.Unmarshal(e.Data, &data))
		source := strings.ReplaceAll(strings.Split(e.Source, "/")[2], "_", ".")
		m.kinds[source] = data.Ref.APIVersion + " " + data.Ref.Kind
		m.events = append(m.events, recorded{e.Type, source, varied.Split(string(e.Data), -1), varied.FindAllString(string(e.Data), -1)})
	}
	return m
}

// play passes on the messages of some changes, spread over a time, with a bridge's heartbeats and checkpoints. The ConfigMap shop/flags changes every day.
func (m *madeUp) play(t testenv.TB, changes int, from time.Time, span time.Duration, each func(*nats.Msg)) {
	lines := func(lines ...string) {
		for _, line := range lines {
			if msg := m.Play(t, line); msg != nil {
				each(msg)
			}
		}
	}
	sources := slices.Sorted(maps.Keys(m.kinds))
	m.Now = from
	lines("beat")
	for _, source := range sources {
		lines("feed "+source, "describe "+m.kinds[source], "begin initial", "end", "checkpoint watching")
	}
	lines("feed configmaps", "added shop/flags data: {day: first}")
	lives := make([]life, livesAtOnce)
	for done, beats, busy := 0, 1, 0; done < changes; {
		if due := from.Add(span / time.Duration(changes) * time.Duration(done)); due.After(from.Add(time.Duration(beats) * 30 * time.Second)) {
			m.Now = from.Add(time.Duration(beats) * 30 * time.Second)
			lines("beat")
			for i := 0; i < len(sources) && beats%10 == 0; i++ {
				lines("feed "+sources[i], "checkpoint watching")
			}
			if beats++; beats%(2*60*24) == 0 {
				lines("feed configmaps", fmt.Sprintf("modified shop/flags data: {day: d%d}", beats))
			}
		} else {
			if m.Now, done = due, done+1; m.random.IntN(burst) == 0 {
				busy = m.random.IntN(len(lives))
			}
			each(m.change(t, &lives[busy]))
		}
	}
	lines("stop")
}

func (m *madeUp) change(t testenv.TB, l *life) *nats.Msg {
	if l.next == 0 {
		l.values = map[string]string{}
	}
	e := m.events[l.next]
	l.next = (l.next + 1) % len(m.events)
	text := []byte(e.texts[0])
	for i, value := range e.values {
		if l.values[value] == "" {
			l.values[value] = m.vary(value)
		}
		text = append(append(text, l.values[value]...), e.texts[i+1]...)
	}
	var data event.ObjectData
	testenv.Must(t, json.Unmarshal(text, &data))
	m.Play(t, "feed "+e.source)
	return m.Change(e.kind, data)
}

// vary returns another value of the same form.
func (m *madeUp) vary(value string) string {
	letters := "0123456789abcdef"
	switch {
	case value == "team-xxxxx", value[0] == '-':
		letters = "bcdfghjklmnpqrstvwxz2456789"
	case value[0] == '"':
		m.version++
		return `"resourceVersion":"` + strconv.Itoa(m.version)
	case strings.HasPrefix(value, "10."):
		return fmt.Sprintf("10.%d.%d.%d", m.random.IntN(16), m.random.IntN(256), m.random.IntN(256))
	case strings.Contains(value, "T"):
		return m.Now.UTC().Format("2006-01-02T15:04:05")
	}
	other := []byte(value)
	for i := len(value) - len(strings.TrimPrefix(value, "team")); i < len(other); i++ {
		if other[i] != '-' && other[i] != '.' {
			other[i] = letters[m.random.IntN(len(letters))]
		}
	}
	return string(other)
}

// fill publishes made-up changes into a stream, as of now.
func (s *stream) fill(t testenv.TB, changes int) {
	sent := uint64(0)
	newMadeUp(t, s.cluster).play(t, changes, time.Now(), time.Second, func(msg *nats.Msg) {
		// An answer now and then keeps within the server's buffers.
		if sent++; sent%1000 > 0 && msg.Header.Get(event.HeaderType) != string(event.TypeHeartbeat) {
			testenv.Must(t, s.js.Conn().PublishMsg(msg))
			return
		}
		_, err := s.js.PublishMsg(t.Context(), msg)
		testenv.Must(t, err)
	})
	if stored := s.state(t).Msgs; stored != sent {
		t.Fatalf("the stream has %d messages of the %d that were sent", stored, sent)
	}
}
