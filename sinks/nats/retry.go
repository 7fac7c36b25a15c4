package nats

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wait"
)

// The tasks that the sink retries until they succeed. Each completes "cannot ...".
const (
	taskClaim = "claim the stream"
	taskWrite = "write to the stream"
	taskRead  = "read from the stream"
)

const (
	notStoring = "NATS is not storing"
	diskRemedy = "its disk may be full or failing: look for a write error in nats-server's log, free some space, " +
		"and restart nats-server, which does not go on by itself"
)

var (
	errNoAnswer      = errors.New("NATS did not answer in time")
	errNotStoring    = errors.New(notStoring + ": it answers other requests, but not a write, so " + diskRemedy)
	errMaybeElecting = errors.New("for a few seconds, an election of the stream's leader looks the same")
)

// retry runs try until it succeeds, fails for good, or ctx ends. It logs a failure once, not each time.
func (a *api) retry(ctx context.Context, task string, try func() error) error {
	policy := wait.Backoff(20*time.Millisecond, time.Second)
	failures := 0
	err := backoff.RetryNotify(try, backoff.WithContext(policy, ctx), func(err error, _ time.Duration) {
		failures++
		// A single failure is routine, and the connection reports its own state.
		certain := errors.Is(err, errNotStoring) && !errors.Is(err, errMaybeElecting)
		if (failures > 1 || certain) && a.js.Conn().IsConnected() {
			a.note(task, err)
		}
	})
	if failures > 0 {
		a.clear(task, err == nil)
	}
	return err
}

func (a *api) note(task string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if before := a.openFailures[task]; before == nil || kindOf(before) != kindOf(err) {
		logAt := a.log.Warn
		if errors.Is(err, nats.ErrPermissionViolation) {
			logAt = a.log.Debug // the connection's error handler has reported it
		}
		logAt("cannot "+task+"; nothing is lost, and the bridge keeps trying", "error", err)
	}
	a.openFailures[task] = err
	a.report()
}

func (a *api) clear(task string, recovered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.openFailures[task] == nil {
		return
	}
	if recovered {
		a.log.Info("can " + task + " again")
	}
	delete(a.openFailures, task)
	a.report()
}

// kindOf is the same for each repeat of a failure. The text of a refusal may hold a sequence.
func kindOf(err error) string {
	if code := jslog.CodeOf(err); code != 0 {
		return strconv.Itoa(int(code))
	}
	return err.Error()
}

// report gives [Options.OnFailure] the failure that matters most. The caller holds the lock.
func (a *api) report() {
	if a.onFailure == nil {
		return
	}
	for _, task := range [...]string{taskWrite, taskClaim, taskRead} {
		switch err := a.openFailures[task]; {
		case err == nil:
			continue
		case errors.Is(err, errNotStoring):
			a.onFailure(err)
		case task == taskRead:
			a.onFailure(fmt.Errorf("the bridge cannot %s: %w", task, err))
		default:
			a.onFailure(fmt.Errorf("%s: the bridge cannot %s: %w", notStoring, task, err))
		}
		return
	}
	a.onFailure(nil)
}
