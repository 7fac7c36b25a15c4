// Command subscriber prints the pods of the cluster "local", and then each change.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubewake/kubewake/consumer"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func main() {
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1))
	if err != nil {
		log.Fatal(err)
	}
	js, _ := jetstream.New(nc) // Fails only on a bad option.
	pods := consumer.Subscription{Durable: "hello", Selection: consumer.Selection{Sources: []string{"pods"}}}
	log.Fatal(consumer.Subscribe(context.Background(), js, pods, func(_ context.Context, e consumer.Event) error {
		fmt.Println(e.Type, e.Subject)
		return nil
	}))
}
