package check

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

var (
	wide   = history.View{Tiers: []string{"web", "api"}, Colours: []string{"red"}, Keep: []string{"size"}, SkipUnchanged: true, Previous: true}
	narrow = history.View{Tiers: []string{"web"}}
	off    = history.View{Off: true}

	cluster = changes(
		"a a1 web red 1 x",    // 1
		"b.v1 b1 web red 1 x", // 2
		"c c1 api red 1 x",    // 3
		"q q1 web red 1 x",    // 4: never changes again
		"a a1 web red 2 x",    // 5
		"a a1 web red 2 y",    // 6: projected away
		"d d1 web red 1 x",    // 7
		"a a1 web red 3 y",    // 8
		"b.v1 b1 db red 1 x",  // 9: leaves the selector
		"d d1 web blue 1 x",   // 10: fails the filter
		"e e1 web red 1 x",    // 11
		"e e1 gone",           // 12
		"f f1 web red 1 x",    // 13
		"g g1 web red 1 x",    // 14
		"a a1 gone",           // 15: the gap starts
		"a a2 web red 1 x",    // 16
		"c c1 api red 2 x",    // 17
		"f f1 db red 1 x",     // 18
		"g g1 gone",           // 19
		"c c1 api red 3 x",    // 20: the gap ends
		"a a2 web red 2 x",    // 21
		"a a2 web red 2 y",    // 22: projected away
		"a a2 web red 2 z",    // 23
	)

	good = script{
		"claim",
		"begin initial full", "snapshot 1", "snapshot 2", "snapshot 3", "snapshot 4 parts", "end 4 gap",
		"modified 5", "added 7", "modified 8 parts", "released 9 selector", "released 10 filter",
		"added 11", "deleted 12", "added 13", "added 14",
		"begin expired diff", "deleted 8 inferred", "added 16 inferred", "modified 17 inferred",
		"claim",
		"begin interval diff", "modified 20 inferred", "released 13 inferred selector", "deleted 14 inferred", "end 20 gap",
		"modified 21",
		"begin requested diff", "end 22",
		"reload",
		"begin config full", "snapshot 22", "snapshot 10", "snapshot 4", "released 20 config", "end 22 gap",
		"modified 23",
	}
)

func run(s script) Report { return Run(s.render(cluster, wide, narrow, off)) }

func wantClean(t *testing.T, r Report) {
	t.Helper()
	for _, v := range r.Violations {
		t.Error(v)
	}
}

func wantFailure(t *testing.T, r Report, check Name, text string) {
	t.Helper()
	if !slices.ContainsFunc(r.Of(check), func(v Violation) bool { return strings.Contains(v.What, text) }) {
		t.Errorf("%s did not report %q; the violations are %v", check, text, r.Violations)
	}
}

func TestRightHistoriesPass(t *testing.T) {
	closing := []string{"reload", "begin closed full", "released 23 closed", "released 10 closed", "released 4 closed", "end 0 gap"}
	for name, s := range map[string]script{
		"every kind of event":          good,
		"a full resync after a crash":  slices.Concat(good, script{"claim", "begin expired full", "snapshot 23", "snapshot 10", "snapshot 4", "end 23 gap"}),
		"a closed feed":                slices.Concat(good, closing),
		"a retention resync":           slices.Concat(good, script{"begin retention full", "snapshot 23", "snapshot 10", "snapshot 4", "end 23"}),
		"an interrupted config resync": good.with("snapshot 10", "claim", "begin config full", "snapshot 22", "snapshot 10"),
		"the floor removes what retention took": slices.Concat(good[:slices.Index(good, "begin expired diff")],
			script{"wait", "claim", "begin stream-loss full", "snapshot 23", "snapshot 20", "snapshot 4", "end 23 gap"}),
		"the floor removes what was purged": slices.Concat(good[:slices.Index(good, "begin expired diff")],
			script{"purge", "claim", "begin stream-loss full", "snapshot 23", "snapshot 20", "snapshot 4", "end 23 gap"}),
	} {
		t.Run(name, func(t *testing.T) { wantClean(t, run(s)) })
	}
}

