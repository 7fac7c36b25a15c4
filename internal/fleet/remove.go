package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/words"
)

// Remove takes a cluster and its messages out of the hub, if confirm returns nil for the question. It never touches the cluster's own stream.
func (f *Fleet) Remove(ctx context.Context, cluster string, confirm func(question string) error) error {
	info, err := f.info(ctx)
	if err != nil {
		return err
	}
	_, messages, err := log.Measure(ctx, f.Stream, log.Span{Filters: []string{f.of(cluster).Subject("*", "*", "*")}})
	if err != nil {
		return err
	}
	if messages == 0 && f.sourceOf(ctx, &info.Config, cluster) == nil {
		// An earlier run may have ended just before its last step.
		return cmp.Or(f.rebuild(ctx), f.unknown(ctx, &info.Config, cluster))
	}
	held := words.Counted(int(messages), "message")
	if err := confirm(fmt.Sprintf("Remove %s and its %s from %s? Its objects will leave every table and Mirror that reads the hub.", cluster, held, f.name())); err != nil {
		return err
	}
	err = f.change(ctx, func(ctx context.Context, hub *jetstream.StreamConfig) error {
		return f.takeOut(context.WithoutCancel(ctx), hub, cluster, f.sourceOf(ctx, hub, cluster))
	})
	if err != nil {
		return err
	}
	f.Say(fmt.Sprintf("%s: removed %s and its %s; the cluster's own stream is as it was", f.name(), cluster, held))
	return f.rebuild(context.WithoutCancel(ctx))
}

// Repair has the hub drop a cluster's messages and copy its stream again. wait is how long the hub gets for that.
func (f *Fleet) Repair(ctx context.Context, cluster string, wait time.Duration) error {
	var source *jetstream.StreamSource
	var origin *jetstream.StreamInfo
	err := f.change(ctx, func(ctx context.Context, hub *jetstream.StreamConfig) (err error) {
		if source = f.sourceOf(ctx, hub, cluster); source == nil {
			return fmt.Errorf("%w; %s adds it", f.unknown(ctx, hub, cluster), f.command("add", cluster))
		}
		if origin, err = f.checkedOrigin(ctx, cluster, source); err != nil {
			return fmt.Errorf("nothing was changed, since the hub could not copy %s again: %w", cluster, err)
		}
		return f.replace(ctx, hub, cluster, source, source)
	})
	if err != nil {
		return err
	}
	f.Say(fmt.Sprintf("%s: dropped the messages of %s, and copies them again from %s", f.name(), cluster, describe(source)))
	// A copy that was rebuilt from half of the history would go back in time for a while.
	if copied, err := f.awaitCopy(ctx, member{cluster, source}, origin, wait); err != nil || !copied {
		return err
	}
	return f.rebuild(ctx)
}

// replace takes a cluster out of the hub and puts it back. An interrupt does not stop it half-way.
func (f *Fleet) replace(ctx context.Context, hub *jetstream.StreamConfig, cluster string, old, source *jetstream.StreamSource) error {
	ctx = context.WithoutCancel(ctx)
	// The source goes back also if the purge has failed. The hub then goes on from where it was.
	err := f.takeOut(ctx, hub, cluster, old)
	if err != nil {
		source = old
	}
	putIn(hub, cluster, source)
	if failed := f.store(ctx, hub, f.Stream.JS.UpdateStream); failed != nil {
		again := []string{"add", cluster}
		if domainOf(source) != "" {
			again = append(again, "--domain", domainOf(source))
		}
		if source.Name != originPrefix+cluster {
			again = append(again, "--stream", source.Name)
		}
		return fmt.Errorf("%w; %s may now be out of the hub, and %s puts it back", failed, cluster, f.command(again...))
	}
	return err
}

// rebuild has running Mirrors, Reconcilers and tables drop what the hub no longer has.
func (f *Fleet) rebuild(ctx context.Context) error {
	if err := f.Stream.Rebuild(ctx); err != nil {
		return fmt.Errorf("the hub was changed, but its running readers could not be told, so run this again or restart them: %w", err)
	}
	return nil
}

func (f *Fleet) unknown(ctx context.Context, hub *jetstream.StreamConfig, cluster string) error {
	var names []string
	for _, m := range f.members(ctx, hub) {
		if m.cluster != "" {
			names = append(names, m.cluster)
		}
	}
	if len(names) == 0 || len(names) > 10 {
		return fmt.Errorf("%s has no cluster %q", f.name(), cluster)
	}
	slices.Sort(names)
	return fmt.Errorf("%s has no cluster %q; it has %s", f.name(), cluster, strings.Join(names, ", "))
}
