// Command bridge is shipped as kubewake. It turns the Kubernetes watch API into
// a durable, ordered event log on NATS JetStream, and reads that log back.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	status := make(chan int, 1)
	go func() { status <- execute(ctx, os.Args[1:], os.Stdout, os.Stderr) }()

	// The first signal asks the command to finish. The second does not wait for it.
	for {
		select {
		case code := <-status:
			os.Exit(code)
		case <-signals:
			if ctx.Err() != nil {
				os.Exit(exitFailed)
			}
			stop()
		}
	}
}