// watchEvents returns the lines of the good script that are events from a watch.
func watchEvents() []string {
	return slices.DeleteFunc(slices.Clone(good), func(line string) bool {
		return !slices.Contains([]string{"added", "modified", "deleted", "released"}, strings.Fields(line)[0]) ||
			strings.Contains(line, "inferred") || strings.Contains(line, "config")
	})
}

func TestEveryDroppedEventFails(t *testing.T) {
	for _, line := range watchEvents() {
		// Just before a gap resync, a missing change is part of the gap.
		if line != "added 14" {
			t.Run(line, func(t *testing.T) {
				wantFailure(t, run(good.with(line)), NoSilentGap, "revision "+strings.Fields(line)[1])
			})
		}
	}
}

func TestEveryRepeatedEventFails(t *testing.T) {
	for i, line := range good {
		if strings.ContainsAny(line, "0123456789") && !strings.HasPrefix(line, "end") {
			t.Run(line, func(t *testing.T) { wantFailure(t, run(slices.Insert(slices.Clone(good), i, line)), Once, "") })
		}
	}
}

func TestEverySwapFails(t *testing.T) {
	events := watchEvents()
	for i, first := range events {
		for _, second := range events[i+1:] {
			s := slices.Clone(good)
			s[slices.Index(good, first)], s[slices.Index(good, second)] = second, first
			t.Run(first+" and "+second, func(t *testing.T) { wantFailure(t, run(s), Order, "follows revision") })
		}
	}
}

func TestWrongEventsFail(t *testing.T) {
	for _, c := range []struct {
		name   string
		script script
		check  Name
		text   string
	}{
		{"a relabel as a delete", good.with("released 9 selector", "deleted 9"), NoFalseDelete, "still existed"},
		{"a filtered object as a delete", good.with("released 10 filter", "deleted 10"), NoFalseDelete, "filter"},
		{"a relabel in a gap as a delete", good.with("released 13 inferred selector", "deleted 13 inferred"), NoFalseDelete, "still existed"},
		{"a partial list as a delete", good.with("end 20 gap", "deleted 4 inferred", "end 20 gap"), NoFalseDelete, "still existed"},
		{"a config change as a delete", good.with("released 20 config", "deleted 20 inferred"), NoFalseDelete, "config resync"},
		{"a config resync forgotten", good.with("snapshot 10", "claim", "begin expired full"), NoFalseDelete, "replaces a config"},
		{"a delete as a release", good.with("deleted 12", "released 12 selector"), NoSilentGap, "should be object.deleted"},
		{"a delete in a gap as a release", good.with("deleted 14 inferred", "released 14 inferred selector"), NoSilentGap, "should be object.deleted"},
		{"a gap that is denied", good.with("end 20 gap", "end 20"), NoSilentGap, "gap is false"},
		{"a new UID as a change", good.with("deleted 8 inferred").with("added 16 inferred", "modified 16 inferred"), NoSilentGap, "new UID"},
		{"a change as a snapshot", good.with("begin interval diff", "begin interval full").with("modified 20 inferred", "snapshot 20"), NoSilentGap, "should be object.modified"},
		{"an unchanged form", good.with("added 7", "modified 6", "added 7"), Once, "changes nothing"},
		{"a snapshot in a diff", good.with("end 22", "snapshot 4", "end 22"), Once, "no news"},
		{"a snapshot with no resync", good.with("added 7", "snapshot 7"), Once, "outside a resync"},
		{"a purged object as news", slices.Concat(good, script{"purge", "begin retention full", "added 4 inferred"}), Once, "no news"},
		{"a watch from before the list", good.with("modified 21", "modified 20", "modified 21"), Once, "repeats what a list"},
		{"a config resync with no reload", good.with("reload"), Once, "had not changed"},
		{"a list from the past", good.with("end 22", "end 20"), Order, "a list at revision 20"},
		{"a watch event inside a resync", good.with("modified 20 inferred", "modified 20"), Order, "inside a resync"},
		{"no inferred delete", good.with("deleted 14 inferred"), Convergence, "still has"},
		{"no inferred change", good.with("modified 20 inferred"), Convergence, "the cluster revision 20"},
		{"no snapshot", good.with("snapshot 10"), Convergence, "lacks shop/d"},
		{"no release", good.with("released 20 config"), Convergence, "only the floor"},
		{"a listed object released", good.with("end 20 gap", "released 4 inferred selector", "end 20 gap"), Convergence, "which the list has"},
		{"an object outside the selector", good.with("snapshot 10", "snapshot 10", "snapshot 9"), Convergence, "not in a list"},
		{"the wrong reason", good.with("released 10 filter", "released 10 selector"), Convergence, "gives the reason"},
		{"a reload ignored", good[:slices.Index(good, "reload")+1], Convergence, "lacks shop/d"},
		{"a resync left open", good.with("end 22 gap").with("modified 23"), Convergence, "never ended"},
		{"a full resync forgotten", good.with("begin expired diff", "begin expired full"), Convergence, "replaces a full"},
		{"a feed closed unasked", slices.Concat(good, script{"begin closed full", "end 0 gap"}), Convergence, "no config called for"},
		{"a feed that never starts", script{"claim"}, Convergence, "lacks"},
	} {
		t.Run(c.name, func(t *testing.T) { wantFailure(t, run(c.script), c.check, c.text) })
	}
}

