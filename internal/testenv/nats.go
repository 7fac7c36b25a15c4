package testenv

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a nats-server with JetStream on disk.
type NATS struct {
	server
	// Name is the server's name, as JetStream reports a leader.
	Name string
	// Addr is the host and port for clients.
	Addr string
	// Dir is JetStream's store.
	Dir string
	// ConfigPath holds the extra config. It is read again on Start and on SIGHUP.
	ConfigPath string

	binary string
	silent bool
}

// NATSOptions change how a server starts.
type NATSOptions struct {
	// Config is config file text. The address, the name and JetStream's directory are set by flags.
	Config string
	// Version, such as "v2.10.27", overrides the default and $KUBEWAKE_TEST_NATS_SERVER.
	Version string
	// Host is the address to listen on in place of loopback, such as [HostIP].
	Host string
	// Name is the server's name.
	Name string
	// Silent is for a server that greets no client before a TLS handshake. It counts as started once it takes connections.
	Silent bool
}

// StartNATS starts one server with the default settings.
func StartNATS(t TB) *NATS {
	t.Helper()
	return StartNATSWith(t, NATSOptions{})
}

// StartNATSWith starts one server.
func StartNATSWith(t TB, options NATSOptions) *NATS {
	t.Helper()
	tool := "nats-server"
	if options.Version != "" {
		tool += "@" + options.Version
	}
	n := &NATS{
		Addr:       FreeAddr(t),
		Dir:        filepath.Join(t.TempDir(), "store"),
		ConfigPath: WriteFile(t, "nats.conf", options.Config+"\ndebug: false\n"), // an empty file is refused
		binary:     Tool(t, tool),
		silent:     options.Silent,
	}
	n.Addr = net.JoinHostPort(cmp.Or(options.Host, "127.0.0.1"), portOf(n.Addr))
	n.Name = cmp.Or(options.Name, "nats-"+portOf(n.Addr))
	n.ownedBy(t)
	n.Start(t)
	return n
}

// URL returns the client URL.
func (n *NATS) URL() string { return "nats://" + n.Addr }

// Start starts the server again after Stop or Kill, and waits until it greets clients.
func (n *NATS) Start(t TB) {
	t.Helper()
	host, port, _ := net.SplitHostPort(n.Addr)
	n.launch(t, n.binary, "-c", n.ConfigPath, "-a", host, "-p", port, "-n", n.Name, "-js", "-sd", n.Dir).
		Eventually(t, "nats-server to greet", func() error {
			conn, err := net.Dial("tcp", n.Addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			if n.silent {
				return nil
			}
			_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
			_, err = bufio.NewReader(conn).ReadString('\n')
			return err
		})
}

// Stop shuts the server down cleanly.
func (n *NATS) Stop(t TB) {
	t.Helper()
	n.Process().Stop(t)
}

// Restart stops the server cleanly and starts it again.
func (n *NATS) Restart(t TB) {
	t.Helper()
	n.Stop(t)
	n.Start(t)
}

// Wipe kills the server and deletes its store. Start brings it back empty.
func (n *NATS) Wipe(t TB) {
	t.Helper()
	n.Kill()
	Must(t, os.RemoveAll(n.Dir))
}

// Snapshot copies the server's store during a clean restart, and returns the copy's path, for [NATS.Restore].
func (n *NATS) Snapshot(t TB) string {
	t.Helper()
	snapshot := t.TempDir()
	n.Stop(t)
	Must(t, os.CopyFS(snapshot, os.DirFS(n.Dir)))
	n.Start(t)
	return snapshot
}

// Restore kills the server, and starts it from a snapshot.
func (n *NATS) Restore(t TB, snapshot string) {
	t.Helper()
	n.Wipe(t)
	Must(t, os.CopyFS(n.Dir, os.DirFS(snapshot)))
	n.Start(t)
}

// Connect is [Connect] to this server.
func (n *NATS) Connect(t TB, options ...nats.Option) *nats.Conn {
	t.Helper()
	return Connect(t, n.URL(), options...)
}

// Connect returns a connection that reconnects for ever and is closed when t ends.
func Connect(t TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	if url == "" {
		t.Fatalf("no NATS URL: the default one may be a developer's own server")
	}
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond), nats.Timeout(30 * time.Second),
	}, options...)...)
	Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// JetStream returns the JetStream API of a connection, with a limit on requests that suits a busy machine.
func JetStream(t TB, conn *nats.Conn) jetstream.JetStream {
	t.Helper()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(30*time.Second))
	Must(t, err)
	return js
}

// NATSCluster is three clustered servers. They do not tell clients of one another,
// so a client that was given a proxy's address stays behind it.
type NATSCluster []*NATS

// StartNATSCluster starts three servers and waits until they can hold a replicated
// stream. Options.Config must let a client with no credentials use JetStream.
func StartNATSCluster(t TB, options NATSOptions) NATSCluster {
	t.Helper()
	routes := []string{FreeAddr(t), FreeAddr(t), FreeAddr(t)}
	var c NATSCluster
	for i, route := range routes {
		others := slices.Delete(slices.Clone(routes), i, i+1)
		c = append(c, StartNATSWith(t, NATSOptions{
			Version: options.Version,
			Config: fmt.Sprintf("%s\ncluster {name: %q, listen: %q, no_advertise: true, routes: [\"nats://%s\"]}",
				options.Config, cmp.Or(options.Name, "test"), route, strings.Join(others, `", "nats://`)),
		}))
	}
	conn := c.Connect(t)
	defer conn.Close()
	js := JetStream(t, conn)
	Eventually(t, "the NATS cluster to form", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "testenv-probe", Replicas: len(c), Storage: jetstream.MemoryStorage})
		return err
	})
	Must(t, js.DeleteStream(t.Context(), "testenv-probe"))
	return c
}

// URL returns every server's URL, separated by commas.
func (c NATSCluster) URL() string {
	var urls []string
	for _, n := range c {
		urls = append(urls, n.URL())
	}
	return strings.Join(urls, ",")
}

// Connect is [Connect] to any of the servers.
func (c NATSCluster) Connect(t TB, options ...nats.Option) *nats.Conn {
	t.Helper()
	return Connect(t, c.URL(), options...)
}

// Leader waits until a stream has a leader and returns that server.
func (c NATSCluster) Leader(t TB, stream string) *NATS {
	t.Helper()
	conn := c.Connect(t)
	defer conn.Close()
	var leader *NATS
	Eventually(t, "a leader of "+stream, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		s, err := JetStream(t, conn).Stream(ctx, stream)
		if err != nil {
			return err
		}
		for _, leader = range c {
			if s.CachedInfo().Cluster.Leader == leader.Name {
				return nil
			}
		}
		return fmt.Errorf("the leader is %q", s.CachedInfo().Cluster.Leader)
	})
	return leader
}
