package bridge

import (
	"context"
	"errors"
	"log/slog"

	natsgo "github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/sinks/nats"
)

// warnAfterChecks is how many checks of the stream must fail before the heartbeat says so. An election costs one or two.
const warnAfterChecks = 3

// check inspects the stream periodically, since commits succeed after a purge, and an idle writer makes none.
func (t *term) check(ctx context.Context) {
	checks := checkLog{log: t.Log}
	for {
		usage, err := t.sink.Check(ctx)
		if errors.Is(err, nats.ErrDeposed) || errors.Is(err, nats.ErrStreamLost) || errors.Is(err, nats.ErrChanged) {
			t.fail(err)
		}
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			t.usage.Store(&usage)
			signal(t.upkeepDue)
		}
		// The connection reports its own state.
		if err == nil || t.js.Conn().IsConnected() {
			t.checkFailure.swap(checks.note(err))
		}
		if !wait.Sleep(ctx, t.intervals.check) {
			return
		}
	}
}

// checkLog logs when checks of the stream start to fail, fail in a new way, and succeed again.
type checkLog struct {
	log *slog.Logger
	// failures counts the checks since the last one that succeeded. cause is the error of the newest of them.
	failures int
	cause    string
}

// note takes the outcome of a check, and returns the warning for the heartbeat, if one is due.
func (l *checkLog) note(err error) string {
	const problem = "cannot check the stream, so a purge or a changed setting would go unnoticed"
	if err == nil {
		if l.failures > 0 {
			l.log.Info("can check the stream again")
		}
		l.failures, l.cause = 0, ""
		return ""
	}
	// The connection's error handler reports a denial.
	if err.Error() != l.cause && !errors.Is(err, natsgo.ErrPermissionViolation) {
		l.log.Warn(problem, "error", err)
	}
	l.failures, l.cause = l.failures+1, err.Error()
	if l.failures < warnAfterChecks {
		return ""
	}
	return problem + ": " + l.cause
}
