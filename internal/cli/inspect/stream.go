// Package inspect reads a bridge's stream for the commands: its feeds, its state
// at some time, and its messages as they come. It needs NATS alone.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

const (
	headerFormat = "Kubewake-Format"
	// hintTimeout bounds a look-up that only makes an answer better.
	hintTimeout = time.Second
	// parallelRequests is how many single messages are asked for at once.
	parallelRequests = 32
)

// Stream is one cluster's part of a stream.
type Stream struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	stream  jetstream.Stream
	name    string
	prefix  string
	cluster string
}

// With opens the configured stream, calls use, and closes the connection.
// A subject that the NATS user is denied becomes an error that names it.
func With(ctx context.Context, cfg *config.Config, use func(*Stream) error) error {
	nc, err := natsconn.Command(ctx, cfg.NATS)
	if err != nil {
		return err
	}
	defer nc.Close()
	s := &Stream{nc: nc, name: cfg.NATS.Stream.Name, prefix: cfg.NATS.SubjectPrefix, cluster: cfg.Cluster}
	if s.js, err = natsconn.JetStream(nc, cfg.NATS); err != nil {
		return err
	}
	if err := s.open(ctx); err != nil {
		return err
	}
	return use(s)
}

func (s *Stream) open(ctx context.Context) (err error) {
	if s.stream, err = s.look(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return s.missing(ctx)
	} else if err != nil {
		return err
	}
	heartbeat, err := s.last(ctx, s.heartbeatSubject())
	if err != nil {
		return err
	}
	if heartbeat != nil {
		return s.checkFormat(heartbeat.header)
	}
	if slices.Contains(s.stream.CachedInfo().Config.Subjects, s.subject("*", "*", "*")) {
		return nil
	}
	return s.wrongCluster(ctx)
}

// look fetches the stream's state as a new handle: refreshing the shared one would race with its readers.
func (s *Stream) look(ctx context.Context) (jetstream.Stream, error) {
	stream, err := s.js.Stream(ctx, s.name)
	return stream, s.failed("look up", err)
}

func (s *Stream) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := s.look(ctx)
	if err != nil {
		return nil, err
	}
	return stream.CachedInfo(), nil
}

func (s *Stream) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	err = natsconn.Explain(s.nc, err)
	switch {
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrJetStreamNotEnabled):
		err = fmt.Errorf("JetStream does not answer; check that it is enabled for this account, and nats.domain: %w", err)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("NATS did not answer in time: %w", err)
	}
	return fmt.Errorf("cannot %s stream %s: %w", action, s.name, err)
}

// denied returns the connection's last denial, if its subject contains part.
func (s *Stream) denied(part string) (natsconn.Denial, bool) {
	denial, ok := natsconn.Denied(s.nc.LastError())
	return denial, ok && strings.Contains(denial.Subject, part)
}

func (s *Stream) checkFormat(heartbeat nats.Header) error {
	if format, err := strconv.Atoi(heartbeat.Get(headerFormat)); err == nil && format > version.StreamFormat {
		return fmt.Errorf("stream %s has format %d, and this kubewake reads up to format %d; upgrade it", s.name, format, version.StreamFormat)
	}
	return nil
}

func (s *Stream) missing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	var others []string
	for name := range s.js.StreamNames(ctx).Name() {
		if strings.HasPrefix(name, "KUBEWAKE_") {
			others = append(others, name)
		}
	}
	hint := ""
	if len(others) > 0 {
		hint = "; the server has " + list(others)
	}
	return fmt.Errorf("there is no stream %s for cluster %q%s. Check cluster and nats.stream.name; `kubewake run` creates it once it has reached the API server", s.name, s.cluster, hint)
}

func (s *Stream) wrongCluster(ctx context.Context) error {
	writers, err := s.subjects(ctx, event.Subject{Prefix: "*", Cluster: "*", Source: event.TokenBridge, Namespace: "*", Name: "*"}.String())
	if err != nil {
		return err
	}
	var others []string
	for _, w := range writers {
		others = append(others, fmt.Sprintf("cluster %q with prefix %q", w.Cluster, w.Prefix))
	}
	hint := ""
	if len(others) > 0 {
		hint = "; it has " + list(others)
	}
	return fmt.Errorf("stream %s has no cluster %q with prefix %q%s. Check cluster, nats.subjectPrefix and nats.stream.name", s.name, s.cluster, s.prefix, hint)
}

// subjects lists the subjects that match filter and hold a message.
func (s *Stream) subjects(ctx context.Context, filter string) ([]event.Subject, error) {
	stream, err := s.look(ctx)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return nil, s.failed("list the subjects of", err)
	}
	var found []event.Subject
	for text := range info.State.Subjects {
		if subject, ok := event.ParseSubject(text); ok {
			found = append(found, subject)
		}
	}
	return found, nil
}

func (s *Stream) subject(source, namespace, name string) string {
	return event.Subject{Prefix: s.prefix, Cluster: s.cluster, Source: source, Namespace: namespace, Name: name}.String()
}

func (s *Stream) heartbeatSubject() string {
	return s.subject(event.TokenBridge, event.TokenNone, event.TokenNone)
}

// orAll makes a wildcard of an empty token.
func orAll(token string) string {
	if token == "" {
		return "*"
	}
	return token
}

func list(words []string) string { return strings.Join(slices.Sorted(slices.Values(words)), ", ") }
