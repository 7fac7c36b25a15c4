// Package natsconn connects to NATS with the configured credentials, and says plainly what went wrong.
package natsconn

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/config"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

const (
	connectTimeout = 3 * time.Second
	// A connection that has gone silent is given up after 8 to 10 s.
	pingInterval = 2 * time.Second
	maxPingsOut  = 4
	// A write to such a connection holds the lock that the ping timer needs.
	writeTimeout = 8 * time.Second
	// writeBuffer lets a full commit go out in a few system calls.
	writeBuffer = 256 << 10
)

// Service opens the bridge's connection. It returns after the first try, connected or not,
// and keeps trying for ever, with one log line per change of state. Nothing that is published
// while the connection is down is buffered. It fails only on a bad URL or credential file.
func Service(cfg config.NATS, log *slog.Logger) (*nats.Conn, error) {
	d, err := newDialer(cfg, "kubewake")
	if err != nil {
		return nil, err
	}
	r := newReporter(cfg, d.addresses, log)
	d.opts.RetryOnFailedConnect = true
	d.opts.ReconnectBufSize = -1
	d.opts.WriteBufferSize = writeBuffer
	d.opts.ConnectedCB = r.connected
	d.opts.ReconnectedCB = r.connected
	d.opts.DisconnectedErrCB = r.disconnected
	d.opts.ReconnectErrCB = r.failed
	d.opts.AsyncErrorCB = r.async
	return d.connect()
}

// Command opens a command's connection, or says why it cannot. Once open, it reconnects by itself.
func Command(ctx context.Context, cfg config.NATS) (*nats.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	d, err := newDialer(cfg, "kubewake command")
	if err != nil {
		return nil, err
	}
	// The default handler prints. Commands report a denial where it makes a request fail.
	d.opts.AsyncErrorCB = func(*nats.Conn, *nats.Subscription, error) {}
	return d.connect()
}

// Stream returns the configured stream, in the configured domain. It asks nothing of the server.
func Stream(nc *nats.Conn, cfg config.NATS) (*jslog.Stream, error) {
	js, err := jetstream.New(nc)
	if cfg.Domain != "" {
		js, err = jetstream.NewWithDomain(nc, cfg.Domain)
	}
	return &jslog.Stream{JS: js, Stream: cfg.Stream.Name}, err
}

// CommandTimeout outlasts a NATS leader election, and is about as long as a person waits for a command.
const CommandTimeout = 20 * time.Second

// WithStream connects as [Command] does, calls use with the configured stream, and closes the connection.
func WithStream(ctx context.Context, cfg config.NATS, use func(*jslog.Stream) error) error {
	conn, err := Command(ctx, cfg)
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := Stream(conn, cfg)
	if err != nil {
		return err
	}
	return use(stream)
}

type dialer struct {
	cfg  config.NATS
	opts nats.Options
	// addresses names the servers without their credentials.
	addresses string
	nkey      *nkey
}

func newDialer(cfg config.NATS, name string) (*dialer, error) {
	servers, addresses, err := parseServers(cfg)
	if err != nil {
		return nil, err
	}
	d := &dialer{cfg: cfg, opts: nats.GetDefaultOptions(), addresses: addresses}
	d.opts.Name = name
	d.opts.Servers = servers
	d.opts.Timeout = connectTimeout
	d.opts.PingInterval = pingInterval
	d.opts.MaxPingsOut = maxPingsOut
	d.opts.FlusherTimeout = writeTimeout
	d.opts.ReconnectOnFlusherError = true
	d.opts.MaxReconnect = -1
	d.opts.CustomReconnectDelayCB = reconnectDelay
	// A refused credential may be one that is being rotated.
	d.opts.IgnoreAuthErrorAbort = true
	if cfg.InboxPrefix != "" {
		if err := nats.CustomInboxPrefix(cfg.InboxPrefix)(&d.opts); err != nil {
			return nil, fmt.Errorf("nats.inboxPrefix %q must be a subject with no wildcard", cfg.InboxPrefix)
		}
	}
	if cfg.TLS != (config.TLS{}) {
		d.opts.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		d.opts.TLSHandshakeFirst = cfg.TLS.HandshakeFirst
	}
	if err := d.useCredentials(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *dialer) connect() (*nats.Conn, error) {
	nc, err := d.opts.Connect()
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s: %s: %w", d.addresses, diagnose(d.cfg, err), err)
	}
	if d.nkey != nil {
		d.nkey.conn.Store(nc)
	}
	return nc, nil
}

// reconnectDelay is the pause after each round over the servers: short at first, a second at most.
func reconnectDelay(round int) time.Duration {
	return time.Duration(min(round, 20)) * 50 * time.Millisecond
}