func TestWrongMessagesFail(t *testing.T) {
	// at finds the first message whose body has a text.
	at := func(h *history.History, text string) int {
		return slices.IndexFunc(h.Messages, func(m history.Message) bool { return strings.Contains(m.Body, text) })
	}
	replace := func(in, old, with string) func(*history.History) {
		return func(h *history.History) {
			m := &h.Messages[at(h, in)]
			m.Body = strings.Replace(m.Body, old, with, 1)
		}
	}
	const d1, e1 = `"uid":"d1"`, `"uid":"e1"`
	for _, c := range []struct {
		name  string
		edit  func(*history.History)
		check Name
		text  string
	}{
		{"a deposed writer", func(h *history.History) { h.Messages = append(h.Messages, h.Messages[0]) }, OneWriter, "after the claim"},
		{"no claim", func(h *history.History) { h.Messages[at(h, "replica-2")].Epoch = h.Messages[0].Epoch }, OneWriter, "no claim"},
		{"a shared epoch", func(h *history.History) { h.Messages[at(h, "replica-2")].Epoch = h.Messages[0].Epoch }, OneWriter, "share epoch"},
		{"a resend", func(h *history.History) { h.Messages = slices.Insert(h.Messages, 3, h.Messages[2]) }, Once, "the id"},
		{"a lost message", func(h *history.History) { h.Messages = slices.Delete(h.Messages, 2, 3) }, NoSilentGap, "counter jumps"},
		{"a hole in the recording", func(h *history.History) { h.Messages = slices.Delete(h.Messages, 2, 3) }, Format, "recording jumps"},
		{"snapshots swapped", func(h *history.History) { h.Messages[2], h.Messages[3] = h.Messages[3], h.Messages[2] }, Order, "the sequence"},
		{"a delete before its time", func(h *history.History) { h.Messages[at(h, "object.deleted")].Horizon = 11 }, NoFalseDelete, "still existed"},
		{"an object aged out", func(h *history.History) { h.Samples = []history.Sample{{First: 4, Last: 9}} }, WholeState, "shop/a"},
		{"a part aged out", func(h *history.History) { h.Samples = []history.Sample{{First: 7, Last: 20}} }, WholeState, "shop/q"},
		{"a wrong digest", func(h *history.History) { h.Messages[at(h, d1)].Digest = "0000000000000000" }, Convergence, "digest"},
		{"a wrong count", replace("resync.end", `"count":4`, `"count":5`), Convergence, "says 5 objects"},
		{"a wrong floor", replace("resync.end", `"floor":"0000000000001`, `"floor":"0000000000000`), Convergence, "the floor is"},
		{"a wrong body", replace(e1, `"size":"1"`, `"size":"9"`), Convergence, "does not carry"},
		{"a field not projected", replace(e1, `"size":"1"`, `"size":"1","status":"x"`), Convergence, "does not carry"},
		{"a wrong previous", replace("previous", `"size":"1"`, `"size":"9"`), Convergence, "data.previous"},
		{"an invented UID", func(h *history.History) { h.Changes[6].UID = "other" }, Convergence, "never happened"},
		{"a damaged part", replace("data_base64", `"data_base64":"ey`, `"data_base64":"eX`), Format, "SHA-256"},
		{"a wrong subject", func(h *history.History) { h.Messages[2].Subject += "x" }, Format, "belongs on"},
		{"an unknown feed", func(h *history.History) { h.Feeds = nil }, Convergence, "never had"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := good.render(slices.Clone(cluster), wide, narrow)
			c.edit(h)
			wantFailure(t, Run(h), c.check, c.text)
		})
	}
}

