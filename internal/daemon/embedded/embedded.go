// Package embedded runs a nats-server inside the process, with JetStream on disk.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
)

// Server is a running embedded server.
type Server struct {
	server *server.Server
	lock   *flock.Flock
	url    string
}

// Start starts the server and waits until it accepts connections. Clients must present the
// config's user and password, or its token. With neither, it listens only on a loopback address.
func Start(cfg config.NATS, log *slog.Logger) (*Server, error) {
	opts, err := options(cfg)
	if err != nil {
		return nil, err
	}
	// The server would find this out only after opening its store, and not say what to change.
	probe, err := net.Listen("tcp", cfg.Embedded.Listen)
	if err != nil {
		return nil, fmt.Errorf("the embedded NATS server cannot listen: %w; change nats.embedded.listen, "+
			"or set nats.url to use a server that is running there", err)
	}
	_ = probe.Close()
	lock, err := lockDir(cfg.Embedded.Dir)
	if err != nil {
		return nil, err
	}
	ns, err := server.NewServer(opts)
	if err != nil {
		_ = lock.Unlock()
		return nil, fmt.Errorf("setting up the embedded NATS server: %w", err)
	}
	s := &Server{server: ns, lock: lock}
	if err := s.start(log); err != nil {
		s.Stop()
		return nil, fmt.Errorf("the embedded NATS server did not start: %w", err)
	}
	_, port, _ := net.SplitHostPort(ns.Addr().String())
	s.url = natsconn.LocalURL(opts.Host, port)
	log.Info("embedded NATS server started", "url", s.url, "dir", cfg.Embedded.Dir)
	return s, nil
}

// URL returns the address at which this machine reaches the server.
func (s *Server) URL() string { return s.url }

// Stop shuts the server down and waits until its store is closed.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	_ = s.lock.Unlock()
}

func (s *Server) start(log *slog.Logger) error {
	fatal := make(chan error, 1)
	s.server.SetLogger(&logger{log: log.With("component", "nats-server"), fatal: fatal}, false, false)
	s.server.Start()
	for {
		select {
		case err := <-fatal:
			return err
		default:
		}
		if s.server.ReadyForConnections(100 * time.Millisecond) {
			return nil
		}
	}
}

func options(cfg config.NATS) (*server.Options, error) {
	host, portText, err := net.SplitHostPort(cfg.Embedded.Listen)
	port, errPort := strconv.ParseUint(portText, 10, 16)
	if err != nil || errPort != nil {
		return nil, fmt.Errorf("nats.embedded.listen is %q; write it like 127.0.0.1:4222", cfg.Embedded.Listen)
	}
	if cfg.CredsFile != "" || cfg.NKeyFile != "" || cfg.TLS != (config.TLS{}) {
		return nil, errors.New("the embedded NATS server takes a user and password or a token; " +
			"nats.credsFile, nats.nkeyFile and nats.tls need a server of your own in nats.url")
	}
	opts := &server.Options{
		ServerName:      "kubewake",
		Host:            host,
		Port:            int(port),
		JetStream:       true,
		JetStreamDomain: cfg.Domain,
		StoreDir:        cfg.Embedded.Dir,
		// Or the server would take SIGTERM and exit before the last commit.
		NoSigs: true,
	}
	if port == 0 {
		opts.Port = server.RANDOM_PORT
	}
	if opts.CustomClientAuthentication, err = newLogin(cfg); err != nil {
		return nil, err
	}
	loopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	if !loopback && opts.CustomClientAuthentication == nil {
		return nil, fmt.Errorf("nats.embedded.listen %q would let other machines read and change the stream; "+
			"set nats.user and nats.password, or nats.token, or listen on 127.0.0.1", cfg.Embedded.Listen)
	}
	return opts, nil
}

// lockDir keeps a second process out of the store, which two servers would corrupt.
func lockDir(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("nats.embedded.dir must be a directory that kubewake can write: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "kubewake.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("nats.embedded.dir must be a directory that kubewake can write: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("nats.embedded.dir %q is in use by another kubewake; stop it, or choose another directory", dir)
	}
	return lock, nil
}
