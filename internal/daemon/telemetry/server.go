package telemetry

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kubewake/kubewake/internal/config"
)

// Server serves /healthz, /readyz, /metrics and, if asked, /debug/pprof/.
type Server struct {
	listener net.Listener
	handler  http.Handler
}

// Listen takes the address at once, so that a port in use stops the bridge before it writes anything.
func Listen(cfg config.HTTP, m *Metrics) (*Server, error) {
	if cfg.Listen == "" {
		return &Server{}, nil
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf(`cannot serve health checks and metrics: %w; change http.listen, or set it to "" to do without`, err)
	}
	return &Server{listener: listener, handler: routes(cfg, m)}, nil
}

// Addr returns the address that is served, or "" if there is none.
func (s *Server) Addr() string {
	if s.listener == nil {
		return ""
	}
	return s.listener.Addr().String()
}

// Serve answers requests until ctx ends, and then returns nil.
func (s *Server) Serve(ctx context.Context) error {
	if s.listener == nil {
		<-ctx.Done()
		return nil
	}
	server := &http.Server{Handler: s.handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(s.listener); ctx.Err() == nil {
		return fmt.Errorf("serving http.listen: %w", err)
	}
	return nil
}

func routes(cfg config.HTTP, m *Metrics) http.Handler {
	mux := http.NewServeMux()
	// A restart fixes neither NATS nor the API server, so liveness looks at neither.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.status().NotReady; err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	// A gzip writer takes more memory than the page that it would shrink.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
	if cfg.Pprof {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mux
}
