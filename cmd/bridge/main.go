// Command bridge is shipped as kubewake. It turns the Kubernetes watch API into
// a durable, ordered event log on NATS JetStream, and reads that log back.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// duplicateWindow is how long after the first signal another counts as a duplicate: timeout(1)
// and other wrappers signal both the process and its group.
const duplicateWindow = 250 * time.Millisecond

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	status := make(chan int, 1)
	go func() { status <- execute(ctx, os.Args[1:], os.Stdout, os.Stderr) }()

	// The first signal asks the command to finish. Another interrupt does not wait for it.
	var first time.Time
	for {
		select {
		case code := <-status:
			os.Exit(code)
		case sig := <-signals:
			if first.IsZero() {
				first = time.Now()
				stop()
			} else if sig == os.Interrupt && time.Since(first) > duplicateWindow {
				os.Exit(exitFailed)
			}
		}
	}
}
