package bridge

import (
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/config/reload"
	"github.com/kubewake/kubewake/internal/wait"
)

// plans holds the newest plan. A standby keeps it fresh too, so that it takes over at once.
type plans struct {
	newest  atomic.Pointer[plan.Plan]
	changed chan struct{}
	log     *slog.Logger
	// warned holds the warnings that have been logged. It is owned by set.
	warned map[string]bool
}

// maxWarned bounds the memory for warnings that have come and gone.
const maxWarned = 10_000

// routesWait is how long the routes wait for the first plan. They need no API server, so one that is down must not stop them.
const routesWait = 10 * time.Second

func newPlans(log *slog.Logger) *plans {
	return &plans{changed: make(chan struct{}, 1), log: log, warned: map[string]bool{}}
}

// set makes a plan the newest, and logs each warning that no plan has had before.
func (p *plans) set(next plan.Plan) {
	if len(p.warned) > maxWarned {
		maps.DeleteFunc(p.warned, func(warning string, _ bool) bool { return !slices.Contains(next.Warnings, warning) })
	}
	for _, warning := range next.Warnings {
		if !p.warned[warning] {
			p.log.Warn("the config may not do what was meant", "warning", warning)
		}
		p.warned[warning] = true
	}
	p.newest.Store(&next)
	signal(p.changed)
}

// await reports whether the first plan came before ctx ended.
func (p *plans) await(ctx context.Context) bool {
	select {
	case <-p.changed:
		return true
	case <-ctx.Done():
		return false
	}
}

// follow turns the config, its reloads and the cluster into plans.
func (b *bridge) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()

	// The routes start with the first plan, so that those of a config that is refused never run.
	applyRoutes, err := b.Routes.Prepare(b.Config.Routes)
	if err != nil {
		return err
	}
	startRoutes := sync.OnceFunc(func() { applyRoutes(ctx) })
	watcher.Go(func() {
		if wait.Sleep(ctx, routesWait) {
			startRoutes()
		}
	})
	planned := func(next plan.Plan) {
		startRoutes()
		b.plans.set(next)
	}

	path := b.Input.Path
	if _, err := os.Stat(path); err != nil && len(b.Input.Resources) > 0 {
		path = ""
	}
	configs, verdicts := make(chan *config.Config), make(chan error, 1)
	watcher.Go(func() {
		reload.Watch(ctx, path, func() {
			if err := b.reload(ctx, configs, verdicts); ctx.Err() == nil {
				b.reloaded(err)
			}
		})
	})
	return plan.Follow(ctx, b.rest, b.Config, configs, planned, func(err error) { verdicts <- err }, b.Log)
}

// reload takes the file whole or not at all: the sources change only if the routes can, and the routes only once the sources have.
func (b *bridge) reload(ctx context.Context, configs chan<- *config.Config, verdicts <-chan error) error {
	next, err := config.Load(b.Input)
	if err != nil {
		return err
	}
	applyRoutes, err := b.Routes.Prepare(next.Routes)
	if err != nil {
		return err
	}
	if keys := config.RestartKeys(b.Config, next); len(keys) > 0 {
		b.Log.Warn("these keys have changed, but need a restart to take effect", "keys", strings.Join(keys, ", "))
	}
	select {
	case configs <- next:
	case <-ctx.Done():
	}
	select {
	case err = <-verdicts:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		applyRoutes(ctx)
	}
	return err
}

// reloaded reports a reload's outcome, which is known only once the config has been checked against the cluster.
func (b *bridge) reloaded(err error) {
	b.metrics.Reload(err == nil)
	b.rejected.setError(err)
	if err != nil {
		b.Log.Error("the new config is not usable; the old one runs on", "error", err)
		return
	}
	b.Log.Info("config reloaded")
}
