package embedded

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"golang.org/x/sys/unix"

	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestSocketOwner(t *testing.T) {
	// The second client is an IPv6 socket to an IPv4 address, which Go's dialer never makes.
	for _, c := range []struct {
		host   string
		family int
	}{{"127.0.0.1", unix.AF_INET}, {"127.0.0.1", unix.AF_INET6}, {"::1", unix.AF_INET6}} {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(c.host)})
		testenv.Must(t, err)
		defer listener.Close()
		to := listener.Addr().(*net.TCPAddr)
		var target unix.Sockaddr = &unix.SockaddrInet6{Port: to.Port, Addr: [16]byte(to.IP.To16())}
		if c.family == unix.AF_INET {
			target = &unix.SockaddrInet4{Port: to.Port, Addr: [4]byte(to.IP.To4())}
		}
		client, err := unix.Socket(c.family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		testenv.Must(t, err)
		testenv.Must(t, unix.Connect(client, target))
		accepted, err := listener.Accept()
		testenv.Must(t, err)
		defer accepted.Close()
		from := accepted.RemoteAddr().(*net.TCPAddr)

		if uid, err := socketOwner(from, to); err != nil || uid != os.Geteuid() {
			t.Errorf("%v: an open socket is uid %d's: %v", c, uid, err)
		}
		if uid, err := socketOwner(from, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: to.Port}); err == nil {
			t.Errorf("%v: a socket to another address is uid %d's", c, uid)
		}
		testenv.Must(t, unix.Close(client))
		if uid, err := socketOwner(from, to); err == nil {
			t.Errorf("%v: a closed socket is uid %d's", c, uid)
		}
	}
}

func TestOtherSystemsNeedTheOwnersToken(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	cfg := at(testenv.FreeAddr(t), t.TempDir())
	var last string
	for range 2 {
		s, err := startOn("darwin", cfg, quiet)
		testenv.Must(t, err)
		t.Cleanup(s.Stop)
		if _, err := nats.Connect(s.URL(), nats.Token(last), nats.Timeout(testenv.Patience)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token %q: %v", last, err)
		}
		// A command has no URL, and the bridge has the server's.
		for _, url := range []string{"", s.URL()} {
			owner := cfg
			owner.URL = url
			conn, err := natsconn.Command(t.Context(), owner)
			testenv.Must(t, err)
			conn.Close()
		}
		if info, err := os.Stat(s.tokenFile); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the token's file: %v, %v", info, err)
		}
		last = s.token
		s.Stop()
	}
}

func TestTheStoreIsPrivate(t *testing.T) {
	cfg := at("127.0.0.1:0", t.TempDir())
	store := filepath.Join(cfg.Embedded.Dir, "jetstream")
	testenv.Must(t, errors.Join(os.Mkdir(store, 0o700), os.Chmod(store, 0o777)))
	start(t, cfg).Stop()
	if info, err := os.Stat(store); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("a store that was open to all: %v, %v", info, err)
	}

	testenv.NeedRoot(t)
	for _, dir := range []string{cfg.Embedded.Dir, store} {
		testenv.Must(t, errors.Join(os.Chown(cfg.Embedded.Dir, 0, 0), os.Chown(dir, testenv.OtherUser, testenv.OtherUser)))
		if _, err := Start(cfg, quiet); !strings.Contains(fmt.Sprint(err), dir+" belongs to another user") {
			t.Errorf("another user's %s: %v", dir, err)
		}
	}
	cfg.Token = "as in a pod"
	start(t, cfg)
}
