package robustness

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/test/robustness/internal/check"
	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/rig"
)

// With these, the test binary is a durable subscriber, so that it can be killed like any program.
var (
	durableName     = flag.String("durable.name", "", "run no test, but read this durable")
	durableServer   = flag.String("durable.server", "", "its NATS URL")
	durableWorkers  = flag.Int("durable.workers", 1, "its workers")
	durableReceipts = flag.String("durable.receipts", "", "the file to which it adds a line for each event")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *durableName == "" {
		os.Exit(m.Run())
	}
	os.Exit(testenv.Run(readDurable))
}

func readDurable(t testenv.TB) {
	receipts, err := os.OpenFile(*durableReceipts, os.O_WRONLY|os.O_APPEND, 0)
	testenv.Must(t, err)
	js := testenv.JetStream(t, testenv.Connect(t, *durableServer))
	// After SIGTERM, the connection stays until the subscription has given its turn back.
	returned := make(chan struct{})
	defer close(returned)
	t.Cleanup(func() { <-returned })
	sub := consumer.Subscription{
		Selection: consumer.Selection{Cluster: rig.Cluster},
		Durable:   *durableName, Workers: *durableWorkers, Start: consumer.FromTime(time.Time{}),
	}
	testenv.Must(t, consumer.Subscribe(t.Context(), js, sub, func(_ context.Context, e consumer.Event) error {
		// Uneven work gives workers the chance to overtake each other.
		if sub.Workers > 1 && rand.IntN(4) == 0 {
			time.Sleep(rand.N(5 * time.Millisecond))
		}
		// One write to a file in append mode, so the lines of all programs stand in the order of handling.
		_, err := fmt.Fprintln(receipts, time.Now().UnixNano(), e.Source, e.Sequence)
		return err
	}))
}

// startDurable runs programs that share a durable. They are killed, stopped, and frozen for longer than a turn lasts, until calm is called.
func startDurable(t *testing.T, r *rig.Rig, name string, programs, workers int) (calm func()) {
	t.Helper()
	self, err := os.Executable()
	testenv.Must(t, err)
	path := testenv.WriteFile(t, "receipts", "")
	r.AddSubscriber(func() history.Subscriber {
		return history.Subscriber{Name: name, ByObject: workers > 1, Receipts: readReceipts(t, path)}
	})
	var calms []func()
	for n := range programs {
		calms = append(calms, r.Supervise(rig.Program{Name: fmt.Sprint(name, "-", n), Life: 30 * time.Second, Freeze: 7 * time.Second, Command: func() *exec.Cmd {
			cmd := exec.Command(self, "-durable.name", name, "-durable.server", r.NATS.URL(), "-durable.workers", strconv.Itoa(workers), "-durable.receipts", path)
			cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
			return cmd
		}}))
	}
	return func() { together(calms...) }
}

func together(jobs ...func()) {
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(job)
	}
	running.Wait()
}

func readReceipts(t *testing.T, path string) (receipts []history.Receipt) {
	t.Helper()
	text, err := os.ReadFile(path)
	testenv.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		fields := strings.Fields(line)
		nanos, err := strconv.ParseInt(fields[0], 10, 64)
		testenv.Must(t, err)
		receipts = append(receipts, history.Receipt{At: time.Unix(0, nanos), Source: fields[1], Sequence: fields[2]})
	}
	return receipts
}

// awaitDeliveries gives the durable subscribers time to finish, and enters what they had in the history. The checker says what is missing.
func awaitDeliveries(r *rig.Rig, h *history.History) {
	ledger := check.NewLedger(h)
	behind := func(s history.Subscriber) bool { return !ledger.Complete(s) }
	for end := time.Now().Add(time.Minute); time.Now().Before(end); r.Pause(250 * time.Millisecond) {
		if h.Subscribers = r.Subscribers(); !slices.ContainsFunc(h.Subscribers, behind) {
			return
		}
	}
}
