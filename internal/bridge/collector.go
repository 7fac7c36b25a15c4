package bridge

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/wait"
)

// How far the heap may grow past what is live, in percent. Go's default is 100.
const (
	// The live heap is small and quick to mark, so collecting often costs little.
	gcRunning = 50
	// Reading the stream's records makes much garbage while nothing is being published.
	gcClaiming = 200
)

// claimGarbage bounds what gcClaiming allows, so that a large index needs little more memory at a restart than while it runs.
const claimGarbage = 100 << 20

// setCollector does nothing if the operator has set GOGC.
func setCollector(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// claimPercent returns how far a heap with so many live bytes may grow during a claim.
func claimPercent(live uint64) int {
	return max(gcRunning, int(min(gcClaiming, 100*claimGarbage/max(live, 1))))
}

// relaxCollector suits the collector to a claim, until the returned function is called.
func relaxCollector() (restore func()) {
	ctx, stop := context.WithCancel(context.Background())
	var tuner sync.WaitGroup
	tuner.Go(func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for again := true; again; again = wait.Sleep(ctx, 100*time.Millisecond) {
			metrics.Read(live)
			setCollector(claimPercent(live[0].Value.Uint64()))
		}
	})
	return func() {
		stop()
		tuner.Wait()
		setCollector(gcRunning)
	}
}
