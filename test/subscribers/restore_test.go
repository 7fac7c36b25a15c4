package subscribers_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestAStreamThatIsRestoredWhileTheBridgeIsDown(t *testing.T) {
	t.Parallel()
	server := testenv.StartNATS(t)
	r := startReaders(t, server.URL(), "")
	backup := server.Snapshot(t)

	m := consumer.NewMirror[struct{}](r.js, r.selection(), nil)
	background(t, m.Run)
	var mu sync.Mutex
	sequences := map[string]map[event.Sequence]bool{} // by the id of the change
	background(t, func(ctx context.Context) error {
		return consumer.Subscribe(ctx, r.js, consumer.Subscription{Selection: r.selection()}, func(_ context.Context, e consumer.Event) error {
			mu.Lock()
			defer mu.Unlock()
			if e.Key.Name == "after" {
				if sequences[e.ChangeID()] == nil {
					sequences[e.ChangeID()] = map[event.Sequence]bool{}
				}
				sequences[e.ChangeID()][e.Sequence] = true
			}
			return nil
		})
	})
	oneChangeCame := func(times int) {
		t.Helper()
		testenv.Eventually(t, "the change", func() error {
			mu.Lock()
			defer mu.Unlock()
			for _, published := range sequences {
				return errors.Join(differs(1, len(sequences)), differs(times, len(published)))
			}
			return errors.New("it has not come")
		})
	}
	mirrorIs := func(health consumer.Health, objects int, problem string) {
		t.Helper()
		testenv.Eventually(t, "the Mirror", func() error {
			status := m.Status()
			if len(status.Feeds) != 1 || status.Feeds[0].Health != health || len(m.List()) != objects || !strings.Contains(fmt.Sprint(status.Err), problem) {
				return fmt.Errorf("it has %d objects and the status %+v", len(m.List()), status)
			}
			return nil
		})
	}
	kube.PutConfigMap(t, r.ns, "after", nil)
	oneChangeCame(1)
	mirrorIs(consumer.Live, 4, "<nil>")

	r.bridge.Kill()
	server.Restore(t, backup)
	mirrorIs(consumer.Syncing, 3, "went back in time")

	r.bridge = r.bridge.Again(t)
	oneChangeCame(2)
	mirrorIs(consumer.Live, 4, "<nil>")
}
