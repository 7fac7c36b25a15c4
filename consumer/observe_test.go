package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// journal collects lines from other goroutines.
type journal struct {
	mu    sync.Mutex
	lines []string
	taken int
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(line))
	return len(line), nil
}

func (j *journal) fresh() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines[j.taken:])
}

// expect waits for the next lines, which must be exactly these.
func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(want), func() error {
		if got := j.fresh(); len(got) < len(want) {
			return fmt.Errorf("got only %q", got)
		}
		return nil
	})
	if diff := cmp.Diff(want, j.fresh()[:len(want)]); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
	j.taken += len(want)
}

func (j *journal) mentions(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the log", func() error { return mention(fmt.Errorf("%s", j.fresh()), text) })
}

func mention(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("want %q in: %w", text, err)
	}
	return nil
}

// background runs a function until the returned one is called, or the test ends.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

type body struct{ RV string }

type mirror struct {
	*consumer.Mirror[body]
	changes, log journal
}

func (c *cluster) newMirror(js jetstream.JetStream, selection consumer.Selection) *mirror {
	m := new(mirror)
	selection.Cluster, selection.Log = c.name, slog.New(slog.NewTextHandler(&m.log, nil))
	m.Mirror = consumer.NewMirror(js, selection, func(change consumer.Change[body]) {
		fmt.Fprint(&m.changes, change.Action, " ", change.Item.Key.Name)
	})
	return m
}

func (m *mirror) sync(t *testing.T, changes ...string) *mirror {
	t.Helper()
	background(t, m.Run)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	testenv.Must(t, m.WaitForSync(ctx))
	if diff := cmp.Diff(changes, m.changes.fresh()); diff != "" {
		t.Fatalf("changes before the sync, -want +got:\n%s", diff)
	}
	m.changes.taken = len(changes)
	return m
}

func (m *mirror) lacks(t *testing.T, text string) {
	t.Helper()
	testenv.Eventually(t, "the status", func() error { return mention(m.Status().Err, text) })
}

// undisturbed fails if there was any change that the test has not taken, or any line in the log.
func (m *mirror) undisturbed(t *testing.T, f *feed) {
	t.Helper()
	f.object(event.TypeAdded, "a/last")
	m.changes.expect(t, "added last")
	if lines := m.log.fresh(); len(lines) > 0 {
		t.Fatalf("the log has %q", lines)
	}
}

func (c *cluster) mirror(t *testing.T, changes ...string) *mirror {
	t.Helper()
	return c.newMirror(c.js, consumer.Selection{}).sync(t, changes...)
}
