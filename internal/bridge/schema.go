package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/pipeline"
)

// The API server applies a schema's defaults as it reads, so a new schema changes objects with no
// new resourceVersion and no watch event. /openapi/v3 has a hash of each group version's schema.

const (
	// The index is read every schemaPoll, and every schemaRecheck while a hash is not lasting yet.
	schemaPoll, schemaRecheck = 5 * time.Second, time.Second
	schemaTimeout             = 5 * time.Second
	// schemaWait is how long a new feed waits for its hash, which comes about a second after its CRD.
	schemaWait = 2500 * time.Millisecond
	// schemaSpacing is the least time between readings.
	schemaSpacing  = 100 * time.Millisecond
	maxSchemaIndex = 16 << 20
)

// schemas reads the hashes, and tells the running feeds theirs.
type schemas struct {
	client *http.Client
	index  string
	log    *slog.Logger
	wake   chan struct{} // a feed waits for a reading

	mu    sync.Mutex
	feeds map[*pipeline.Feed]string // each running feed's path in the index
	seen  map[string]*hashHistory   // by path, for those that feeds have had
	// hashes is the newest reading by path. It is nil until there is one, and empty if that failed.
	hashes map[string]string
	// read is closed, and replaced, after each reading.
	read chan struct{}
}

func newSchemas(config *rest.Config, log *slog.Logger) (*schemas, error) {
	config = rest.CopyConfig(config)
	if config.Dial == nil { // with none, client-go would share the connections that this client closes
		config.Dial = (&net.Dialer{Timeout: schemaTimeout}).DialContext
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the client for /openapi/v3: %w", err)
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("making the client for /openapi/v3: %w", err)
	}
	return &schemas{
		client: client, index: server.JoinPath("/openapi/v3").String(), log: log, wake: make(chan struct{}, 1),
		feeds: map[*pipeline.Feed]string{}, seen: map[string]*hashHistory{}, read: make(chan struct{}),
	}, nil
}

func schemaPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "api/" + version.Version
	}
	return "apis/" + version.String()
}

// run reads the index until ctx ends.
func (s *schemas) run(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	for settled, reported := true, false; ; {
		hashes, err := s.fetch(ctx, !settled)
		if err != nil && !reported && ctx.Err() == nil {
			s.log.Info("/openapi/v3 cannot be read; until it can, a changed schema is not noticed", "error", err)
		}
		reported = err != nil
		settled = s.note(hashes, time.Now())
		pause := schemaPoll
		if !settled {
			pause = schemaRecheck
		}
		wait.Sleep(ctx, schemaSpacing)
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(pause - schemaSpacing):
		}
	}
}

// fetch returns an empty map with an error. With closeConn, the next reading
// opens a new connection, which a load balancer may give to another API server.
func (s *schemas) fetch(ctx context.Context, closeConn bool) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	hashes := map[string]string{}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.index, nil)
	if err != nil {
		return hashes, err
	}
	request.Close = closeConn
	response, err := s.client.Do(request)
	if err != nil {
		return hashes, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return hashes, fmt.Errorf("the API server answers with status %d", response.StatusCode)
	}
	var index struct {
		Paths map[string]struct {
			URL string `json:"serverRelativeURL"`
		} `json:"paths"`
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxSchemaIndex)).Decode(&index); err != nil {
		return hashes, err
	}
	for path, entry := range index.Paths {
		if address, err := url.Parse(entry.URL); err == nil {
			hashes[path] = shortHash(address.Query().Get("hash"))
		}
	}
	return hashes, nil
}

// note hands a reading to the feeds, and reports whether all of their hashes are lasting.
func (s *schemas) note(hashes map[string]string, now time.Time) (settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.read)
	s.hashes, s.read, settled = hashes, make(chan struct{}), true
	for feed, path := range s.feeds {
		hash := hashes[path]
		if hash == "" {
			continue
		}
		if s.seen[path] == nil {
			s.seen[path] = &hashHistory{}
		}
		lasting := s.seen[path].see(hash, now)
		feed.NoteSchema(hash, lasting)
		settled = settled && lasting
	}
	return settled
}

// join subscribes a feed to its hash until it leaves, and returns the current one, or "". An empty feed
// may be about to list for the first time, and waits a little for one: a later hash may be of a later schema.
func (s *schemas) join(ctx context.Context, feed *pipeline.Feed, version schema.GroupVersion) string {
	ctx, cancel := context.WithTimeout(ctx, schemaWait)
	defer cancel()
	path, empty := schemaPath(version), feed.Status().Objects == 0
	s.mu.Lock()
	defer s.mu.Unlock()
	for empty && s.hashes[path] == "" && (s.hashes == nil || len(s.hashes) > 0) && ctx.Err() == nil {
		read := s.read
		s.mu.Unlock()
		signal(s.wake)
		select {
		case <-read:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	s.feeds[feed] = path
	return s.hashes[path]
}

func (s *schemas) leave(feed *pipeline.Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.feeds, feed)
}
