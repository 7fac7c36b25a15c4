// Command subscriber is a user's program. The tests build it twice, with the released consumer
// package and with today's, so it may use only released names.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
)

var (
	url     = flag.String("url", "", "the NATS server")
	user    = flag.String("user", "", "the NATS user, whose password is its name")
	tenant  = flag.String("tenant", "", "the one namespace that the user may read")
	durable = flag.String("durable", "", "subscribe under this name; without it, print a Mirror's changes")
	journal = flag.String("journal", "", "the file to which the durable's handler appends")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if *url == "" {
		return errors.New("-url is required")
	}
	conn, err := nats.Connect(*url, nats.UserInfo(*user, *user), nats.CustomInboxPrefix("_INBOX_"+*user), nats.Timeout(time.Minute))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	selection := consumer.Selection{Sources: []string{"configmaps"}}
	if *tenant != "" {
		selection.Namespaces, selection.Tenant = []string{*tenant}, true
	}
	if *durable == "" {
		return consumer.NewMirror(js, selection, printChange).Run(ctx)
	}
	fmt.Println("subscribing")
	return consumer.Subscribe(ctx, js, consumer.Subscription{Selection: selection, Durable: *durable}, handle)
}

type configMap struct{ Data map[string]string }

func printChange(change consumer.Change[configMap]) {
	value, err := change.Item.Value()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(change.Action, change.Item.Key.Name, len(value.Data["text"]))
}

// handle appends each object's name to the journal, which so has the order in which all the programs
// that share it did their work. On two names it goes wrong once, in whichever program gets there first.
func handle(_ context.Context, e consumer.Event) error {
	if !e.Type.Puts() {
		return nil
	}
	// Work that takes a moment gives another program the chance to overtake.
	time.Sleep(5 * time.Millisecond)
	switch name := e.Key.Name; {
	case name == "fail" && firstTime(name):
		return errors.New("failing on purpose")
	case name == "crash" && firstTime(name):
		os.Exit(3)
	}
	file, err := os.OpenFile(*journal, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, e.Key.Name)
	return errors.Join(err, file.Close())
}

func firstTime(name string) bool { return os.Mkdir(*journal+"."+name, 0o700) == nil }
