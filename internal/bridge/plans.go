package bridge

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/config/reload"
)

// plans holds the newest plan. A standby keeps it fresh too, so that it takes over at once.
type plans struct {
	newest  atomic.Pointer[plan.Plan]
	changed chan struct{}
}

func newPlans() *plans { return &plans{changed: make(chan struct{}, 1)} }

func (p *plans) set(next plan.Plan) {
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

	path := b.Input.Path
	if _, err := os.Stat(path); err != nil && len(b.Input.Resources) > 0 {
		path = ""
	}
	configs := make(chan *config.Config)
	watcher.Go(func() { reload.Watch(ctx, path, func() { b.reload(ctx, configs) }) })
	return plan.Follow(ctx, b.rest, b.Config, configs, b.plans.set, b.reloaded, b.Log)
}

func (b *bridge) reload(ctx context.Context, configs chan<- *config.Config) {
	next, err := config.Load(b.Input)
	if err != nil {
		b.reloaded(err)
		return
	}
	if keys := config.RestartKeys(b.Config, next); len(keys) > 0 {
		b.Log.Warn("these keys have changed, but need a restart to take effect", "keys", strings.Join(keys, ", "))
	}
	select {
	case configs <- next:
	case <-ctx.Done():
	}
}

// reloaded reports a reload's outcome, which is known only once the config has been held against the cluster.
func (b *bridge) reloaded(err error) {
	if b.metrics.Reload(err == nil); err != nil {
		b.Log.Error("the new config is not usable; the old one runs on", "error", err)
		return
	}
	b.Log.Info("config reloaded")
}
