package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wire"
)

var (
	// ErrUnknownCluster means that the stream has messages, but none of the selected prefix and cluster.
	ErrUnknownCluster = log.ErrUnknownCluster
	// ErrNewerFormat means that the stream's writer is too new for this package.
	ErrNewerFormat = wire.ErrNewerFormat
)

// Selection says what to read. The zero value is everything from a bridge with the default config.
type Selection struct {
	// Cluster is the bridge's cluster name. Empty means every cluster in Stream, or "local" if that is empty too.
	Cluster string
	// Stream is the stream's name. The default is KUBEWAKE_<Cluster>.
	Stream string
	// Prefix is the first token of the subjects. The default is "k8s".
	Prefix string
	// Sources are source names, such as "pods" or "deployments.apps". Empty means all.
	Sources []string
	// Namespaces limits the objects to these namespaces, where "" stands for the cluster-scoped ones. Empty means all.
	Namespaces []string
	// Tenant is for a NATS user who may read only the one namespace in Namespaces. Set Cluster, and Stream to the tenant's own.
	// It reads through a single filter subject, so the bridge must run feeds per namespace.
	Tenant bool
	// Log is told of skipped messages, retries and rebuilds. The default is [slog.Default].
	Log *slog.Logger
}

var plainToken = regexp.MustCompile(`^[a-z0-9-]+$`)

// withDefaults returns a checked copy that shares nothing with the caller's.
func (s Selection) withDefaults() (Selection, error) {
	if s.Stream == "" {
		s.Cluster = cmp.Or(s.Cluster, "local")
		s.Stream = "KUBEWAKE_" + s.Cluster
	}
	s.Prefix = cmp.Or(s.Prefix, "k8s")
	s.Log = cmp.Or(s.Log, slog.Default())
	s.Sources = slices.Clone(s.Sources)
	for i, source := range s.Sources {
		// No source has "_" in its name, so this is one that was copied from a subject.
		s.Sources[i] = strings.ReplaceAll(source, "_", ".")
	}
	s.Sources = slices.Compact(slices.Sorted(slices.Values(s.Sources)))
	s.Namespaces = slices.Compact(slices.Sorted(slices.Values(s.Namespaces)))

	for _, name := range slices.Concat(s.Sources, s.Namespaces) {
		if strings.ContainsAny(name, "*>, ") {
			return s, fmt.Errorf("%q is not the name of a source or namespace: give each name by itself, or none for all", name)
		}
	}
	switch {
	case s.Cluster != "" && !plainToken.MatchString(s.Cluster):
		return s, fmt.Errorf("cluster %q: a cluster's name holds only a-z, 0-9 and -", s.Cluster)
	case !plainToken.MatchString(s.Prefix):
		return s, fmt.Errorf("prefix %q: a prefix holds only a-z, 0-9 and -", s.Prefix)
	case strings.ContainsAny(s.Stream, "*>./\\ \t\r\n"):
		return s, fmt.Errorf("stream %q: a stream's name holds no white space and none of * > . / \\", s.Stream)
	case slices.Contains(s.Sources, ""):
		return s, errors.New("a source's name is empty: leave Sources out to read them all")
	case s.Tenant && len(s.Namespaces) != 1:
		return s, fmt.Errorf("a tenant reads exactly one namespace, but Namespaces has %d", len(s.Namespaces))
	}
	return s, nil
}

// open returns the selection's stream and a reader of it, which are usable for their names even with an error.
func (s Selection) open(js jetstream.JetStream) (*jslog.Stream, log.Reader, error) {
	s, err := s.withDefaults()
	stream := &jslog.Stream{JS: js, Stream: s.Stream, Tenant: s.Tenant}
	return stream, stream.Reader(log.Selection{Prefix: s.Prefix, Cluster: s.Cluster, Sources: s.Sources, Namespaces: s.Namespaces}, s.Log), err
}
