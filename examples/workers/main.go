// Command workers handles the changes of the cluster "local" side by side, and keeps each object's order.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
)

// isChange leaves out snapshots and markers.
func isChange(e consumer.Event) bool {
	return e.Type == event.TypeAdded || e.Type == event.TypeModified || e.Type.Removes()
}

func work(ctx context.Context, js jetstream.JetStream) error {
	sub := consumer.Subscription{Durable: "workers", Start: consumer.FromNow(), Workers: 16}
	return consumer.Subscribe(ctx, js, sub, func(_ context.Context, e consumer.Event) error {
		if isChange(e) {
			fmt.Println(e.ChangeID(), e.Subject, e.Ref.ResourceVersion)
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
	log.Fatal(work(context.Background(), js))
}
