package plan

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

const (
	// fastPoll is the time between readings of discovery while a CRD that could matter may be changing, and slowPoll otherwise.
	fastPoll, slowPoll = 1500 * time.Millisecond, time.Minute
	// settleTime is how long a ready API server must leave out a resource before it counts as gone.
	settleTime = 2500 * time.Millisecond
	// namespaceWait is how long a new config waits for the first list of namespaces.
	namespaceWait = 5 * time.Second
)

// Resolve makes one plan. It returns a [*config.Error] if the config does not fit the cluster.
// If the namespaces cannot be listed, the sources that select them are in Waiting.
func Resolve(ctx context.Context, kube *rest.Config, cfg *config.Config) (Plan, error) {
	reader, err := catalog.NewReader(kube, 0)
	if err != nil {
		return Plan{}, err
	}
	in := inputs{config: cfg}
	if in.catalog, err = reader.Read(ctx); err != nil {
		return Plan{}, err
	}
	if selectsNamespaces(cfg) {
		client, err := namespaceClient(kube)
		if err != nil {
			return Plan{}, err
		}
		in.namespaces.labels, _, in.namespaces.err = listNamespaces(ctx, client)
	}
	out := build(in)
	if err := out.err(); err != nil {
		return Plan{}, err
	}
	return out.plan, nil
}

type follower struct {
	plans    func(Plan)
	reloaded func(error)
	log      *slog.Logger

	reader        *catalog.Reader
	discovery     retryLog
	client        metadata.ResourceInterface
	watcher       *namespaceWatcher // nil while no source selects namespaces
	schemaChecker *schemaChecker
	definitions   definitions
	in            inputs // its config is nil until the first plan
	// complete says that in.catalog came from an API server that had finished
	// starting. wasComplete says the same of the running plan's catalog.
	complete, wasComplete bool
}

// Follow calls plans as soon as discovery answers, and again whenever the plan changes.
// It retries for ever, and returns nil when ctx ends. If the first config does not fit
// the cluster it returns a [*config.Error]. Of each later one it tells reloaded: nil if it
// now runs, or why the one before runs on. Both functions are called from this goroutine.
// configs must not be closed.
func Follow(ctx context.Context, kube *rest.Config, first *config.Config, configs <-chan *config.Config,
	plans func(Plan), reloaded func(error), log *slog.Logger,
) (err error) {
	f := &follower{plans: plans, reloaded: reloaded, log: log}
	if f.reader, err = catalog.NewReader(kube, settleTime); err != nil {
		return err
	}
	if f.client, err = namespaceClient(kube); err != nil {
		return err
	}
	if f.definitions.client, err = metadata.NewForConfig(kube); err != nil {
		return err
	}
	f.definitions.changed = make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(ctx)
	defer f.definitions.workers.Wait()
	defer cancel()
	f.discovery = retryLog{log: f.log, about: "reading the API server's resources"}
	defer f.stopNamespaces()
	if f.schemaChecker, err = startSchemaChecker(ctx, kube); err != nil {
		return err
	}
	defer f.schemaChecker.stop()

	var next *config.Config
	for f.discover(ctx); f.in.catalog == nil; f.discover(ctx) {
		select {
		case <-ctx.Done():
			return nil
		case next = <-configs:
		case <-time.After(fastPoll):
		}
	}
	if err := f.adopt(ctx, first); err != nil || ctx.Err() != nil {
		return err
	}
	if next != nil {
		f.reload(ctx, next)
	}
	f.follow(ctx, configs)
	return nil
}

func (f *follower) follow(ctx context.Context, configs <-chan *config.Config) {
	for polled := time.Now(); ; {
		var namespacesChanged <-chan struct{}
		if f.watcher != nil {
			namespacesChanged = f.watcher.changed
		}
		select {
		case <-ctx.Done():
			return
		case cfg := <-configs:
			f.discover(ctx)
			f.rebuild() // first, so that changes in the cluster are not attributed to the reload
			f.reload(ctx, cfg)
		case <-f.definitions.changed:
		case <-namespacesChanged:
			f.rebuild()
		case <-f.schemaChecker.changed:
			f.rebuild()
		case <-time.After(f.interval(ctx) - time.Since(polled)):
			if f.discover(ctx) {
				f.rebuild()
			}
			polled = time.Now()
		}
	}
}