// An object that left the selector and never came back may be reported either way.
func TestRelabelThenDelete(t *testing.T) {
	truth := changes("a a1 web red 1 x", "a a1 db red 1 x", "a a1 gone")
	for _, removal := range []string{"released 2 selector", "deleted 2"} {
		wantClean(t, Run(script{"claim", "begin initial full", "snapshot 1", "end 1 gap", removal}.render(truth, narrow)))
	}
}

func TestAReturnAfterADeleteFails(t *testing.T) {
	truth := changes("a a1 web red 1 x", "a a1 db red 1 x", "a a1 web red 1 x", "a a1 gone")
	right := script{"claim", "begin initial full", "snapshot 1", "end 1 gap", "released 2 selector", "added 3", "deleted 4"}
	wantClean(t, Run(right.render(truth, narrow)))
	for _, wrong := range []script{
		right.with("released 2 selector", "deleted 2"),
		right.with("released 2 selector", "begin expired diff", "deleted 1 inferred", "end 2 gap"),
	} {
		wantFailure(t, Run(wrong.render(truth, narrow)), NoFalseDelete, "follows the deletion")
	}
}

func TestAFirstListIsNewsOnlyIfItsObjectsAreYoungerThanTheStream(t *testing.T) {
	truth := changes("a a1 web red 1 x", "b b1 web red 1 x")
	crashed := script{"claim", "begin initial full", "added 1 inferred", "claim", "begin initial full", "snapshot 1", "added 2 inferred", "end 2 gap"}
	young := func(s script) Report {
		h := s.render(truth, narrow)
		h.Messages[0].Horizon = 0
		return Run(h)
	}
	wantClean(t, young(crashed))
	wantFailure(t, young(crashed.with("snapshot 1", "added 1 inferred")), Once, "no news")
	wantFailure(t, young(crashed.with("added 2 inferred", "added 2")), Order, "inside a resync")
	wantFailure(t, Run(crashed.render(truth, narrow)), Once, "no news")
}

func TestCoverage(t *testing.T) {
	h := good.render(cluster, wide, narrow)
	after := func(line string) time.Time {
		return start.Add(time.Duration(slices.Index(good, line)+1)*time.Second + time.Millisecond)
	}
	enough := Demand{Changes: 23, Watched: 11, Faults: 4, MidResync: 2, Epochs: 2, Types: []string{"inferred deleted", "part"}}
	if err := Run(h).Coverage.Meets(enough); err == nil || !strings.Contains(err.Error(), "0 faults, and") {
		t.Errorf("a run with no fault: %v", err)
	}
	for _, line := range []string{"snapshot 2", "end 4 gap", "added 16 inferred", "modified 23"} {
		h.Faults = append(h.Faults, history.Fault{Kind: "kill", At: after(line)})
	}
	c := Run(h).Coverage
	if err := c.Meets(enough); err != nil || c.MidResync["kill"] != 2 || c.Interrupted != 1 {
		t.Errorf("%v in\n%s", err, c)
	}
	for _, more := range []Demand{{Changes: 24}, {Watched: 12}, {Faults: 5}, {MidResync: 3}, {Epochs: 3}, {Types: []string{"inferred snapshot"}}} {
		if c.Meets(more) == nil {
			t.Errorf("the run meets %+v", more)
		}
	}
}

func TestSavedHistoryGetsTheSameVerdict(t *testing.T) {
	h := good.with("added 7").render(cluster, wide, narrow)
	path := filepath.Join(t.TempDir(), "history.json.gz")
	if err := h.Save(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := history.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if want, got := Run(h).Violations, Run(loaded).Violations; len(want) == 0 || !slices.Equal(want, got) {
		t.Errorf("saved: %v\nloaded: %v", want, got)
	}
}
