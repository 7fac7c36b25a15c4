package robustness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

const routeConfig = `
cluster: %s
nats: {url: %q}
http: {listen: %q}
routes:
  - name: hook
    sources: [%s, %s]
    webhook: {url: %q, timeout: 2s}
`

// startRoute runs `kubewake deliver` with a webhook. It is killed now and then, and its receiver fails, hangs and restarts, until calm is called.
func startRoute(t *testing.T, r *rig.Rig) (calm func()) {
	t.Helper()
	receiver, binary := testenv.StartReceiver(t), testenv.Binary(t)
	config := testenv.WriteFile(t, "routes.yaml",
		fmt.Sprintf(routeConfig, rig.Cluster, r.NATS.URL(), testenv.FreeAddr(t), rig.Plain, rig.Selected, receiver.URL))
	calmRoute := r.Supervise(rig.Program{Name: "route", Life: time.Minute, Freeze: 7 * time.Second, Command: func() *exec.Cmd {
		cmd := exec.Command(binary, "deliver", "--config", config)
		cmd.Env = []string{"HOME=" + filepath.Dir(config), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
		return cmd
	}})
	// A new route starts from now, so it is owed what follows its first delivery. Settling makes changes.
	testenv.Eventually(t, "the route's first delivery", func() error {
		if r.Settle(); len(receiver.Accepted()) == 0 {
			return errors.New("there is none")
		}
		return nil
	})
	after := r.Settle().Last()
	r.AddSubscriber(func() history.Subscriber {
		s := history.Subscriber{
			Name: "route", After: after, ByObject: true,
			Types: []string{"object.added", "object.modified", "object.deleted"}, Sources: []string{rig.Plain, rig.Selected},
		}
		for _, d := range receiver.Accepted() {
			s.Receipts = append(s.Receipts, history.Receipt{At: d.At, Source: gjson.GetBytes(d.Body, "source").Str, Sequence: gjson.GetBytes(d.Body, "sequence").Str})
		}
		return s
	})
	calmReceiver := r.Background(func(ctx context.Context) { troubleReceiver(ctx, r, receiver) })
	return func() { together(calmRoute, calmReceiver) }
}

// troubleReceiver deals a receiver each of its troubles in turn, and leaves it well when ctx ends.
func troubleReceiver(ctx context.Context, r *rig.Rig, receiver *testenv.Receiver) {
	random := rand.New(rand.NewPCG(*seed, 1<<33))
	last := func() { r.Pause(time.Duration(500+random.IntN(2000)) * time.Millisecond) }
	troubles := []func(){
		func() { receiver.Fail(http.StatusServiceUnavailable); last() },
		func() { receiver.Hang(); last() },
		func() { receiver.Kill(); last(); receiver.Start(r.T) },
		// While only some requests fail, an object's next change could overtake the one that did.
		func() {
			statuses := []int{http.StatusInternalServerError, http.StatusTooManyRequests, http.StatusOK, http.StatusOK, http.StatusOK}
			receiver.SetAnswer(func(testenv.Delivery, http.Header) int { return statuses[rand.IntN(len(statuses))] })
			last()
		},
	}
	for n := random.IntN(len(troubles)); ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(3000+random.IntN(8000)) * time.Millisecond):
		}
		troubles[n%len(troubles)]()
		receiver.Heal()
	}
}
