// Package embedded runs a nats-server inside the process, with JetStream on disk.
package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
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
	server   *server.Server
	lock     *flock.Flock
	log      *slog.Logger
	url      string
	maxBytes int64
	// token is the owner's login, on a system that cannot tell whose a connection is.
	token, tokenFile string
}

// Start starts the server and waits until it accepts connections. Clients must present the config's user and
// password, or its token. With neither, it listens only on a loopback address, and admits only this process's user.
func Start(cfg config.NATS, log *slog.Logger) (*Server, error) {
	return startOn(runtime.GOOS, cfg, log)
}

func startOn(goos string, cfg config.NATS, log *slog.Logger) (*Server, error) {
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
	s := &Server{log: log}
	if s.lock, err = lockDir(cfg.Embedded.Dir); err != nil {
		return nil, err
	}
	if err := s.start(goos, cfg, opts); err != nil {
		s.Stop()
		return nil, fmt.Errorf("the embedded NATS server did not start: %w", err)
	}
	log.Info("embedded NATS server started", "url", s.url, "dir", cfg.Embedded.Dir, "maxBytes", s.maxBytes)
	return s, nil
}

// URL returns the address at which this machine reaches the server.
func (s *Server) URL() string { return s.url }

// MaxBytes returns the limit that the event stream is to have: the config's, or by default one that fits the volume.
func (s *Server) MaxBytes() int64 { return s.maxBytes }

// Stop shuts the server down and waits until its store is closed.
func (s *Server) Stop() {
	if s.tokenFile != "" {
		_ = os.Remove(s.tokenFile) // The token is of no use after this.
	}
	s.shutdown()
	_ = s.lock.Unlock()
}

func (s *Server) shutdown() {
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
}

func (s *Server) start(goos string, cfg config.NATS, opts *server.Options) error {
	// The server makes a private store, but takes one that was copied or made by another user as it is.
	store := filepath.Join(cfg.Embedded.Dir, server.JetStreamStoreDir)
	if err := os.MkdirAll(store, 0o700); err != nil {
		return err
	}
	shared := opts.CustomClientAuthentication != nil
	if err := makePrivate(store); err != nil && shared {
		// Some of a pod's volumes have a fixed owner and mode.
		s.log.Warn("other users of the volume may be able to read the stream's files", "reason", err)
	} else if err != nil {
		return fmt.Errorf("its store cannot be made private: %w; run kubewake as the store's owner, or change nats.embedded.dir", err)
	}
	if !shared {
		opts.CustomClientAuthentication = s.ownerLogin(goos)
	}
	if err := s.launch(opts); err != nil {
		return err
	}
	s.maxBytes = cfg.Stream.MaxBytes
	if s.maxBytes == config.FitVolume && cfg.Stream.Manage {
		found, err := measure(s.server, cfg)
		if err != nil {
			return err
		}
		s.maxBytes, opts.JetStreamMaxStore = found.fit()
		// A store that has reached the server's own limit needs a higher one, which can be set only at a start.
		if opts.JetStreamMaxStore > s.server.JetStreamConfig().MaxStore {
			s.shutdown()
			if err := s.launch(opts); err != nil {
				return err
			}
		}
	}
	_, port, _ := net.SplitHostPort(s.server.Addr().String())
	s.url = natsconn.LocalURL(opts.Host, port)
	if s.token != "" {
		return s.saveToken()
	}
	return nil
}

func (s *Server) launch(opts *server.Options) (err error) {
	if s.server, err = server.NewServer(opts.Clone()); err != nil {
		return err
	}
	fatal := make(chan error, 1)
	s.server.SetLogger(&logger{log: s.log.With("component", "nats-server"), fatal: fatal}, false, false)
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
