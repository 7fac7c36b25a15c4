package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// AddOptions say where a cluster's stream is. What is empty stays as the hub has it, or else as is usual.
type AddOptions struct {
	Domain, Stream string
	// Replicas is how many the hub is to have.
	Replicas int
	// Wait is how long the hub gets to copy the cluster's history.
	Wait time.Duration
}

// Add makes the hub if there is none, makes a cluster's stream one of its sources, and mends the rules that the hub breaks.
func (f *Fleet) Add(ctx context.Context, cluster string, options AddOptions) error {
	if err := f.create(ctx, cluster, options); err != nil {
		return err
	}
	var source *jetstream.StreamSource
	var origin *jetstream.StreamInfo
	replaced := false
	err := f.change(ctx, func(ctx context.Context, hub *jetstream.StreamConfig) (err error) {
		old := f.sourceOf(ctx, hub, cluster)
		source = options.source(cluster, old)
		replaced = old != nil && (address(old) != address(source) || transforms(old))
		origin, err = f.checkedOrigin(ctx, cluster, source)
		if err != nil && (old == nil || replaced) {
			return err
		} else if err != nil {
			f.Notice(fmt.Sprintf("cannot compare the hub's retention with the cluster's: %v", err))
		}
		changes := mend(hub, origin, options.Replicas)
		switch {
		case replaced:
			changes = append(changes, fmt.Sprintf("replaced the source of %s with %s", cluster, describe(source)))
			err = f.replace(ctx, hub, cluster, old, source)
		case old == nil:
			changes = append(changes, fmt.Sprintf("added %s, from %s", cluster, describe(source)))
			putIn(hub, cluster, source)
			fallthrough
		case len(changes) > 0:
			err = f.store(ctx, hub, f.Stream.JS.UpdateStream)
		default:
			changes, err = []string{fmt.Sprintf("has %s, from %s", cluster, describe(source))}, nil
		}
		if err != nil {
			return err
		}
		for _, change := range changes {
			f.Say(f.name() + ": " + change)
		}
		return nil
	})
	if err != nil || origin == nil {
		return err
	}
	if problem := f.roomFor(ctx, origin); problem != nil {
		f.Notice(fmt.Sprintf("%s: %s; %s", f.name(), problem.Problem, problem.Fix))
	}
	copied, err := f.awaitCopy(ctx, member{cluster, source}, origin, options.Wait)
	if err != nil || !copied || !replaced {
		return err
	}
	return f.rebuild(ctx)
}

// source returns the one that the options ask for, given the cluster's present one or nil.
func (o AddOptions) source(cluster string, old *jetstream.StreamSource) *jetstream.StreamSource {
	source := &jetstream.StreamSource{Name: originPrefix + cluster}
	if old != nil {
		*source = *old
	}
	source.Name = cmp.Or(o.Stream, source.Name)
	if o.Domain != "" && o.Domain != domainOf(source) {
		source.External = &jetstream.ExternalStream{APIPrefix: "$JS." + o.Domain + ".API"}
	}
	if transforms(source) {
		source.SubjectTransforms = nil
	}
	return source
}

// create makes the hub with no source, unless it is there. It first looks for the cluster's stream, so that a typo leaves nothing behind.
func (f *Fleet) create(ctx context.Context, cluster string, options AddOptions) error {
	if _, err := f.streamInfo(ctx); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	origin, err := f.checkedOrigin(ctx, cluster, options.source(cluster, nil))
	if err != nil {
		return err
	}
	hub := &jetstream.StreamConfig{
		Name: f.name(), Description: "kubewake's hub", Retention: jetstream.LimitsPolicy, Storage: jetstream.FileStorage, Discard: jetstream.DiscardOld,
		Replicas: max(options.Replicas, 1), MaxAge: origin.Config.MaxAge,
	}
	switch err := f.store(ctx, hub, f.Stream.JS.CreateStream); {
	case errors.Is(err, jetstream.ErrStreamNameAlreadyInUse):
		return nil // Another program was first.
	case err != nil:
		return fmt.Errorf("%w; if it needs other settings, make it with `nats stream add %s --subjects %[2]s` and run this again", err, f.name())
	}
	f.Say(fmt.Sprintf("%s: made the stream, which keeps messages for %s", f.name(), age(hub.MaxAge)))
	return nil
}

// checkedOrigin returns the info of a source's stream, if that can be reached and is the cluster's.
func (f *Fleet) checkedOrigin(ctx context.Context, cluster string, source *jetstream.StreamSource) (*jetstream.StreamInfo, error) {
	origin, err := f.origin(ctx, source)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("%w; check that the bridge of %s has run. `kubewake fleet add` takes a leaf node's JetStream domain as --domain, and another stream's name as --stream", err, cluster)
	case errors.Is(err, errNoAnswer):
		return nil, fmt.Errorf("%w; check the domain's name, and that its leaf node is connected", err)
	case err != nil:
		return nil, err
	case f.clusterOf(origin) == cluster:
		return origin, nil
	}
	// A stream that was made by hand may take wider subjects than one cluster's.
	subjects := f.Hub.Prefix + "." + cluster + ".>"
	if slices.ContainsFunc(origin.Config.Subjects, func(taken string) bool { return settings.Covers(taken, f.of(cluster).Subject("*", "*", "*")) }) {
		return origin, nil
	}
	return nil, fmt.Errorf("%s does not take %s, so it is not the stream of %s; check the cluster's name and nats.subjectPrefix", describe(source), subjects, cluster)
}

// mend changes a hub's config to keep the rules, and says how. origin may be nil.
func mend(hub *jetstream.StreamConfig, origin *jetstream.StreamInfo, replicas int) (changes []string) {
	breaches := hubBreaches(hub)
	if origin != nil {
		breaches = append(breaches, retentionBreaches(hub, &origin.Config)...)
	}
	for _, b := range breaches {
		b.mend()
		changes = append(changes, b.change)
	}
	if replicas != 0 && replicas != hub.Replicas {
		hub.Replicas = replicas
		changes = append(changes, fmt.Sprintf("set its replicas to %d", replicas))
	}
	return changes
}

// roomFor says if the hub is too small even for one cluster's stream. `fleet status` adds up all of them.
func (f *Fleet) roomFor(ctx context.Context, origin *jetstream.StreamInfo) *Problem {
	info, err := f.streamInfo(ctx)
	if err != nil {
		return nil
	}
	return lacksRoom(&info.Config, origin.State.Bytes)
}

// awaitCopy reports whether the hub, within a time, has come to hold all that a cluster's stream had.
func (f *Fleet) awaitCopy(ctx context.Context, m member, origin *jetstream.StreamInfo, timeout time.Duration) (bool, error) {
	deadline := time.Now().Add(timeout)
	for delays := wait.Backoff(20*time.Millisecond, time.Second); ; {
		newest, err := f.of(m.cluster).Newest(ctx)
		lag := lagOf(origin, newest)
		switch {
		case err != nil:
			return false, err
		case lag == 0 || filters(m.source) && newest != wire.Record{}:
			return true, nil
		case time.Now().After(deadline):
			f.Notice(fmt.Sprintf("the hub has yet to copy %s of %s, and goes on by itself; %s shows how far it is",
				words.Counted(int(lag), "message"), m.cluster, f.command("status")))
			return false, nil
		case !wait.Sleep(ctx, delays.NextBackOff()):
			return false, ctx.Err()
		}
	}
}
