package attribution

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/certfile"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/wire"
)

// Subject is where replicas pass on reviews. Like that of resyncs, it lies outside every stream.
func Subject(prefix, cluster string) string { return "KUBEWAKE." + prefix + "." + cluster + ".review" }

// Service is one replica's webhook, and what it has heard from all. It is safe for concurrent use.
type Service struct {
	// token is the webhook's path, and the key of hashes and signatures.
	token    []byte
	listener net.Listener
	tls      *tls.Config
	// conn is its own, so that no review waits behind a commit.
	conn    *nats.Conn
	subject string
	writing func() bool
	log     *slog.Logger
	// room bounds the requests' bodies in memory.
	room             *semaphore.Weighted
	reviews, changes *prometheus.CounterVec

	sendMu sync.Mutex
	// next has what the next note says of this replica.
	next note
	// acks has those of the notes that are waited for, by their counts.
	acks  map[string]chan struct{}
	inbox string
	// unanswered holds from a timeout until a writer answers again. Meanwhile no write waits.
	unanswered atomic.Bool

	mu     sync.Mutex
	joiner *joiner
	peers  peers
	status event.Attribution
}

// New reads the files, takes the address and connects. writing reports whether this replica is the writer.
func New(cfg *config.Config, server config.NATS, writing func() bool, metrics *telemetry.Metrics, log *slog.Logger) (*Service, error) {
	token, err := cfg.Attribution.Token()
	if err != nil {
		return nil, err
	}
	certificate, err := certfile.Load(cfg.Attribution.CertFile, cfg.Attribution.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("attribution.certFile and attribution.keyFile: %w", err)
	}
	counter := func(name, help string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
		metrics.Register(c)
		return c
	}
	s := &Service{
		token: []byte(token), tls: certfile.Config(certificate), subject: Subject(server.SubjectPrefix, cfg.Cluster), writing: writing, log: log,
		room: semaphore.NewWeighted(maxBytesInFlight), acks: map[string]chan struct{}{}, joiner: newJoiner(), peers: peers{last: map[string]peer{}, lost: time.Now()},
		reviews: counter("kubewake_reviews_total", "Requests to the admission webhook."),
		changes: counter("kubewake_attributions_total", "Changes that were given a user, or why not."),
	}
	if s.listener, err = net.Listen("tcp", cfg.Attribution.Listen); err != nil {
		return nil, fmt.Errorf("%w; change attribution.listen", err)
	}
	host, _ := os.Hostname()
	s.next = note{Replica: host + " " + s.listener.Addr().String(), Run: rand.Text()}
	if s.conn, err = natsconn.Service(server, log.With("connection", "reviews")); err != nil {
		return nil, errors.Join(err, s.listener.Close())
	}
	s.inbox = s.conn.NewInbox() + "."
	_, errNotes := s.conn.Subscribe(s.subject, s.receive)
	_, errAcks := s.conn.Subscribe(s.inbox+"*", s.acknowledged)
	return s, cmp.Or(errNotes, errAcks)
}

// Run answers the API server until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	defer s.conn.Close()
	web := &http.Server{
		Handler: s, TLSConfig: s.tls, ReadHeaderTimeout: 5 * timeout, ReadTimeout: 5 * timeout, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	ended := make(chan error, 1)
	go func() { ended <- web.ServeTLS(s.listener, "", "") }()
	for beat := time.Tick(beatEvery); ; {
		s.send(note{})
		select {
		case <-beat:
		case err := <-ended:
			return fmt.Errorf("serving attribution.listen: %w", err)
		case <-ctx.Done():
			_ = web.Close() // The API server goes on without the answers.
			<-ended         //nolint:errcheck // It only says that the server was closed.
			s.send(note{Stopped: true})
			_ = s.conn.FlushTimeout(maxSilence) // Unheard, it counts as one that died.
			return nil
		}
	}
}

// send publishes a note. It returns a channel that is closed once the writer has it, and a function to call after waiting for that.
func (s *Service) send(n note) (acked <-chan struct{}, done func()) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.next.Count++
	n.Replica, n.Run, n.Count, n.Lost = s.next.Replica, s.next.Run, s.next.Count, n.Lost || n.Review != nil && s.unanswered.Load()
	body, reply := wire.Encode(n), s.inbox+strconv.FormatUint(n.Count, 10)
	if s.conn.PublishRequest(s.subject, reply, append(s.sign(body), body...)) != nil {
		s.unanswered.Store(true) // The others find a hole in the count.
	}
	if n.Review == nil || s.unanswered.Load() {
		return nil, nil
	}
	ack := make(chan struct{})
	s.acks[reply] = ack
	return ack, func() {
		s.sendMu.Lock()
		defer s.sendMu.Unlock()
		delete(s.acks, reply)
	}
}

func (s *Service) acknowledged(m *nats.Msg) {
	if len(m.Data) == 0 { // the server's word that nobody listens
		return
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.unanswered.Store(false); s.acks[m.Subject] != nil {
		close(s.acks[m.Subject])
		delete(s.acks, m.Subject)
	}
}

// relay returns once the writer has a review, so that no change can get there first. It reports false if it has given up.
func (s *Service) relay(r *review) bool {
	acked, done := s.send(note{Asked: true, Review: r})
	if acked == nil {
		return r == nil
	}
	defer done()
	select {
	case <-acked:
		return true
	case <-time.After(maxSilence):
		s.unanswered.Store(true)
		s.send(note{Lost: true})
		return false
	}
}

func (s *Service) sign(body []byte) []byte {
	mac := hmac.New(sha256.New, s.token)
	mac.Write(body)
	return mac.Sum(nil)
}

func (s *Service) receive(m *nats.Msg) {
	var n note
	signature, body := m.Data[:min(len(m.Data), sha256.Size)], m.Data[min(len(m.Data), sha256.Size):]
	valid := hmac.Equal(signature, s.sign(body)) && json.Unmarshal(body, &n) == nil
	s.mu.Lock()
	now := time.Now()
	if valid {
		s.peers.hear(now, n)
	} else if len(m.Data) > 0 { // A replica has another token. An empty message is a probe of the permission.
		s.peers.lose(now)
	}
	if s.joiner.expire(now); n.Review != nil {
		s.joiner.add(now, *n.Review)
	}
	if n.Asked {
		s.status = event.Attribution{LastReview: now.UTC()}
	}
	s.mu.Unlock()
	if valid && s.writing() {
		_ = m.Respond([]byte("ok")) // If this is lost, the replica says so.
	}
}

// Status says whether reviews arrive.
func (s *Service) Status() *event.Attribution {
	s.mu.Lock()
	defer s.mu.Unlock()
	return new(s.status)
}

// Attribute returns what names a change's user, given the version that was published before. That must be called only if the change is published.
func (s *Service) Attribute(c Change) func(previous string) *event.User {
	s.mu.Lock()
	known := s.joiner.knows(c)
	s.mu.Unlock()
	var f *facts
	if known {
		f = new(factsOf(s.token, c))
	}
	counts := known || !isDull(c.Ref)
	return func(previous string) *event.User {
		s.mu.Lock()
		defer s.mu.Unlock()
		v := verdict{outcome: noReview}
		if now := time.Now(); known {
			v = s.joiner.judge(now, s.peers.sure(now), f, previous)
		} else if counts {
			s.status.Unreviewed++
		}
		if counts {
			s.changes.WithLabelValues(string(v.outcome)).Inc()
		}
		return v.user
	}
}
