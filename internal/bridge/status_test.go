package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/pipeline"
	"github.com/kubewake/kubewake/sinks/nats"
)

func TestReadiness(t *testing.T) {
	for want, c := range map[string]struct {
		away, unplanned, claiming bool
		queued                    time.Duration
		sinkFailure               string
	}{
		"<nil>":                             {queued: 10 * time.Second, sinkFailure: "an election"},
		"not connected to NATS":             {away: true, unplanned: true},
		"waiting for the API server":        {unplanned: true, claiming: true},
		"claiming the stream":               {claiming: true},
		"commits to the stream are stalled": {queued: time.Minute},
		"commits to the stream are stalled; the log and `kubewake status` have the cause": {queued: time.Minute, sinkFailure: "k8s.c.secrets.ns.name is denied"},
	} {
		s := telemetry.Status{NATSConnected: !c.away, QueuedSince: time.Now().Add(-c.queued)}
		if got := fmt.Sprint(notReady(&s, !c.unplanned, c.claiming, c.sinkFailure)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhichFeedsAreLost(t *testing.T) {
	ids := func(sources ...string) (ids []pipeline.FeedID) {
		for _, source := range sources {
			ids = append(ids, pipeline.FeedID{Source: source})
		}
		return ids
	}
	planned := &plan.Plan{Feeds: []plan.Feed{{Source: "kept"}, {Source: "new"}}}
	for name, c := range map[string]struct {
		past       lastTerm
		streamLost bool
		want       []string
	}{
		"a first term":             {},
		"a feed left no record":    {past: lastTerm{feeds: ids("kept", "purged")}, want: []string{"purged"}},
		"the last term saw a loss": {past: lastTerm{lost: true, feeds: ids("purged")}, want: []string{"kept", "new", "purged"}},
		"the claim saw a loss":     {streamLost: true, want: []string{"kept", "new"}},
	} {
		var got []string
		for id, lost := range c.past.lostFeeds(c.streamLost, ids("kept"), planned) {
			if lost {
				got = append(got, id.Source)
			}
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v are lost, want %v", name, got, c.want)
		}
	}
}

func TestEachWarningIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	p := newPlans(slog.New(slog.NewTextHandler(&log, nil)))
	for _, warnings := range [][]string{{"first"}, {"first", "second"}, nil, {"second"}} {
		p.set(plan.Plan{Warnings: warnings})
	}
	if text := log.String(); strings.Count(text, "first") != 1 || strings.Count(text, "second") != 1 {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestEveryAnswerHasTheWriter(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	b := &bridge{Options: Options{Log: log}, instance: "me", plans: newPlans(log)}
	b.plans.set(plan.Plan{Warnings: slices.Repeat([]string{"a path matches nothing"}, 1000)})
	b.sinkFailure.setError(errors.New("NATS is not storing"))
	b.rejected.setError(errors.New("unknown key"))
	ask := func(request string) (reply jslog.ResyncReply) {
		t.Helper()
		const limit = 8 << 10
		body, err := b.answer([]byte(request), limit)
		if err != nil || len(body) > limit || json.Unmarshal(body, &reply) != nil {
			t.Fatalf("the answer to %q has %d bytes: %v", request, len(body), err)
		}
		if w := reply.Writer; w.Instance != "me" || !strings.HasPrefix(w.Error, "NATS is not storing") || w.ReloadError != "unknown key" || len(w.Warnings) == 0 {
			t.Fatalf("the answer to %q is %s", request, body)
		}
		return reply
	}
	if reply := ask(""); !strings.Contains(reply.Error, "claiming") || reply.Writer.Epoch != "" {
		t.Errorf("before the claim: %+v", reply)
	}

	term := &term{bridge: b, sink: &nats.Sink{}, options: pipeline.WriterOptions{Epoch: 7, ClusterID: "id"}}
	term.writer = pipeline.NewWriter(term.sink, &pipeline.Recovery{}, term.options)
	term.writer.Feed(pipeline.FeedID{Source: "pods", Scope: "_all"})
	term.tooSmall.swap(tooFewBytes)
	b.term.Store(term)
	for request, wantError := range map[string]string{"": "", `{"source":"pods"}`: "", `{"source":"_bridge"}`: "it has pods", "nonsense": "must be empty"} {
		reply := ask(request)
		if !strings.Contains(reply.Error, wantError) || (wantError == "") != (len(reply.Feeds) == 1) {
			t.Errorf("%q gets %+v", request, reply)
		}
		if w := reply.Writer; w.Epoch != "0000000000007" || w.ClusterID != "id" || !strings.Contains(w.Error, tooFewBytes) {
			t.Errorf("%q gets the writer %+v", request, w)
		}
	}
	if stored := b.heartbeat(term); stored.Error != tooFewBytes {
		t.Errorf("a heartbeat that could be stored would say %q", stored.Error)
	}
}
