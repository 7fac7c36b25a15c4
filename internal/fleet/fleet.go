// Package fleet makes and mends a hub: a stream that has the streams of many clusters as its sources.
//
// It changes only the hub, and asks a cluster's own stream for nothing but its info. Each change is safe to repeat,
// and changes by several programs at once hold a lock. The hub's config is the only record of who belongs to it.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

const (
	originPrefix = "KUBEWAKE_"
	// metadataCluster, followed by a cluster's name, is the key under which a hub notes that cluster's source, if its name does not tell.
	metadataCluster = "kubewake.cluster."
	requestTimeout  = 10 * time.Second
	// originTimeout is short, since behind a link that is down a request may get no answer at all.
	originTimeout = 3 * time.Second
)

// DefaultHub is the hub's stream unless --hub names another.
const DefaultHub = "FLEET"

// NoHub is the error for a hub that does not exist.
func NoHub(name string) error {
	return fmt.Errorf("there is no hub stream %s; `kubewake fleet add CLUSTER` makes it, and --hub names another", name)
}

// Fleet is the hub that a reader names.
type Fleet struct {
	Stream *jslog.Stream
	// Say is told of each change that is made, and Notice of what the user should know besides.
	Say, Notice func(string)
	// Hub selects every cluster.
	Hub log.Reader
}

// member is a cluster and the hub's source for it.
type member struct {
	// cluster is empty if the source is not known to be a bridge's stream.
	cluster string
	source  *jetstream.StreamSource
}

// api returns the prefix of the JetStream API that has a source's stream, or "" for the hub's own.
func api(source *jetstream.StreamSource) string {
	if source.External == nil {
		return ""
	}
	return source.External.APIPrefix
}

// domainOf returns the domain that has a source's stream, or "" if it is reached in another way.
func domainOf(source *jetstream.StreamSource) string {
	if tokens := strings.Split(api(source), "."); len(tokens) == 3 && tokens[0] == "$JS" && tokens[2] == "API" {
		return tokens[1]
	}
	return ""
}

// address tells a source from all others, since each domain can have a stream of the same name.
func address(source *jetstream.StreamSource) string {
	return strings.TrimSpace(source.Name + " " + api(source))
}

func describe(source *jetstream.StreamSource) string {
	switch {
	case domainOf(source) != "":
		return source.Name + " in domain " + domainOf(source)
	case api(source) != "":
		return source.Name + " at " + api(source)
	}
	return source.Name
}

func (f *Fleet) name() string { return f.Stream.Stream }

// of returns a reader of one cluster in the hub.
func (f *Fleet) of(cluster string) log.Reader {
	reader := f.Hub
	reader.Cluster = cluster
	return reader
}

// command spells a fleet command for this hub.
func (f *Fleet) command(words ...string) string {
	if f.name() != DefaultHub {
		words = append(words, "--hub", f.name())
	}
	return "`kubewake fleet " + strings.Join(words, " ") + "`"
}

// streamInfo returns the hub's, and waits out an election.
func (f *Fleet) streamInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	return log.Try(ctx, f.Hub, func() (*jetstream.StreamInfo, error) { return f.Stream.StreamInfo(ctx) })
}

// info returns the hub's, or says how to make one.
func (f *Fleet) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	info, err := f.streamInfo(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, NoHub(f.name())
	} else if err != nil {
		return nil, err
	}
	return info, checkIsHub(&info.Config)
}

// members returns the cluster of each of a hub's sources.
func (f *Fleet) members(ctx context.Context, hub *jetstream.StreamConfig) []member {
	noted := map[string]string{}
	for key, value := range hub.Metadata {
		if cluster, ok := strings.CutPrefix(key, metadataCluster); ok {
			noted[value] = cluster
		}
	}
	members := make([]member, len(hub.Sources))
	for i, source := range hub.Sources {
		cluster, usual := strings.CutPrefix(source.Name, originPrefix)
		switch {
		case noted[address(source)] != "":
			cluster = noted[address(source)]
		case !usual:
			cluster = ""
			if origin, err := f.origin(ctx, source); err == nil {
				cluster = f.clusterOf(origin)
			}
		}
		members[i] = member{cluster, source}
	}
	return members
}

