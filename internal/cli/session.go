package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/fleet"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Session is a command's view of a stream. It has a list of clusters, which most often has one entry.
type Session struct {
	Console
	// Stream is nil if the archive is read alone.
	Stream *jslog.Stream
	// Whole selects all of Clusters, which is sorted by name.
	Whole    *state.View
	Clusters []*state.View
}

// Reach says how far back a command reads.
type Reach struct {
	// Window is what its question is about, or nil if that is the stream alone. A zero Since means all.
	*state.Window
	// Alone means the archive, with no NATS.
	Alone bool
}

// With opens the configured cluster, or with none every cluster of the stream. It calls use, and closes the connection.
// It refuses a stream that is missing, of another cluster, or of a newer format.
func With(ctx context.Context, cfg *config.Config, reach Reach, console Console, use func(*Session) error) error {
	open := func(stream *jslog.Stream) (err error) {
		s, r := &Session{Console: console, Stream: stream}, console.Reader(stream, log.Selection{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster})
		if reach.Window != nil {
			if r, err = archive.Reach(ctx, cfg.Archive, r, *reach.Window); err != nil {
				return err
			}
		}
		s.Whole, err = state.Open(ctx, r)
		switch {
		case errors.Is(err, jetstream.ErrStreamNotFound) && cfg.Archive.URL != "":
			return fmt.Errorf("%w. To read the archive alone, add --archive %s", s.missing(ctx), cfg.Archive.URL)
		case errors.Is(err, jetstream.ErrStreamNotFound):
			return s.missing(ctx)
		case err == nil && len(s.Whole.Bridges) == 0 && stream != nil:
			err = s.checkCluster(ctx)
		}
		if err == nil {
			s.Clusters, err = s.Whole.Clusters(ctx)
		}
		if err != nil {
			return err
		}
		return use(s)
	}
	if reach.Alone {
		return open(nil)
	}
	return natsconn.WithStream(ctx, cfg.NATS, open)
}

// allClusters reports whether the user has asked for every cluster. Then each line and remark names its own.
func (s *Session) allClusters() bool { return s.Whole.Cluster == "" }

// label returns a cluster's name as the output has it.
func (s *Session) label(cluster string) string {
	if s.allClusters() {
		return cluster
	}
	return ""
}

func (s *Session) about(cluster, text string) string {
	return strings.TrimPrefix(s.label(cluster)+": ", ": ") + text
}

func (s *Session) describe(problems []state.Problem) (texts []string) {
	for _, p := range problems {
		texts = append(texts, s.about(p.Feed.Cluster, p.Error()))
	}
	return texts
}

func (s *Session) missing(ctx context.Context) error {
	if s.allClusters() {
		return fleet.NoHub(s.Stream.Stream)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var others []string
	viaHub := ""
	for name := range s.Stream.JS.StreamNames(ctx).Name() {
		if strings.HasPrefix(name, "KUBEWAKE_") {
			others = append(others, name)
		}
		if name == fleet.DefaultHub {
			viaHub = ". To read the cluster from the hub, add --hub " + fleet.DefaultHub
		}
	}
	return fmt.Errorf("there is no stream %s for cluster %q%s. Check cluster and nats.stream.name; `kubewake run` creates it once it has reached the API server%s",
		s.Stream.Stream, s.Whole.Cluster, hint("the server has", others), viaHub)
}

// checkCluster lets a cluster with no messages pass if the stream is made for it, since its bridge may be just starting.
func (s *Session) checkCluster(ctx context.Context) error {
	if s.allClusters() {
		return fmt.Errorf("stream %s has no cluster with prefix %q; `kubewake fleet add CLUSTER` adds one", s.Stream.Stream, s.Whole.Prefix)
	}
	if info, err := s.Stream.StreamInfo(ctx); err != nil || slices.Contains(info.Config.Subjects, s.Whole.Subject("*", "*", "*")) {
		return err
	}
	var others []string
	writers := log.Span{Filters: []string{log.Selection{Prefix: "*"}.Heartbeats()}, Start: log.Start{LastOfEach: true}}
	err := log.Scan(ctx, s.Stream, writers, func(msg wire.Message) error {
		subject, _ := event.ParseSubject(msg.Subject)
		others = append(others, fmt.Sprintf("cluster %q with prefix %q", subject.Cluster, subject.Prefix))
		return nil
	})
	return cmp.Or(err, fmt.Errorf("stream %s has no cluster %q with prefix %q%s. Check cluster, nats.subjectPrefix and nats.stream.name",
		s.Stream.Stream, s.Whole.Cluster, s.Whole.Prefix, hint("it has", others)))
}

func hint(lead string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; " + lead + " " + strings.Join(slices.Sorted(slices.Values(names)), ", ")
}
