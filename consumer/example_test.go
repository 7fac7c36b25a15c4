package consumer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
)

// In these examples js is a jetstream.JetStream, and the bridge of the cluster "prod" has published the pods of a shop.

func ExampleSubscribe() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	pods := consumer.Subscription{
		Selection: consumer.Selection{Cluster: "prod", Sources: []string{"pods"}},
		Durable:   "printer",
	}
	err := consumer.Subscribe(ctx, js, pods, func(_ context.Context, e consumer.Event) error {
		fmt.Println(e.Type, e.Key)
		if e.Type == event.TypeResyncEnd {
			stop()
		}
		return nil
	})
	if err != nil {
		log.Print(err)
	}
	// Output:
	// io.kubewake.object.snapshot prod/pods/shop/db
	// io.kubewake.object.snapshot prod/pods/shop/web
	// io.kubewake.resync.end prod/pods
}

func ExampleMirror() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	type pod struct {
		Status struct{ Phase string }
	}
	pods := consumer.NewMirror(js, consumer.Selection{Cluster: "prod", Sources: []string{"pods"}}, func(c consumer.Change[pod]) {
		fmt.Println(c.Action, c.Item.Key.Name)
	})
	go pods.Run(ctx) //nolint:errcheck // WaitForSync and Status report its error.
	if err := pods.WaitForSync(ctx); err != nil {
		log.Print(err)
		return
	}

	if item, ok := pods.Get(consumer.Key{Namespace: "shop", Name: "web"}); ok {
		web, err := item.Value()
		fmt.Println(web.Status.Phase, err)
	}
	// Output:
	// added db
	// added web
	// Running <nil>
}

// versions is the smallest Store: it knows which objects exist.
type versions map[consumer.Key]string

func (v versions) Versions(context.Context) (map[consumer.Key]string, error) { return v, nil }

func (v versions) Apply(_ context.Context, updates []consumer.Update) error {
	for _, u := range updates {
		fmt.Println(u.Action, u.Key)
		if u.Action.Removes() {
			delete(v, u.Key)
		} else {
			v[u.Key] = u.Version
		}
	}
	return nil
}

func ExampleReconciler() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	store := versions{{Cluster: "prod", Source: "pods", Namespace: "shop", Name: "old"}: "from an earlier run"}
	reconciler := consumer.NewReconciler(js, consumer.Selection{Cluster: "prod"}, store)
	go reconciler.Run(ctx) //nolint:errcheck // WaitForSync and Status report its error.
	if err := reconciler.WaitForSync(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// added prod/pods/shop/db
	// added prod/pods/shop/web
	// swept prod/pods/shop/old
}
