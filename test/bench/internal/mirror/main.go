// Mirror fills a consumer.Mirror, prints its object count, and runs on.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubewake/kubewake/consumer"
)

func main() {
	url := flag.String("nats", "", "the server")
	cluster := flag.String("cluster", "", "the bridge's cluster name")
	source := flag.String("source", "pods", "what to mirror")
	flag.Parse()
	log.Fatal(run(*url, *cluster, *source))
}

func run(url, cluster, source string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	mirror := consumer.NewMirror[corev1.Pod](js, consumer.Selection{Cluster: cluster, Sources: []string{source}}, nil)
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return mirror.Run(ctx) })
	group.Go(func() error {
		if err := mirror.WaitForSync(ctx); err != nil {
			return err
		}
		now := time.Now()
		_, err := fmt.Println(now.UnixNano(), len(mirror.List()))
		return err
	})
	return group.Wait()
}
