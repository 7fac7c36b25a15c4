// Package collector keeps a service's memory close to what it holds.
package collector

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/kubewake/kubewake/internal/wait"
)

// The heap may grow past what is live by about maxGarbage, and within these percentages. Go's default is 100.
// A large heap is mostly the index, which has no pointers, so collecting it often costs little.
const (
	maxGarbage      = 20 << 20
	gcLeast, gcMost = 25, 100
)

func collectorPercent(live uint64) int {
	return int(max(gcLeast, min(gcMost, 100*maxGarbage/max(live, 1))))
}

// Tune runs until ctx ends. It does nothing if the operator has set GOGC.
func Tune(ctx context.Context) {
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, gcMost
	for os.Getenv("GOGC") == "" && wait.Sleep(ctx, 200*time.Millisecond) {
		metrics.Read(live)
		if next := collectorPercent(live[0].Value.Uint64()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}
