package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/route/postgres"
	"github.com/kubewake/kubewake/internal/wait"
)

// keepTable waits for the lease of a route's table, and keeps the table equal to the selection until either side fails.
// It needs no position: each session compares the table with the stream.
func (r *runner) keepTable(ctx context.Context, selected log.Reader) error {
	for {
		if err := r.writeTable(ctx, selected); !errors.Is(err, postgres.ErrDeposed) {
			return err
		}
		r.log.Warn("this replica's lease ran out, and another has taken over the table")
	}
}

func (r *runner) writeTable(ctx context.Context, selected log.Reader) error {
	table, err := postgres.Open(ctx, *r.route.Postgres)
	if err != nil {
		return err
	}
	defer table.Close()
	if err := table.Acquire(ctx, fmt.Sprintf("route %s of stream %s", r.route.Name, r.stream.Stream)); err != nil {
		return err
	}
	last, _ := r.store.Progress(ctx, r.route.Name) // The table is kept also where its status cannot be.
	defer r.health.acquired(last)()
	r.health.update(func(c *condition) { c.progress.Syncing = "reading the table" })
	r.log.Info("this replica writes the table")

	table.Clusters = r.route.Clusters
	table.Wrote = func(rows int) {
		r.health.update(func(c *condition) { c.sent, c.progress.LastSuccess = c.sent+uint64(rows), time.Now() })
	}
	reconciler := consumer.NewReconciler(r.stream.JS, consumer.Selection{
		Stream: r.stream.Stream, Prefix: selected.Prefix, Cluster: selected.Cluster, Sources: selected.Sources, Namespaces: selected.Namespaces, Log: r.log,
	}, table)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return reconciler.Run(ctx) })
	group.Go(func() error { return table.Keep(ctx) })
	group.Go(func() error {
		for wait.Sleep(ctx, reportEvery) {
			syncing := ""
			if err := reconciler.Status().Err; err != nil {
				syncing = err.Error()
			} else {
				r.health.setProblem(nil)
			}
			r.health.update(func(c *condition) { c.progress.Syncing = syncing })
		}
		return nil
	})
	return group.Wait()
}
