// Package serve answers the read side of the Kubernetes API from a stream, now or at a past moment. It needs NATS alone, unless it asks the cluster for its callers' rights.
//
// An answer that may differ from the cluster's carries a Warning header. A watch gives every change after its
// version or ends with 410, and a slow one holds up nobody. Objects are sent as the bytes that were published.
package serve

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/daemon/certfile"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/web"
)

// The limits that docs/serve.md states.
const (
	maxRequests      = 128
	maxWatches       = 2000
	maxSelectorBytes = 4 << 10
	maxHeaderBytes   = 32 << 10
	maxBodyBytes     = 64 << 10
	maxMoments       = 4
	// maxReads bounds the reads of the stream that requests cause, apart from a resource's first.
	maxReads = 2
	// writeTimeout is how long a client may take to accept one chunk of an answer.
	writeTimeout = 10 * time.Second
)

// Options say what a [Server] serves.
type Options struct {
	// Reader selects the whole stream: one cluster, or with none all of a hub.
	Reader log.Reader
	// Reach returns a reader of one cluster whose log has a window, which may lie in the archive.
	Reach func(context.Context, log.Reader, state.Window) (log.Reader, error)
	// Connected reports whether the stream can be reached now.
	Connected func() bool
	// Cluster is also served with no /clusters/<name> before the path. So is a stream's only one.
	Cluster string
	// At is the moment that is served where the path names none. Zero is now, and follows the stream.
	At time.Time
	// ParseTime reads the time in a path.
	ParseTime   func(string) (time.Time, error)
	Credentials *Credentials
	Gate        *access.Gate
	// PageOnly serves the page alone, with no TLS. It is for a browser on the same machine.
	PageOnly bool
	// Waits makes the server wait for NATS and the stream for ever, where it would else fail at its start.
	Waits bool
	Log   *slog.Logger
}

// Server is the API. Make one with [New].
type Server struct {
	Options
	// directory is nil until opened is closed.
	directory atomic.Pointer[directory]
	opened    chan struct{}

	requests, watches, reads *semaphore.Weighted
	live                     liveResources
	moments                  moments
	pages                    *pages
	site                     *web.Site
}

// New returns a server, which does nothing until [Server.Serve].
func New(options Options) *Server {
	s := &Server{
		Options: options, opened: make(chan struct{}), pages: newPages(),
		requests: semaphore.NewWeighted(maxRequests), watches: semaphore.NewWeighted(maxWatches), reads: semaphore.NewWeighted(maxReads),
	}
	s.site = web.New(web.Options{
		Gate: s.Gate, Clusters: s.clusterNames, Find: s.identify, ParseTime: s.ParseTime, Until: s.At, Log: s.Log,
		Open: func(ctx context.Context, cluster string, w state.Window) (log.Reader, error) {
			return s.Reach(ctx, s.readerOf(cluster), w)
		},
	})
	return s
}

// Serve answers on a listener until ctx ends. ready is called once the stream has been read, with its clusters and
// the one that needs no path. Serve ends with ready's error, and returns only after ready has.
func (s *Server) Serve(ctx context.Context, listener net.Listener, ready func(clusters []string, main string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	// HTTP/1.1 gives each watcher a connection of its own, so one that stalls shares no window with another.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler: s, TLSConfig: certfile.Config(s.Credentials.current), Protocols: &protocols, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: writeTimeout, IdleTimeout: 2 * time.Minute, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	s.live.start = func(run func(context.Context)) context.CancelFunc {
		own, stop := context.WithCancel(ctx)
		group.Go(func() error {
			run(own)
			return nil
		})
		return stop
	}
	group.Go(func() error {
		serve := func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		if s.PageOnly {
			serve = server.Serve
		}
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		s.live.close()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(brief) // Close ends what is left.
		return server.Close()
	})
	group.Go(func() error { return s.followDirectory(ctx) })
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-s.opened:
		}
		d := s.directory.Load()
		main, err := d.main(s.Cluster)
		if err == nil && !s.At.IsZero() {
			// A time that the stream does not have is better refused now than in every answer.
			_, err = s.momentOf(ctx, main, "")
		}
		if err != nil && !s.Waits && len(d.clusters) <= 1 {
			return err
		}
		if err := s.checkClusters(ctx, d); err != nil {
			return err
		}
		return ready(d.names(), main)
	})
	return group.Wait()
}

func (s *Server) followDirectory(ctx context.Context) error {
	open := sync.OnceFunc(func() { close(s.opened) })
	outlines := s.Reader
	outlines.NoObjects = true
	for {
		err := state.NewFollower(outlines).Run(ctx, nil, func() (state.Handler, error) {
			return state.Handler{Changed: func(outline state.Outline) {
				d := newDirectory(outline)
				s.directory.Store(d)
				s.live.retire(d)
				open()
			}}, nil
		})
		if ctx.Err() != nil {
			return nil
		}
		if !s.Waits {
			return err
		}
		s.Log.Warn("waiting for the stream", "reason", err)
		wait.Sleep(ctx, 2*time.Second)
	}
}