// sourceOf returns the hub's source for a cluster, or nil.
func (f *Fleet) sourceOf(ctx context.Context, hub *jetstream.StreamConfig, cluster string) *jetstream.StreamSource {
	members := f.members(ctx, hub)
	if i := slices.IndexFunc(members, func(m member) bool { return m.cluster == cluster }); i >= 0 {
		return members[i].source
	}
	return nil
}

// clusterOf returns the cluster whose subjects a stream takes, or "" if they do not name one under the prefix.
func (f *Fleet) clusterOf(origin *jetstream.StreamInfo) string {
	for _, subject := range origin.Config.Subjects {
		if tokens := strings.Split(subject, "."); len(tokens) > 2 && tokens[0] == f.Hub.Prefix && tokens[1] != "*" {
			return tokens[1]
		}
	}
	return ""
}

// origin returns the info of a source's stream, by the way that the hub takes to it.
func (f *Fleet) origin(ctx context.Context, source *jetstream.StreamSource) (_ *jetstream.StreamInfo, err error) {
	js := f.Stream.JS
	if api(source) != "" {
		if js, err = jetstream.NewWithAPIPrefix(js.Conn(), api(source)); err != nil {
			return nil, err
		}
	}
	info, err := (&jslog.Stream{JS: js, Stream: source.Name, Timeout: originTimeout}).StreamInfo(ctx)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("%s: %w", describe(source), jetstream.ErrStreamNotFound)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, nats.ErrTimeout), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		return nil, fmt.Errorf("%s %w", describe(source), errNoAnswer)
	}
	return info, err
}

var errNoAnswer = errors.New("does not answer")

// store makes the hub or changes it, by one of nats.go's two calls for that.
func (f *Fleet) store(ctx context.Context, cfg *jetstream.StreamConfig, call func(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if _, err := call(ctx, *cfg); err != nil {
		return fmt.Errorf("storing the config of stream %s: %w", cfg.Name, jslog.Explain(f.Stream.JS.Conn(), "STREAM.", err))
	}
	return nil
}

// change calls do with the hub's config as it is once no other program is changing it.
// NATS takes only whole configs, so of two changes at once the later would undo the earlier.
func (f *Fleet) change(ctx context.Context, do func(context.Context, *jetstream.StreamConfig) error) error {
	if _, err := f.info(ctx); err != nil {
		return err
	}
	return f.Stream.WithLock(ctx, f.Hub.Selection, "kubewake fleet", func(ctx context.Context) error {
		info, err := f.info(ctx)
		if err != nil {
			return err
		}
		return do(ctx, &info.Config)
	})
}

// putIn makes a stream the hub's source for a cluster. It changes only the config that it is given.
func putIn(hub *jetstream.StreamConfig, cluster string, source *jetstream.StreamSource) {
	// Once a hub has lost its first message, NATS begins a source with no start at the hub's newest, and copies no history.
	if source.OptStartSeq == 0 && source.OptStartTime == nil {
		source.OptStartSeq = 1
	}
	hub.Sources, hub.Subjects = append(hub.Sources, source), nil
	if source.Name == originPrefix+cluster {
		return
	}
	if hub.Metadata == nil {
		hub.Metadata = map[string]string{}
	}
	hub.Metadata[metadataCluster+cluster] = address(source)
}

// takeOut removes a cluster's source, if it is given, and then its messages: a hub finds its offset in a source from those that it holds.
func (f *Fleet) takeOut(ctx context.Context, hub *jetstream.StreamConfig, cluster string, source *jetstream.StreamSource) error {
	if source != nil {
		hub.Sources = slices.DeleteFunc(hub.Sources, func(other *jetstream.StreamSource) bool { return address(other) == address(source) })
		delete(hub.Metadata, metadataCluster+cluster)
		if err := f.store(ctx, hub, f.Stream.JS.UpdateStream); err != nil {
			return err
		}
	}
	return f.Stream.Purge(ctx, f.of(cluster).Selection)
}
