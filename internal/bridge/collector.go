package bridge

import (
	"os"
	"runtime/debug"
)

// How far the heap may grow past what is live, in percent. Go's default is 100.
const (
	// The live heap is small and quick to mark, so collecting often costs little.
	gcRunning = 50
	// Reading the stream's records makes much garbage while nothing is being published.
	gcClaiming = 200
)

// setCollector does nothing if the operator has set GOGC.
func setCollector(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}
