package collector

import (
	"context"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

func TestALargeHeapMakesLittleGarbage(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 10 << 20: 100, 40 << 20: 50, 1 << 30: 25} {
		if got := collectorPercent(live); got != want {
			t.Errorf("%d live bytes give %d%%, want %d%%", live, got, want)
		}
	}
}

func TestGOGCOverridesTheCollector(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(123))
	ballast := make([]byte, 200<<20)
	runtime.GC()
	for setting, want := range map[string]int{"": gcLeast, "123": 123} {
		t.Setenv("GOGC", setting)
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			Tune(ctx)
		})
		if got := debug.SetGCPercent(123); got != want {
			t.Errorf("with GOGC=%q the setting is %d, want %d", setting, got, want)
		}
	}
	runtime.KeepAlive(ballast)
}
