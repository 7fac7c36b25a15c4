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
	// First is the [stream.Event.At] of the cluster's oldest message. Dropped says that retention has removed earlier ones.
	First   time.Time
	Dropped bool
}

// With opens the configured stream, calls use, and closes the connection.
// It refuses a stream that is missing, of another cluster, or of a newer format.
func With(ctx context.Context, cfg *config.Config, console Console, use func(*Session) error) error {
	return Connect(ctx, cfg, console, func(reader *stream.Reader) error {
		s := &Session{Console: console, Reader: reader}
		if err := s.open(ctx); err != nil {
			return err
		}
		return use(s)
	})
}

// Connect calls use with a reader of the configured stream and cluster, which need not exist, and closes the connection.
func Connect(ctx context.Context, cfg *config.Config, console Console, use func(*stream.Reader) error) error {
	conn, err := natsconn.Command(ctx, cfg.NATS)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := natsconn.JetStream(conn, cfg.NATS)
	if err != nil {
		return err
	}
	return use(&stream.Reader{
		Stream:    &stream.Stream{JS: js, Name: cfg.NATS.Stream.Name},
		Selection: stream.Selection{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster},
		Log:       slog.New(notices{slog.DiscardHandler, console}),
		Patience:  patience,
	})
}

func (s *Session) open(ctx context.Context) error {
	switch err := s.read(ctx); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return s.missing(ctx)
	case err != nil:
		return err
	case len(s.Outline.Bridges) == 0 && !slices.Contains(s.Info.Config.Subjects, s.Reader.Subject("*", "*", "*")):
		return s.wrongCluster(ctx)
	}
	return s.findExtent(ctx)
}

func (s *Session) read(ctx context.Context) (err error) {
	s.Info, err = s.Reader.Info(ctx)
	if err == nil {
		s.Outline, err = s.Reader.Outline(ctx)
	}
	if err == nil {
		s.Descriptions, err = s.Reader.Descriptions(ctx)
	}
	return err
}

func (s *Session) onHub() bool { return stream.IsHub(s.Info) }

func (s *Session) findExtent(ctx context.Context) error {
	if !s.onHub() {
		s.First, s.Dropped = s.Info.State.FirstTime, s.Info.State.FirstSeq > 1
		return nil
	}
	oldest, err := s.Reader.Oldest(ctx)
	s.First, s.Dropped = oldest.At, oldest.Origin > 1
	return err
}

// last returns the [stream.Event.At] of the cluster's newest message.
func (s *Session) last(ctx context.Context) (time.Time, error) {
	if !s.onHub() {
		return s.Info.State.LastTime, nil
	}
	newest, err := s.Reader.Newest(ctx)
	return newest.At, err
}

func (s *Session) missing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	var others []string
	viaHub := ""
	for name := range s.Reader.Stream.JS.StreamNames(ctx).Name() {
		if strings.HasPrefix(name, "KUBEWAKE_") {
			others = append(others, name)
		}
		if name == DefaultHub {
			viaHub = ". To read the cluster from the hub, add --hub " + DefaultHub
		}
	}
	return fmt.Errorf("there is no stream %s for cluster %q%s. Check cluster and nats.stream.name; `kubewake run` creates it once it has reached the API server%s",
		s.Reader.Stream.Name, s.Reader.Cluster, hint("the server has", others), viaHub)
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
