package check

import (
	"slices"
	"testing"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

func TestARestoreExcusesOnlyWhatItUndid(t *testing.T) {
	truth := changes(
		"a a1 web red 1 x", // 1
		"b b1 web red 1 x", // 2
		"c c1 web red 1 x", // 3
		"c c1 web red 2 x", // 4
		"e e1 web red 1 x", // 5
		"e e1 gone",        // 6: the snapshot
		"a a1 web red 2 x", // 7
		"b b1 gone",        // 8
		"d d1 web red 1 x", // 9
		"restored 6",
		"a a1 web red 3 x", // 7 again
		"b b1 web red 2 x", // 8 again
	)
	before := script{"claim", "begin initial full", "snapshot 1", "snapshot 2", "snapshot 4", "snapshot 5", "end 5 gap", "deleted 6", "modified 7", "deleted 8", "added 9"}
	after := script{"restore 6", "begin rewound full", "modified 1 inferred", "added 2 inferred", "snapshot 4", "deleted held d inferred", "end 6 gap", "modified 7", "modified 8"}
	run := func(after script) Report { return Run(slices.Concat(before, after).render(truth, narrow)) }
	wantClean(t, run(after))
	// A resync that was due already may be the one that meets the restored etcd.
	wantClean(t, run(after.with("begin rewound full", "begin interval diff").with("snapshot 4")))
	for _, c := range []struct {
		name   string
		script script
		check  Name
		text   string
	}{
		{"no resync", script{"restore 6"}, NoSilentGap, "no resync followed"},
		{"a gap that is denied", after.with("end 6 gap", "end 6"), NoSilentGap, "etcd was restored"},
		{"a version from before the snapshot", after.with("snapshot 4", "modified 3 inferred"), Order, "of the same name"},
		{"a UID that was gone before the snapshot", after.with("snapshot 4", "snapshot 4", "added 5 inferred"), NoFalseDelete, "follows the deletion"},
		{"a survivor as a delete", after.with("snapshot 4", "deleted 4 inferred"), NoFalseDelete, "still existed"},
		{"an undone change kept", after.with("modified 1 inferred"), Convergence, "lacks shop/a at revision 1"},
		{"an undone object kept", after.with("deleted held d inferred"), Convergence, "only the floor"},
		{"a later change dropped", after.with("modified 7"), NoSilentGap, "revision 7 is missing"},
		{"a later change repeated", after.with("modified 7", "modified 7", "modified 7"), Once, "published before"},
		{"a second step back", slices.Concat(after, script{"begin rewound full", "modified 1 inferred"}), Order, "of the same name"},
	} {
		t.Run(c.name, func(t *testing.T) { wantFailure(t, run(c.script), c.check, c.text) })
	}
}

func TestRewoundExcusesNothingWithoutARestore(t *testing.T) {
	truth := changes("a a1 web red 1 x", "a a1 gone")
	s := script{"claim", "begin initial full", "snapshot 1", "end 1 gap", "deleted 2", "begin rewound full", "added 1 inferred", "end 1 gap"}
	wantFailure(t, Run(s.render(truth, narrow)), NoFalseDelete, "follows the deletion")
	wantFailure(t, Run(s.render(truth, narrow)), Order, "a list at revision 1")
}

func TestARewoundResyncNeedsACause(t *testing.T) {
	truth := changes("a a1 web red 1 x", "a a1 web red 2 x", "restored 1", "a a1 web red 3 x")
	first, rewound := script{"claim", "begin initial full", "snapshot 1", "end 1 gap"}, script{"begin rewound full", "snapshot 1", "end 1 gap"}
	h := slices.Concat(first, rewound).render(truth[:1], narrow)
	wantFailure(t, Run(h), FalseAlarm, "not restored")
	h.Stalls = []history.Stall{{From: start, To: start.Add(time.Second)}}
	wantClean(t, Run(h))
	h = slices.Concat(first, script{"wait"}, rewound).render(truth[:1], narrow)
	h.Stalls = []history.Stall{{From: start, To: start.Add(time.Second)}}
	wantFailure(t, Run(h), FalseAlarm, "not restored")

	restored := slices.Concat(first, script{"restore 1"}, rewound)
	wantClean(t, Run(slices.Concat(restored, script{"modified 2"}).render(truth, narrow)))
	wantFailure(t, Run(slices.Concat(restored, rewound, script{"modified 2"}).render(truth, narrow)), FalseAlarm, "not restored")
}

var (
	shortLived = changes("a a1 web red 1 x", "a a1 web red 2 x", "b b1 web red 1 x", "b b1 gone", "a a1 web red 3 x")
	cut        = script{"claim", "begin initial full", "snapshot 1", "end 1 gap", "copy", "modified 2", "added 3", "rollback", "claim"}
	retold     = script{"modified 2", "added 3", "deleted 4", "modified 5"}
)

func TestARollbackExcusesOnlyTellingAgain(t *testing.T) {
	run := func(parts ...script) Report { return Run(slices.Concat(parts...).render(shortLived, narrow)) }
	diff := script{"begin expired diff", "modified 5 inferred", "end 5 gap"}
	for _, right := range []Report{
		run(cut, retold),
		run(cut, diff.with("begin expired diff", "begin expired full")),
		run(cut, retold[:2], script{"begin expired diff", "modified 5 inferred", "deleted 3 inferred", "end 5 gap"}),
		run(cut.with("copy", "stop", "copy", "claim"), diff),
	} {
		wantClean(t, right)
		if right.Coverage.Lost < 2 {
			t.Errorf("%d messages count as lost", right.Coverage.Lost)
		}
	}
	wantFailure(t, run(cut, diff), Convergence, "whose message was lost")
	wantFailure(t, run(cut, retold[:1], diff), Convergence, "whose message was lost")
	wantFailure(t, run(cut, retold[2:]), NoSilentGap, "revision 2 is missing")
	wantFailure(t, run(cut.with("copy").with("modified 2", "modified 2", "copy"), retold), Once, "published before")
	wantFailure(t, run(cut[:len(cut)-1], script{"stop"}, retold), Order, "sequences come twice")
	wantFailure(t, run(cut.with("modified 2"), retold), NoSilentGap, "in a tail that was lost")
}
