// Command inventory keeps a SQLite table equal to the objects in a kubewake stream.
//
//	inventory -cluster prod -db inventory.db pods deployments.apps
//	inventory -db inventory.db -list
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "inventory:", err)
		os.Exit(1)
	}
}

func run() error {
	var selection consumer.Selection
	server := flag.String("server", nats.DefaultURL, "NATS `URL`")
	path := flag.String("db", "inventory.db", "SQLite `file`")
	list := flag.Bool("list", false, "print the table and exit")
	flag.StringVar(&selection.Cluster, "cluster", "", "cluster `name` (default local, or all in -stream)")
	flag.StringVar(&selection.Stream, "stream", "", "stream `name` (default KUBEWAKE_<cluster>)")
	flag.StringVar(&selection.Prefix, "prefix", "k8s", "first subject `token`")
	flag.Parse()
	selection.Sources = flag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store, err := openTable(ctx, *path)
	if err != nil {
		return fmt.Errorf("opening %s: %w", *path, err)
	}
	defer store.db.Close()
	if *list {
		return store.print(ctx, os.Stdout)
	}

	conn, err := nats.Connect(*server, nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return consumer.NewReconciler(js, selection, store).Run(ctx)
}
