// Command workers shares the changes of the cluster "local" among four workers, and keeps each object's order.
package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
)

const workers = 4

// isChange leaves out snapshots and markers.
func isChange(e consumer.Event) bool {
	return e.Type == event.TypeAdded || e.Type == event.TypeModified || e.Type.Removes()
}

func work(ctx context.Context, js jetstream.JetStream, n uint32) error {
	sub := consumer.Subscription{Durable: fmt.Sprintf("worker-%d-of-%d", n, workers), Start: consumer.FromNow()}
	return consumer.Subscribe(ctx, js, sub, func(_ context.Context, e consumer.Event) error {
		if isChange(e) && crc32.ChecksumIEEE([]byte(e.Key.String()))%workers == n {
			fmt.Println(n, e.Subject, e.Ref.ResourceVersion)
		}
		return nil
	})
}

func main() {
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		log.Fatal(err)
	}
	failed := make(chan error, workers)
	for n := range uint32(workers) {
		go func() { failed <- work(context.Background(), js, n) }()
	}
	log.Fatal(<-failed)
}
