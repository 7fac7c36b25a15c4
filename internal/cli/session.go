package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	// hintTimeout bounds a look-up that only makes an answer better.
	hintTimeout = time.Second
	// patience outlasts a NATS leader election, and is about as long as a person waits for a command.
	patience = 20 * time.Second
)

// Session is a command's view of one cluster in a stream.
type Session struct {
	Console
	// Reader selects the whole cluster.
	Reader *stream.Reader
	// Info, Outline and Descriptions are from when the session began.
	Info         *jetstream.StreamInfo
	Outline      stream.Outline
	Descriptions stream.Descriptions
}

// With opens the configured stream, calls use, and closes the connection.
// It refuses a stream that is missing, of another cluster, or of a newer format.
func With(ctx context.Context, cfg *config.Config, console Console, use func(*Session) error) error {
	conn, err := natsconn.Command(ctx, cfg.NATS)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := natsconn.JetStream(conn, cfg.NATS)
	if err != nil {
		return err
	}
	s := &Session{Console: console, Reader: &stream.Reader{
		Stream:    &stream.Stream{JS: js, Name: cfg.NATS.Stream.Name},
		Selection: stream.Selection{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster},
		Log:       slog.New(notices{slog.DiscardHandler, console}),
		Patience:  patience,
	}}
	if err := s.open(ctx); err != nil {
		return err
	}
	return use(s)
}

func (s *Session) open(ctx context.Context) (err error) {
	s.Info, err = s.Reader.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.missing(ctx)
	} else if err != nil {
		return err
	}
	s.Outline, err = s.Reader.Outline(ctx)
	if err == nil {
		s.Descriptions, err = s.Reader.Descriptions(ctx)
	}
	if err != nil || len(s.Outline.Bridges) > 0 || slices.Contains(s.Info.Config.Subjects, s.Reader.Subject("*", "*", "*")) {
		return err
	}
	return s.wrongCluster(ctx)
}

func (s *Session) missing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	var others []string
	for name := range s.Reader.Stream.JS.StreamNames(ctx).Name() {
		if strings.HasPrefix(name, "KUBEWAKE_") {
			others = append(others, name)
		}
	}
	return fmt.Errorf("there is no stream %s for cluster %q%s. Check cluster and nats.stream.name; `kubewake run` creates it once it has reached the API server",
		s.Reader.Stream.Name, s.Reader.Cluster, hint("the server has", others))
}

func (s *Session) wrongCluster(ctx context.Context) error {
	var others []string
	writers := stream.Selection{Prefix: "*"}.Subject(event.TokenBridge, event.TokenNone, event.TokenNone)
	err := s.Reader.Stream.Scan(ctx, stream.Span{Filters: []string{writers}, Start: stream.FromLastOfEach()}, func(msg stream.Message) error {
		subject, _ := event.ParseSubject(msg.Subject)
		others = append(others, fmt.Sprintf("cluster %q with prefix %q", subject.Cluster, subject.Prefix))
		return nil
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("stream %s has no cluster %q with prefix %q%s. Check cluster, nats.subjectPrefix and nats.stream.name",
		s.Reader.Stream.Name, s.Reader.Cluster, s.Reader.Prefix, hint("it has", others))
}

func hint(lead string, words []string) string {
	if len(words) == 0 {
		return ""
	}
	return "; " + lead + " " + list(words)
}