// discover reads discovery, and reports whether the catalog has changed. An error leaves it as it is.
func (f *follower) discover(ctx context.Context) bool {
	latest, err := f.reader.Read(ctx)
	if ctx.Err() != nil {
		return false
	}
	f.discovery.note(err)
	if err != nil || latest == f.in.catalog {
		return false
	}
	for version, why := range latest.Failed {
		if f.in.catalog == nil || f.in.catalog.Failed[version] != why {
			f.log.Warn("discovery of a group fails; its feeds stay as they are", "group", version.String(), "error", why)
		}
	}
	f.in.catalog, f.complete = latest, latest.Unsettled == "" || f.reader.Ready(ctx)
	return true
}

// interval is slow only if no CRD is about to change the plan. A CRD's group has a dot.
func (f *follower) interval(ctx context.Context) time.Duration {
	custom := slices.ContainsFunc(f.in.running.Sources, func(s Source) bool { return strings.Contains(s.Resource.GVR.Group, ".") })
	wild := slices.ContainsFunc(f.in.config.Sources, func(s config.Source) bool { return catalog.ParseName(s.Resource).IsWildcard() })
	if (custom || wild || len(f.in.running.Waiting) > 0) && !f.definitions.quiet(ctx) || !f.reader.Settled() {
		return fastPoll
	}
	return slowPoll
}

func (f *follower) reload(ctx context.Context, cfg *config.Config) {
	err := f.adopt(ctx, cfg)
	if ctx.Err() == nil {
		f.reloaded(err)
	}
	if !selectsNamespaces(f.in.config) {
		f.stopNamespaces()
	}
}

// adopt makes cfg the running config, unless it does not fit the cluster.
func (f *follower) adopt(ctx context.Context, cfg *config.Config) error {
	if selectsNamespaces(cfg) && f.watcher == nil {
		f.watcher = watchNamespaces(ctx, f.client, f.log)
		select {
		case <-f.watcher.changed:
		case <-time.After(namespaceWait):
		case <-ctx.Done():
			return nil
		}
	}
	out := f.build(cfg)
	if err := out.err(); err != nil {
		return err
	}
	f.announce(cfg, out, byConfig)
	return nil
}

func (f *follower) rebuild() { f.announce(f.in.config, f.build(f.in.config), byCluster) }

func (f *follower) build(cfg *config.Config) outcome {
	in := f.in
	in.config, in.schemaFindings = cfg, f.schemaChecker.latest.Load()
	if f.watcher != nil {
		in.namespaces = f.watcher.current()
	}
	return build(in)
}

func (f *follower) announce(cfg *config.Config, out outcome, why cause) {
	before, isFirst := f.in.running, f.in.config == nil
	markCreated(&out.plan, before, f.wasComplete, why, time.Now())
	f.in.config, f.in.running, f.in.held, f.wasComplete = cfg, out.plan, out.resolved, f.complete
	f.schemaChecker.ask(cfg, out)
	for _, w := range out.plan.Waiting {
		if !slices.Contains(before.Waiting, w) {
			f.log.Warn("a source is waiting", "resource", w.Resource, "reason", w.Reason)
		}
	}
	if isFirst || !out.plan.same(before) {
		f.plans(out.plan)
	}
}

func (f *follower) stopNamespaces() {
	if f.watcher != nil {
		f.watcher.stop()
		f.watcher = nil
	}
}

func selectsNamespaces(cfg *config.Config) bool {
	return slices.ContainsFunc(cfg.Sources, func(s config.Source) bool { return s.NamespaceSelector != nil })
}
