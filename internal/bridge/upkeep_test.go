package bridge

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

func TestAShortMaxAgeSpeedsEverythingUp(t *testing.T) {
	for _, maxAge := range []time.Duration{0, time.Second, 8 * time.Second, time.Minute, time.Hour, 7 * 24 * time.Hour} {
		p, limit := intervalsFor(maxAge, 0), func(usual time.Duration) time.Duration {
			if maxAge == 0 {
				return usual
			}
			return min(usual, maxAge/4)
		}
		if p.heartbeat+p.tick != limit(30*time.Second) || p.checkpoint+p.tick != limit(5*time.Minute) || p.check != limit(10*time.Second) || p.tick >= p.heartbeat {
			t.Errorf("maxAge %v gives %+v", maxAge, p)
		}
	}
}

func TestWhatRetentionRefreshes(t *testing.T) {
	now := time.Unix(1_798_192_800, 0)
	gone := now.Add(-time.Hour)
	// One byte has been written each millisecond.
	ago := func(bytes int64) time.Time { return now.Add(-time.Duration(bytes) * time.Millisecond) }
	for name, c := range map[string]struct {
		maxAge, slowest   time.Duration
		snapshot, reports int64
		want              pipeline.Upkeep
		problem           string
	}{
		"ample room":                    {snapshot: 1000, want: pipeline.Upkeep{Stale: ago(32_000), Gone: gone}},
		"age comes first":               {maxAge: 10 * time.Second, snapshot: 1000, want: pipeline.Upkeep{Stale: ago(5000), Gone: gone}},
		"just two snapshots":            {snapshot: 32_000, want: pipeline.Upkeep{Stale: ago(41_000), Gone: gone}},
		"under two":                     {snapshot: 40_000, want: pipeline.Upkeep{Stale: ago(51_000), Gone: gone}, problem: tooFewBytes},
		"under one and a half":          {snapshot: 50_000, reports: 4000, want: pipeline.Upkeep{Pushed: ago(32_000)}, problem: tooFewBytes},
		"no room even for checkpoints":  {snapshot: 90_000, reports: 50_000, problem: tooFewBytes},
		"a list that outlasts the ages": {maxAge: 10 * time.Second, slowest: 6 * time.Second, want: pipeline.Upkeep{Stale: ago(5000), Pushed: ago(32_000)}, problem: tooShortAnAge},
	} {
		p := intervalsFor(c.maxAge, 64_000)
		c.want.Every = p.checkpoint
		got, problem := p.retention(now, load{snapshot: c.snapshot, reports: c.reports, slowest: c.slowest, gone: gone, filledBy: ago})
		if got != c.want || problem != c.problem {
			t.Errorf("%s: got %+v and %q, want %+v and %q", name, got, problem, c.want, c.problem)
		}
	}
}

func TestNoRefreshMakesTheNextOneDue(t *testing.T) {
	p := intervalsFor(0, 1<<20)
	for size := int64(1000); p.canRefresh(size); size += 1000 {
		// The sink answers up to a sixty-fourth of the stream early.
		if after := p.refreshAfter(size); after-p.maxBytes/64 < size+size/4 || after >= p.maxBytes {
			t.Fatalf("a snapshot of %d bytes is refreshed after %d", size, after)
		}
	}
}

func TestWhenAHeartbeatIsDue(t *testing.T) {
	p, written := intervalsFor(0, 0), time.Unix(1_798_192_800, 0)
	later := written.Add(time.Second)
	for name, c := range map[string]struct {
		age  time.Duration
		u    pipeline.Upkeep
		next event.Heartbeat
		due  bool
	}{
		"nothing new":       {age: 28 * time.Second, u: pipeline.Upkeep{Stale: written}},
		"its time":          {age: 29 * time.Second, due: true},
		"half-way out":      {u: pipeline.Upkeep{Stale: later}, due: true},
		"purged":            {u: pipeline.Upkeep{Gone: later}, due: true},
		"pushed out":        {u: pipeline.Upkeep{Pushed: later}, due: true},
		"an error":          {next: event.Heartbeat{Error: "x"}, due: true},
		"a warning":         {next: event.Heartbeat{Warnings: []string{"x"}}, due: true},
		"a rejected reload": {next: event.Heartbeat{ReloadError: "x"}, due: true},
		"a waiting source":  {next: event.Heartbeat{Waiting: []event.Waiting{{Resource: "x"}}}, due: true},
	} {
		if due := p.beatDue(written.Add(c.age), written, &c.u, &event.Heartbeat{}, &c.next); due != c.due {
			t.Errorf("%s: due is %t", name, due)
		}
	}
}

func TestFailedChecksAreLoggedOnceAndThenWarnedOf(t *testing.T) {
	var log strings.Builder
	checks := checkLog{log: slog.New(slog.NewTextHandler(&log, nil))}
	silent, leaderless := errors.New("no answer"), errors.New("no leader")
	denied := fmt.Errorf("STREAM.INFO: %w", nats.ErrPermissionViolation)
	for i, step := range []struct {
		err          error
		logs, warned string
	}{
		{},
		{err: silent, logs: "no answer"},
		{err: silent},
		{err: silent, warned: "no answer"},
		{err: leaderless, logs: "no leader", warned: "no leader"},
		{err: denied, warned: "STREAM.INFO"},
		{logs: "again"},
		{err: silent, logs: "no answer"},
	} {
		log.Reset()
		warning := checks.note(step.err)
		for _, pair := range [][2]string{{log.String(), step.logs}, {warning, step.warned}} {
			if !strings.Contains(pair[0], pair[1]) || pair[1] == "" && pair[0] != "" {
				t.Errorf("step %d gives %q, want %q", i, pair[0], pair[1])
			}
		}
	}
}
