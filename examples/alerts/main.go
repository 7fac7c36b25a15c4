// Command alerts prints one line for each new Warning Event, and one for each container that starts to crash-loop.
// It reads the sources "events" and "pods" of the cluster "local".
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
)

// object has the fields that matter here, of an Event or a Pod.
type object struct {
	Type, Reason, Message string
	Status                struct{ InitContainerStatuses, ContainerStatuses []container }
}

type container struct {
	Name  string
	State struct{ Waiting struct{ Reason string } }
}

// problems returns an event's alerts, each under a key that stays the same for as long as the problem does.
func problems(e consumer.Event, o object) map[string]string {
	found := map[string]string{}
	if e.Key.Source == "events" && e.Type == event.TypeAdded && o.Type == "Warning" {
		found[e.Ref.UID] = fmt.Sprintf("warning in %s: %q: %q", e.Ref.Namespace, o.Reason, o.Message)
	}
	for _, c := range append(o.Status.InitContainerStatuses, o.Status.ContainerStatuses...) {
		if c.State.Waiting.Reason == "CrashLoopBackOff" {
			found[e.Ref.UID+"."+c.Name] = fmt.Sprintf("crash loop in %s: %q", e.Subject, c.Name)
		}
	}
	return found
}

func alertOnce(ctx context.Context, sent jetstream.KeyValue, key, text string) error {
	if _, err := sent.Get(ctx, key); !errors.Is(err, jetstream.ErrKeyNotFound) {
		return err
	}
	fmt.Println(text)
	_, err := sent.Put(ctx, key, nil)
	return err
}

func run(ctx context.Context) error {
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	sent, err := js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "alerts", TTL: 24 * time.Hour})
	if err != nil {
		return err
	}
	sub := consumer.Subscription{
		Selection: consumer.Selection{Sources: []string{"events", "pods"}},
		Durable:   "alerts",
		Start:     consumer.FromNow(),
	}
	return consumer.Subscribe(ctx, js, sub, func(ctx context.Context, e consumer.Event) error {
		if e.Type != event.TypeAdded && e.Type != event.TypeModified {
			return nil
		}
		var o object
		if err := json.Unmarshal(e.Object, &o); err != nil {
			log.Printf("skipping %q: %v", e.Key, err) // A retry would fail the same way.
			return nil
		}
		for key, text := range problems(e, o) {
			if err := alertOnce(ctx, sent, key, text); err != nil {
				return err
			}
		}
		return nil
	})
}

func main() { log.Fatal(run(context.Background())) }
