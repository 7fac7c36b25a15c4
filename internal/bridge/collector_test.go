package bridge

import (
	"runtime/debug"
	"testing"
)

func TestAClaimAllowsLessGrowthToALargerHeap(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 50 << 20: 200, 100 << 20: 100, 200 << 20: 50, 8 << 30: 50} {
		if got := claimPercent(live); got != want {
			t.Errorf("%d live bytes may grow by %d%%, want %d%%", live, got, want)
		}
	}
}

func TestTheCollectorIsStrictAgainAfterAClaimUnlessTheOperatorHasSetIt(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(123))
	for setting, want := range map[string]int{"": gcRunning, "123": 123} {
		t.Setenv("GOGC", setting)
		relaxCollector()()
		if got := debug.SetGCPercent(123); got != want {
			t.Errorf("with GOGC=%q the heap may grow by %d%%, want %d%%", setting, got, want)
		}
	}
}
